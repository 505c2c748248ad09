"""Independent references, written the slow and obvious way, and small tools for the tests."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[1]


def dense_ca(table, regularization=0.0):
    """Singular values and the principal coordinates of rows and columns, by a dense SVD."""
    table = np.asarray(table, dtype=float)
    p = table + regularization * table.mean()
    p /= p.sum()
    r, c = p.sum(axis=1), p.sum(axis=0)
    u, s, vt = np.linalg.svd((p - np.outer(r, c)) / np.sqrt(np.outer(r, c)), full_matrices=False)
    return s, u * s / np.sqrt(r)[:, None], vt.T * s / np.sqrt(c)[:, None]


def all_pairs_der(x, alpha=0.5):
    """The index and its standard error. Ties are grouped, so a large tied sample stays cheap."""
    n, h = len(x), 4.7 * len(x) ** -0.5 * np.std(x, ddof=1) * alpha**0.1
    values, counts = np.unique(x, return_counts=True)
    gaps = np.abs(values[:, None] - values)
    f = np.exp(-((gaps / h) ** 2) / 2) @ counts / (n * h * np.sqrt(2 * np.pi))
    a = gaps @ counts / n
    v = (1 + alpha) * f**alpha * a + gaps @ (counts * f**alpha) / n
    return (f**alpha * a) @ counts / n, np.repeat(v, counts).std(ddof=1) / np.sqrt(n)


def degrees(a, b):
    """The angle between two lines."""
    a, b = (np.asarray(v, dtype=float) / np.linalg.norm(np.asarray(v, dtype=float)) for v in (a, b))
    return np.degrees(2 * np.arcsin(min(np.linalg.norm(a - b), np.linalg.norm(a + b)) / 2))


def random_follows(seed, users=400, members=25, density=0.2):
    table = np.random.default_rng(seed).random((users, members)) < density
    table[np.arange(users), np.arange(users) % members] = True
    table[np.arange(members) % users, np.arange(members)] = True
    return table


def assert_same_tables(actual, expected, tolerance=1e-9, but=()):
    assert list(actual.tables) == list(expected.tables)
    for name, table in expected.tables.items():
        if name not in but:
            pd.testing.assert_frame_equal(actual.tables[name], table, rtol=tolerance, atol=tolerance, obj=name)


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")


def append(path, text):
    with path.open("a", encoding="utf-8") as file:
        file.write(text)


def read_text_table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def snapshot(folder):
    """The contents of the files that a user sees."""
    files = (path for path in folder.rglob("*") if path.is_file() and ".polargpu" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def cli(*arguments, cwd=ROOT, **options):
    command = [sys.executable, "-m", "polargpu", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, **options)
