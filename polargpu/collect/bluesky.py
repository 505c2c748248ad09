"""Fetches members, their followers, those followers' profiles, and the members' posts."""

import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from polargpu.collect.accounts import Account, is_hidden, pages
from polargpu.collect.service import RefusedError, Service, UnavailableError
from polargpu.collect.store import Store
from polargpu.io.exports.networks import quoted_post

THREADS = 4
MOST_POSTS = 3000  # of each member, the newest
_PROFILES_PER_CALL = 25
_HIDDEN_MEMBER = "it asks not to be shown to those who are not logged in"
_MOST_FAILURES = 4  # then the service is down, and not just one account
_UNFETCHED = "FROM candidates WHERE did > ? AND did NOT IN (SELECT did FROM profiles)"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _text(value: Any) -> str:
    """Half an emoji is no character."""
    return str(value or "").encode("utf-8", "ignore").decode()


@dataclass
class Collector:
    service: Service
    store: Store
    failures: list[UnavailableError] = field(default_factory=list)

    def each(self, work: Callable[[Any], None], items: Iterable[Any]) -> None:
        """On a few threads. What fails is left for the next try, and the rest goes on."""

        def attempt(item: Any) -> None:
            try:
                if len(self.failures) < _MOST_FAILURES:
                    work(item)
            except UnavailableError as error:
                self.failures.append(error)

        items = iter(items)
        with ThreadPoolExecutor(THREADS) as pool:
            try:
                while len(self.failures) < _MOST_FAILURES and (some := list(islice(items, 2000))):
                    list(pool.map(attempt, some))
            except BaseException:
                self.service.stop.set()
                raise
        if self.failures:
            raise self.failures[0]

    def look_up(self, accounts: list[Account]) -> None:
        """From here on an account is its DID, which a change of handle leaves alone."""
        known = {actor for (actor,) in self.store.rows("SELECT actor FROM lookups WHERE did IS NOT NULL")}
        self.each(self._look_up, [account["actor"] for account in accounts if account["actor"] not in known])
        with self.store.transaction() as connection:
            connection.execute("UPDATE members SET wanted = 0")
            connection.executemany(
                "UPDATE members SET wanted = 1 "
                "WHERE did = (SELECT did FROM lookups WHERE actor = :actor) AND refusal IS NULL",
                accounts,
            )

    def _look_up(self, actor: str) -> None:
        try:
            profile = self.service.get("app.bsky.actor.getProfile", "did", actor=actor)
            if is_hidden(profile):
                raise RefusedError(_HIDDEN_MEMBER)
        except RefusedError as error:
            self.store.rows("INSERT OR REPLACE INTO lookups VALUES (?, NULL, ?)", actor, str(error))
            return
        names = profile["did"], profile.get("handle"), _text(profile.get("displayName"))
        with self.store.transaction() as connection:
            connection.execute("INSERT OR REPLACE INTO lookups VALUES (?, ?, NULL)", (actor, profile["did"]))
            connection.execute(
                "INSERT OR IGNORE INTO members (did, handle, name, followers, posts) VALUES (?, ?, ?, ?, ?)",
                (*names, profile.get("followersCount", 0), profile.get("postsCount", 0)),
            )

    def unfinished(self, kind: str) -> list[Any]:
        """Each member's number, DID, cursor, and stated count of "followers" or "posts". The largest come first."""
        return self.store.rows(
            "SELECT number, did, cursor, CASE ?1 WHEN 'posts' THEN min(posts, ?2) ELSE followers END AS stated "
            "FROM members LEFT JOIN progress ON member = number AND kind = ?1 "
            "WHERE wanted AND (time IS NULL OR cursor IS NOT NULL) ORDER BY stated DESC",
            kind,
            MOST_POSTS,
        )

    def _pages(
        self, member: Any, kind: str, method: str, key: str
    ) -> Iterator[tuple[list[Any], Callable[[str, list[Any], bool], None]]]:
        """Each page, and the function that saves its rows together with its cursor."""
        number, did, start, _ = member
        try:
            for items, cursor in pages(self.service, method, key, start, actor=did):

                def save(insert: str, rows: list[Any], enough: bool, cursor: str | None = cursor) -> None:
                    with self.store.transaction() as connection:
                        connection.executemany(insert, [(number, *row) for row in rows])
                        place = number, kind, None if enough else cursor, now()
                        connection.execute("INSERT OR REPLACE INTO progress VALUES (?, ?, ?, ?)", place)

                yield items, save
        except RefusedError as error:  # suspended or deleted since it was looked up
            self.store.rows("UPDATE members SET wanted = 0, refusal = ? WHERE number = ?", str(error), number)

    def followers(self, member: Any) -> None:
        for profiles, save in self._pages(member, "followers", "app.bsky.graph.getFollowers", "followers"):
            shown = [(profile["did"],) for profile in profiles if not is_hidden(profile)]
            save("INSERT OR IGNORE INTO edges VALUES (?, ?)", shown, False)

    def posts(self, member: Any) -> None:
        for items, save in self._pages(member, "posts", "app.bsky.feed.getAuthorFeed", "feed"):
            rows = [_post_row(item) for item in items if not is_hidden(item["post"]["author"])]
            enough = self.store.one("SELECT count(*) FROM posts WHERE member = ?", member[0]) + len(rows) >= MOST_POSTS
            save("INSERT OR IGNORE INTO posts VALUES (?, ?, ?, ?)", rows, enough)
            if enough:
                return

    def choose_candidates(self, min_follows: int) -> int:
        """Notes who follows enough members to be in a sample, and gives the calls that their profiles will take."""
        with self.store.transaction() as connection:
            connection.execute("DELETE FROM candidates")
            connection.execute(
                "INSERT INTO candidates SELECT follower FROM edges "
                "WHERE member IN (SELECT number FROM members WHERE wanted) GROUP BY follower HAVING count(*) >= ?",
                (min_follows,),
            )
        return -(-self.store.one(f"SELECT count(*) {_UNFETCHED}", "") // _PROFILES_PER_CALL)

    def unfetched(self) -> Iterator[list[str]]:
        last = ""
        while rows := self.store.rows(f"SELECT did {_UNFETCHED} ORDER BY did LIMIT ?", last, _PROFILES_PER_CALL):
            last = rows[-1][0]
            yield [did for (did,) in rows]

    def profiles(self, dids: list[str]) -> None:
        """One that the service leaves out is noted too, so that it is not asked for again."""
        try:
            found = {
                profile["did"]: profile
                for profile in self.service.get("app.bsky.actor.getProfiles", "profiles", actors=dids)["profiles"]
            }
        except RefusedError:  # for one of them, which must not cost the others
            if len(dids) > 1:
                for did in dids:
                    self.profiles([did])
                return
            found = {}
        rows = []
        for did in dids:
            profile = found.get(did, {})
            shown = {} if is_hidden(profile) else profile
            rows.append(
                (
                    did,
                    _text(shown.get("description")),
                    shown.get("followersCount"),
                    shown.get("postsCount"),
                    is_hidden(profile),
                )
            )
        with self.store.transaction() as connection:
            connection.executemany("INSERT OR REPLACE INTO profiles VALUES (?, ?, ?, ?, ?)", rows)


def _words(record: dict[str, Any]) -> dict[str, Any]:
    """A post's text, time and tags, without whom it mentions or links to."""
    features = [feature for facet in record.get("facets") or [] for feature in facet.get("features", [])]
    tags = [*(feature["tag"] for feature in features if "tag" in feature), *(record.get("tags") or [])]
    return {"text": _text(record.get("text")), "createdAt": record.get("createdAt"), "tags": tags}


def _post_row(item: dict[str, Any]) -> tuple[str, bool, str]:
    """In the feed's own shape, with only what a study reads."""
    post = item["post"]
    kept: dict[str, Any] = {
        "post": {"uri": post["uri"], "author": {"did": post["author"]["did"]}, "record": _words(post["record"])}
    }
    quoted = quoted_post(post)
    if "value" in quoted and not is_hidden(quoted.get("author", {})):
        kept["post"]["embed"] = {"record": {"value": _words(quoted["value"])}}
    if "by" in (reason := item.get("reason") or {}):
        kept["reason"] = {"by": {"did": reason["by"]["did"]}, "indexedAt": reason.get("indexedAt")}
    return f"{post['uri']} {'reason' in kept}", bool(kept["post"]["record"]["tags"]), json.dumps(kept)
