"""`polargpu compare`: two finished runs as two waves."""

from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa

from polargpu import __version__, store
from polargpu.analysis import change
from polargpu.backend import choose
from polargpu.errors import InputError
from polargpu.io.ids import lookup
from polargpu.io.profiles import party_key
from polargpu.report.exhibits import Groupings, described_members
from polargpu.report.painter import Painter
from polargpu.report.writer import write_report
from polargpu.stored import kept_directions, network_results, stored_space


def compare(
    before: store.Results | str | Path,
    after: store.Results | str | Path,
    *,
    out: str | Path,
    device: str = "auto",
    report: bool = True,
) -> store.Results:
    """Aligns the later run on the earlier by their shared members, and writes what changed to `out`."""
    runs, backend = [network_results(before), network_results(after)], choose(device)
    settings = [run.record["settings"] for run in runs]
    for table, key in (("space", "dimensions"), ("space", "model"), ("polarization", "alpha")):
        if len(values := {run[table][key] for run in settings}) > 1:
            raise InputError(
                f"{runs[0].folder} and {runs[1].folder} differ in {key} of [{table}]: "
                f"{' and '.join(map(repr, sorted(values)))}. Run both with the same."
            )
    if Path(out, "tables", "users.parquet").exists() or Path(out, "tables", "hashtags.csv").exists():
        raise InputError(f"{out} holds the results of a study, which this would replace. Choose another --out.")
    redefined = [
        name for name, issue in settings[0]["issues"].items() if settings[1]["issues"].get(name, issue) != issue
    ]
    first = _wave(runs[0], redefined)
    second, alignment = change.align_waves(
        first, _wave(runs[1], redefined, first, any(run["exact_ids"] for run in settings))
    )

    described = described_members(runs[0]).set_index("id")[["name", "affiliation"]]
    tables = {
        "moves": change.moves(first, second).join(described).reset_index(),
        "party_changes": change.party_changes(first, second),
        "angle_changes": change.angle_changes(first, second),
        "polarization_changes": change.polarization_changes(
            first, second, settings[0]["polarization"]["alpha"], backend
        ),
    }
    notes = [f"The issue {name} is defined differently in the two runs, and is not compared." for name in redefined]
    for name in ("sample", "method"):
        if settings[0][name] != settings[1][name]:
            notes.append(
                f"The runs differ in their {name} settings, which alone changes the results. Run both with the same."
            )
    if alignment["r2"] < 0.5:
        notes.append("The two spaces fit each other poorly, so their axes may not mean the same. Try fewer dimensions.")
    if len({run.record["space"]["regularization"] for run in runs}) > 1:
        notes.append("The runs differ in regularization, which alone shrinks one space. Run both with the same.")
    record = {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {"polargpu": __version__},
        "settings": {"parties": settings[0]["parties"]},
        "waves": [
            {
                "created": run.record["created"],
                "inputs": run.record["inputs"],
                "users": len(run.users),
                "members": len(run.members),
            }
            for run in runs
        ],
        "alignment": alignment | {"shared_users": int(first.users.index.isin(second.users.index).sum())},
        "notes": notes,
        "skipped": {name: "the waves share no party or kept issue" for name, table in tables.items() if table.empty},
    }
    tables = {name: table for name, table in tables.items() if len(table)}
    with store.claim(out) as folder:
        if report:
            with Painter() as painter:
                write_report(store.Results(folder.out, record, tables), Groupings(), folder.draft, painter)
        return folder.publish(tables, record)


def _wave(
    results: store.Results, left_out: list[str], earlier: change.Wave | None = None, exact: bool = False
) -> change.Wave:
    """With `earlier`, the ids that it shares take its spelling."""
    space, directions = stored_space(results), kept_directions(results).drop(index=left_out, errors="ignore")
    users, members, axes = space.users.index, space.members.index, space.members.columns
    party = described_members(results)["affiliation"]
    if earlier:
        spelt = {party_key(name): name for name in earlier.party}
        party = party.map(lambda name: spelt.get(party_key(name), name))
        users, members = _spelt_as(users, earlier.users.index, exact), _spelt_as(members, earlier.members.index, exact)
    errors = results.member_intervals.set_index("id").reindex(space.members.index)["se_" + axes].to_numpy()
    return change.Wave(
        space.users.set_axis(users),
        space.members.set_axis(members),
        pd.DataFrame(errors, members, axes),
        party.set_axis(members),
        directions[axes],
        directions["cone_degrees"],
        results.polarization.set_index("direction").get("der_bootstrap_se", pd.Series()),
    )


def _spelt_as(ids: pd.Index, model: pd.Index, exact: bool) -> pd.Index:
    rows = lookup(pa.array(ids), pa.array(model), exact)
    return model[rows].where(rows >= 0, ids)
