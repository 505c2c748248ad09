"""Each user's region, and the mean position of each region's users."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.bios import Bios
from polargpu.core.frames import as_pandas, index_of, looked_up
from polargpu.errors import InputError
from polargpu.text.places import ALSO_WORDS, States


def regional_means(positions: pd.DataFrame, region: pd.Series, values: pd.Series) -> pd.DataFrame:
    """users, value and the mean of each column, for the regions in the index of `values` that have users.

    Args:
        positions: The users', by id.
        region: Each user's, as from `match_regions`.
        values: An outcome, by region.

    >>> positions = pd.DataFrame({"dim1": [1, 2, 6]})
    >>> regional_means(positions, pd.Series(["GA", "GA", "MO"]), pd.Series({"GA": 0.5}))["dim1"].to_dict()
    {'GA': 1.5}
    """
    region = looked_up(region, positions.index, "region", "positions")
    grouped = positions.groupby(region.rename("region"), observed=True)
    means = grouped.mean()
    means.index = means.index.astype(values.index.dtype)
    means.insert(0, "value", looked_up(values, means.index, "values", "the regions"))
    means.insert(0, "users", grouped.size().to_numpy())
    return means[means.index.isin(values.index)]


def match_regions(regions: Iterable[str], *, location: Any = None, bio: Any = None) -> pd.Series:
    """Each user's region, from their location or, where that is empty, their bio. Missing if unsure.

    A text matches if it equals a region's id. Where the regions are US states, by name or postal code,
    it may also name one state, or be of the form "City, ST".

    Args:
        regions: The regions' ids.
        location: Each user's.
        bio: Each user's.

    >>> match_regions(["GA", "MO"], location=["Macon, GA", "Tbilisi, Georgia", "Kansas City"]).isna().tolist()
    [False, True, True]
    """
    bio = bio.given if isinstance(bio, Bios) else bio
    regions = list(dict.fromkeys(regions))
    number_of = {_plain(region).casefold(): number for number, region in enumerate(regions)}
    states = States.load()
    of_state = {
        code: number_of[key]
        for code, name in states.names.items()
        for key in (code.lower(), name.lower())
        if key in number_of
    }
    american = len(of_state) > len(regions) / 2

    def region_of(text: str, in_bio: bool) -> int:
        text = _plain(text)
        key = text.casefold()
        if not american:
            return number_of.get(key, -1)
        if key == "washington" or (key in ALSO_WORDS and not text.isupper()):
            return -1
        return number_of.get(key, of_state.get(states.named_in(text, in_bio), -1))

    if location is not None and bio is not None:
        bio = _bios_beside(location, bio)
    given = [pd.Series(as_pandas(texts), dtype="str") for texts in (location, bio) if texts is not None]
    index = given[0].index if given else pd.RangeIndex(0)
    numbers = np.full(len(index), -1)
    untold = np.ones(len(index), dtype=bool)
    if location is not None:
        numbers = _per_distinct(given[0], lambda text: region_of(text, False))
        untold = (given[0].fillna("").str.strip() == "").to_numpy()
    if bio is not None and untold.any():
        bios = given[-1].set_axis(index).fillna("")[untold]
        candidates = bios.str.len() <= max(map(len, number_of), default=0)
        if american:
            candidates |= bios.str.contains(states.clue)
        numbers[np.flatnonzero(untold)[candidates]] = _per_distinct(
            bios[candidates], lambda text: region_of(text, True)
        )
    return pd.Series(pd.Categorical.from_codes(numbers, regions), index, name="region")


def _bios_beside(location: Any, bio: Any) -> Any:
    ids = index_of(location)
    if ids is not None and index_of(bio) is not None:
        return looked_up(bio, ids, "bio", "location")
    if len(bio) != len(location):
        raise InputError(f"There are {len(location):,} locations and {len(bio):,} bios. Give one of each per user.")
    return bio


def _plain(text: str) -> str:
    return " ".join(str(text).split())


def _per_distinct(texts: pd.Series, function: Callable[[str], int]) -> np.ndarray:
    codes, distinct = pd.factorize(texts)
    return np.array([*map(function, distinct.tolist()), -1])[codes]
