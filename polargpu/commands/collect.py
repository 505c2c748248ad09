"""`polargpu collect bluesky`: from a list of handles to a study that runs."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import filelock

from polargpu import __version__
from polargpu.collect.accounts import wanted_accounts
from polargpu.collect.bluesky import Collector, now
from polargpu.collect.files import cautions, member_table, study_text, write_inputs, write_members
from polargpu.collect.service import PUBLIC_SERVICE, RATE, Service
from polargpu.collect.store import Store
from polargpu.errors import InputError
from polargpu.runtime.threads import in_background
from polargpu.study.journal import Journal

_WORK = ".polargpu-collection"
_PRIVATE = "# Private people's accounts, bios and follows: do not publish.\n*\n"


def collect_bluesky(
    accounts: str | Path,
    *,
    out: str | Path,
    service: str = PUBLIC_SERVICE,
    posts: bool = False,
    min_follows: int = 3,
    rate: float = RATE,
    progress: bool = False,
) -> dict[str, Any]:
    """Collects who follows these accounts, and writes input files and study.toml. Called again, it resumes.

    It returns what it also writes to collection.json: the times, the counts, who was left out, and any cautions.

    Args:
        accounts: A CSV file with handle, and any of did, name, party and chamber; or the address of a list or
            starter pack.
        out: A new folder, or that of an unfinished collection.
        service: The address of a Bluesky AppView.
        posts: True also collects each member's newest 3,000 posts.
        min_follows: Profiles are fetched only for users who follow this many members.
        rate: The most calls a second.
        progress: True shows the plan and the progress on stderr.

    >>> collect_bluesky("senators.csv", out="senate")["rows"]["members"]  # doctest: +SKIP
    100
    """
    if min_follows < 1:
        raise InputError(f"min_follows must be 1 or more, not {min_follows}.")
    folder = Path(out)
    journal = Journal(show=progress)
    client = Service(service, rate)
    with client.client:
        wanted = wanted_accounts(accounts, client)
        with _claimed(folder) as store:
            if (earlier := store.first("service", client.address)) != client.address:
                raise InputError(f"{folder} holds a collection from {earlier}. Choose another --out.")
            started = store.first("started", now())
            collector = Collector(client, store)
            journal.say(f"Looking up {len(wanted):,} accounts at {client.address}: {_cost(len(wanted), client)}.")
            collector.look_up(wanted)
            _fetch(collector, journal, posts, min_follows)

            members, left_out = member_table(store, wanted)
            if members.empty:
                actor, reason = next(iter(left_out.items()))
                raise InputError(
                    f"No account could be collected. For {actor!r}: {reason}. A handle is like name.bsky.social."
                )
            behind = write_members(store, members, folder)
            rows = write_inputs(store, members, folder, posts)
            if not (folder / "study.toml").exists():  # it may have been edited
                (folder / "study.toml").write_text(
                    study_text(store, members, min_follows, posts, rows["profiles"] > 0), "utf-8"
                )
            record = {"service": client.address, "polargpu": __version__, "started": started}
            record |= {"finished": store.one("SELECT max(time) FROM progress"), "rows": rows, "left_out": left_out}
            record["cautions"] = [*cautions(members), *behind]
            (folder / "collection.json").write_text(json.dumps(record, indent=2) + "\n", "utf-8")
    return record


def _fetch(collector: Collector, journal: Journal, posts: bool, min_follows: int) -> None:
    service = collector.service
    waiting = {kind: collector.unfinished(kind) for kind in ("followers", "posts") if posts or kind != "posts"}
    calls = {kind: sum(1 + stated // 100 for *_, stated in members) for kind, members in waiting.items()}
    most = sum(stated for *_, stated in waiting["followers"]) // min_follows // 25 + 1
    journal.say(
        f"Their {' and '.join(waiting)} will take up to about {_cost(sum(calls.values()), service)}, and then the "
        f"followers' profiles at most {_cost(most, service)}. Ctrl-C loses nothing: the same command goes on."
    )

    def stage(name: str, total: int, work: Callable[[Any], None], items: Iterable[Any]) -> None:
        before = service.calls
        with journal.stage(name, "network", "httpx") as shown:
            running = in_background(collector.each, work, items)
            try:
                while wait([running], timeout=0.5).not_done:
                    shown.report(min(service.calls - before, total), max(total, 1))
            except BaseException:
                service.stop.set()
                wait([running])
                raise
            running.result()

    for kind, members in waiting.items():
        stage(kind, calls[kind], getattr(collector, kind), members)
    stage("profiles", collector.choose_candidates(min_follows), collector.profiles, collector.unfetched())


def _cost(calls: int, service: Service) -> str:
    return f"{calls:,} calls and {timedelta(seconds=round(calls / service.rate))}"


@contextmanager
def _claimed(folder: Path) -> Iterator[Store]:
    if folder.exists() and not (folder / _WORK).is_dir() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty, and holds no collection. Choose another --out.")
    (folder / _WORK).mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    (folder / ".gitignore").write_text(_PRIVATE, "utf-8")
    try:
        with filelock.FileLock(folder / _WORK / "lock", timeout=0):
            store = Store(folder / _WORK / "pages.sqlite")
            with closing(store.connection):
                yield store
    except filelock.Timeout:
        raise InputError(f"Another collection is writing to {folder}. Wait for it, or choose another --out.") from None
    except (sqlite3.OperationalError, sqlite3.DatabaseError) as error:
        raise OSError(f"{folder} cannot be written: {error}") from None
