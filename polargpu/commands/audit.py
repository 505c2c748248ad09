"""`polargpu audit`: a blind sample of bios for people to code, and how well the run's labels agree with them."""

import hashlib
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from polargpu.errors import InputError
from polargpu.io.tables import read
from polargpu.numerics.significance import Z
from polargpu.results.cache import drafted
from polargpu.results.store import Results, load
from polargpu.results.tables import write_table
from polargpu.sections.issues.keywords import stored_issues
from polargpu.study.inputs import source_of
from polargpu.study.settings import InputTable

RUN = "the run"
_NEITHER = "neither"
_NUMBERS = {"-1": -1, "1": 1, "+1": 1, "0": 0, "none": 0, _NEITHER: 0}


class _Sheet(InputTable):
    key = "audit"
    essential = ("item", "code")

    item: str = "item"
    code: str = "code"


def _pool(results: Results | str | Path) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """The labels that have their bio, by item, and each issue's names for its sides."""
    results = results if isinstance(results, Results) else load(results)
    if "labels" not in results.tables or (pool := results.labels.dropna(subset="bio")).empty:
        raise InputError(f"{results.folder} holds no labelled bios. Run a study with bios, with this version.")
    # An item tells the coder nothing, outlasts a rerun, and starts with a letter so that spreadsheets leave it alone.
    items = ["i" + hashlib.sha256(f"{row.issue}\n{row.id}".encode()).hexdigest()[:12] for row in pool.itertuples()]
    return pool.set_axis(pd.Index(items, name="item")), {
        name: issue.names for name, issue in stored_issues(results).items()
    }


def audit_sample(
    results: Results | str | Path, *, size: int = 50, out: str | Path | None = None, seed: int = 0
) -> pd.DataFrame:
    """Bios to code, in random order and without the run's labels: item, issue, bio, choices and an empty code.

    Args:
        results: A run with bios, or its folder.
        size: How many bios for each issue, drawn from the judged candidates, kept or dropped.
        out: A new CSV file to write. It holds bios, so keep it private.
        seed: Of the draw.

    >>> list(audit_sample("results", size=2))
    ['item', 'issue', 'bio', 'choices', 'code']
    """
    if size < 1:
        raise InputError(f"size must be 1 or more, not {size}.")
    pool, names = _pool(results)
    drawn = pool.sample(frac=1, random_state=seed).groupby("issue").head(size).sort_values("issue", kind="stable")
    choices = drawn["issue"].map(lambda issue: " / ".join([*names[issue], _NEITHER]))
    sheet = drawn[["issue", "bio"]].assign(choices=choices, code="").astype("str").reset_index()
    if out is not None:
        path = Path(out)
        if path.suffix != ".csv" or path.exists() or not path.parent.is_dir():
            raise InputError(f"{path} must be a new .csv file in a folder that exists, so that no coding is lost.")
        with drafted(path, path.with_name(f".partial-{path.name}")) as draft:
            write_table(sheet, draft)
    return sheet


def audit_scores(results: Results | str | Path, *sheets: Any) -> pd.DataFrame:
    """The run's labels against each coder's, and the coders' against each other, by issue and for all together.

    Precision is the share of those put on a side whom the coder puts there too. Recall is the share of the coder's
    that were put there, among bios with a keyword. Both have Wilson's 95% interval. Agreement and Cohen's kappa
    count "neither" as a third class.

    Args:
        results: The run that the sample was drawn from, or its folder.
        *sheets: One for each coder, as a file or a DataFrame. code is a side's name, "neither", or -1, 1 or 0.
            Rows without a code are passed over.

    >>> sheet = audit_sample("results", size=2).assign(code="neither")
    >>> audit_scores("results", sheet)["labels"].unique().tolist()
    ['the run']
    """
    if not sheets:
        raise InputError("Give the coded sheet, or one for each coder.")
    pool, names = _pool(results)
    codings = {RUN: pool["side"]}
    for number, sheet in enumerate(sheets, 1):
        name = f"sheet {number}" if isinstance(sheet, pd.DataFrame) else str(sheet)
        codings[name] = _codes(name, sheet, pool["issue"], names)
    rows = []
    for ours, theirs in combinations(codings, 2):
        both = pd.DataFrame({"ours": codings[ours], "theirs": codings[theirs], "issue": pool["issue"]}).dropna()
        for issue, part in [*both.groupby("issue"), ("(all)", both)] if len(both) else []:
            sides = {"both": (-1, 1)} | dict(zip(names.get(str(issue), ()), [(-1,), (1,)], strict=False))
            described = {"labels": ours, "coder": theirs, "issue": issue}
            rows += [described | scores for scores in _scores(part["ours"], part["theirs"], sides)]
    return pd.DataFrame(rows)


def _codes(name: str, sheet: Any, issue_of: pd.Series, names: dict[str, list[str]]) -> pd.Series:
    if isinstance(sheet, pd.DataFrame):
        if not {"item", "code"} <= set(sheet):
            raise InputError(f"{name} needs the columns item and code.")
        cells = [sheet[role].astype("str").fillna("") for role in ("item", "code")]
    else:
        rows = read(source_of(_Sheet(path=str(sheet)), Path(), "polargpu audit"))
        cells = [rows.text(role).to_pylist() for role in ("item", "code")]
    codes: dict[str, int] = {}
    for written_item, written in zip(*cells, strict=True):
        item, code = written_item.strip().lower(), written.strip().casefold().removesuffix(".0")
        if not code:
            continue
        if item not in issue_of.index:
            raise InputError(f"{name}: the item {item!r} is not from this run. Score the run that it was drawn from.")
        negative, positive = names[issue_of[item]]
        meanings = _NUMBERS | {negative.casefold(): -1, positive.casefold(): 1}
        if code not in meanings:
            raise InputError(f"{name}, item {item}: {written!r} is not {negative!r}, {positive!r} or {_NEITHER!r}.")
        if codes.setdefault(item, meanings[code]) != meanings[code]:
            raise InputError(f"{name} gives the item {item} two codes. Give each coder a sheet of their own.")
    if not codes:
        raise InputError(f"{name} has no code yet. Fill in its column code.")
    return pd.Series(codes)


def _scores(ours: pd.Series, theirs: pd.Series, sides: dict[str, Any]) -> Iterator[dict[str, Any]]:
    agreement = (ours == theirs).mean()
    by_chance = sum((ours == side).mean() * (theirs == side).mean() for side in (-1, 0, 1))
    kappa = (agreement - by_chance) / (1 - by_chance) if by_chance < 1 else np.nan
    for name, signs in sides.items():
        hits = int(((ours == theirs) & ours.isin(signs)).sum())
        scores: dict[str, Any] = {"side": name, "coded": len(ours)}
        for measure, among in (("precision", ours), ("recall", theirs)):
            scores |= dict(
                zip([measure, f"{measure}_low", f"{measure}_high"], _wilson(hits, among.isin(signs).sum()), strict=True)
            )
        yield scores | {"agreement": agreement, "kappa": kappa}


def _wilson(hits: int, count: int) -> tuple[float, float, float]:
    if not count:
        return np.nan, np.nan, np.nan
    middle = (hits + Z**2 / 2) / (count + Z**2)
    margin = Z * np.sqrt(hits * (count - hits) / count + Z**2 / 4) / (count + Z**2)
    return hits / count, middle - margin, middle + margin
