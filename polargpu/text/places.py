"""Matches users to regions, and abstains where the text could mean two places."""

import re
import tomllib
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from polargpu.errors import InputError
from polargpu.io.frames import as_pandas, index_of, looked_up
from polargpu.text.dictionary import data_file

_WORDS = {"in", "me", "or", "hi", "ok", "oh", "la", "de", "al", "ma", "pa", "id"}  # count only in capitals


def match_regions(regions: Iterable[str], *, location: Any = None, bio: Any = None) -> pd.Series:
    """Each user's region, from their location or, where that is empty, their bio. Missing if unsure.

    A text matches if it equals a region's id. Where the regions are US states, by name or postal code,
    it may also name one state, or be of the form "City, ST".

    >>> match_regions(["GA", "MO"], location=["Macon, GA", "Tbilisi, Georgia", "Kansas City"]).isna().tolist()
    [False, True, True]
    """
    regions = list(dict.fromkeys(regions))
    number_of = {_plain(region).casefold(): number for number, region in enumerate(regions)}
    states = _States.load()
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
        if key == "washington" or (key in _WORDS and not text.isupper()):
            return -1
        return number_of.get(key, of_state.get(states.named_in(text, in_bio), -1))

    if location is not None and bio is not None:
        bio = _bios_beside(location, bio)
    given = [pd.Series(as_pandas(texts), dtype="str") for texts in (location, bio) if texts is not None]
    index = given[0].index if given else pd.RangeIndex(0)
    numbers, untold = np.full(len(index), -1), np.ones(len(index), dtype=bool)
    if location is not None:
        numbers = _per_distinct(given[0], lambda text: region_of(text, False))
        untold = (given[0].fillna("").str.strip() == "").to_numpy()
    if bio is not None and untold.any():
        bios = given[-1].set_axis(index).fillna("")[untold]
        hopeful = bios.str.len() <= max(map(len, number_of), default=0)
        if american:
            hopeful |= bios.str.contains(states.clue)
        numbers[np.flatnonzero(untold)[hopeful]] = _per_distinct(bios[hopeful], lambda text: region_of(text, True))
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


class _States:
    @staticmethod
    @cache
    def load() -> "_States":
        return _States(**tomllib.loads(data_file("places.toml")))

    def __init__(self, states: dict[str, str], abroad: list[str], not_states: list[str], titles: list[str]) -> None:
        def any_of(words: Iterable[str]) -> str:
            return "|".join(sorted(words, key=len, reverse=True))

        self.names, self.titles = states, set(titles)
        self.codes = {name.lower(): code for code, name in states.items()}
        codes, names = any_of(states), any_of(self.codes)
        self.clue = rf"(?i:{names})|, ?(?:{codes})\b"
        self.abroad = re.compile(rf"\b(?:{any_of(abroad)})\b")
        self.capital = re.compile(r"washington,? ?d\.? ?c\b\.?")
        self.noise = re.compile(rf"\b(?:{any_of(not_states)})\b")
        self.name = re.compile(rf"\b(?:{names})\b")
        self.after_comma = re.compile(rf"[^\W\d]\.?, ?({codes})(?![\w'’-])")
        self.last = re.compile(rf"[^\W\d]\.?, ?({codes.lower()})(?:,? usa?)?\W*$")

    def named_in(self, text: str, in_bio: bool) -> str:
        """The one state that a text names, or ""."""
        lower = text.lower()
        if text in self.names:
            return text
        if self.abroad.search(lower):
            return ""
        lower, capitals = self.capital.subn(" ", lower)
        coded = {code for code in self.after_comma.findall(text) if not (in_bio and code in self.titles)}
        if not in_bio and (last := self.last.search(lower)) and last[1] not in _WORDS:
            coded.add(last[1].upper())
        lower, named = self.noise.sub(" ", lower), set()
        for match in self.name.finditer(lower):
            before, after = lower[: match.start()], lower[match.end() :]
            # A name that has a state after it, as in "Indiana, PA", is a town's.
            is_town = after[:1] == "," and (
                after[1:].strip()[:2].upper() in coded
                or (not in_bio and not before and self.name.match(after[1:].strip()))
            )
            # Alone, Washington is as often the capital.
            unclear = match[0] == "washington" and not (
                after.startswith(" state") or (not in_bio and before.endswith(", "))
            )
            if not (is_town or unclear):
                named.add(self.codes[match[0]])
        found = coded | named | ({"DC"} if capitals else set())
        return found.pop() if len(found) == 1 else ""
