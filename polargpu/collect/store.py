"""What has been collected so far, in SQLite. A page and its cursor are saved together or not at all."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS lookups (actor TEXT PRIMARY KEY, did TEXT, refusal TEXT);
CREATE TABLE IF NOT EXISTS members (
    number INTEGER PRIMARY KEY, did TEXT UNIQUE, handle TEXT, name TEXT, followers INTEGER, posts INTEGER,
    wanted INTEGER DEFAULT 0, refusal TEXT
);
CREATE TABLE IF NOT EXISTS member_files (content BLOB UNIQUE);
CREATE TABLE IF NOT EXISTS progress (member INTEGER, kind TEXT, cursor TEXT, time TEXT, PRIMARY KEY (member, kind));
CREATE TABLE IF NOT EXISTS edges (member INTEGER, follower TEXT, PRIMARY KEY (member, follower)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS candidates (did TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS profiles (did TEXT PRIMARY KEY, bio TEXT, followers INTEGER, posts INTEGER, hidden INTEGER);
CREATE TABLE IF NOT EXISTS posts (member INTEGER, key TEXT, tagged INTEGER, item TEXT, UNIQUE (member, key));
"""


class Store:
    """Threads share it. Sorting and grouping go through SQLite's own files, so memory does not grow with the edges."""

    def __init__(self, path: Path) -> None:
        self.connection = sqlite3.connect(path, check_same_thread=False)
        self.connection.executescript(_SCHEMA)
        self._lock = threading.Lock()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self.connection:
            yield self.connection

    def rows(self, query: str, *values: Any) -> list[Any]:
        with self.transaction() as connection:
            return connection.execute(query, values).fetchall()

    def one(self, query: str, *values: Any) -> Any:
        return self.rows(query, *values)[0][0]

    def batches(self, query: str, size: int) -> Iterator[list[Any]]:
        """Once the threads have ended."""
        cursor = self.connection.execute(query)
        while batch := cursor.fetchmany(size):
            yield batch

    def first(self, name: str, value: Any) -> Any:
        """The value that this fact had when it was first given one."""
        self.rows("INSERT OR IGNORE INTO facts VALUES (?, ?)", name, json.dumps(value))
        return json.loads(self.one("SELECT value FROM facts WHERE name = ?", name))
