"""The US state that a text names, where it names just one."""

import re
import tomllib
from collections.abc import Iterable
from functools import cache

from polargpu.text.dictionary import data_file

ALSO_WORDS = {"in", "me", "or", "hi", "ok", "oh", "la", "de", "al", "ma", "pa", "id"}  # count only in capitals


class States:
    @staticmethod
    @cache
    def load() -> "States":
        return States(**tomllib.loads(data_file("places.toml")))

    def __init__(self, states: dict[str, str], abroad: list[str], not_states: list[str], titles: list[str]) -> None:
        def any_of(words: Iterable[str]) -> str:
            return "|".join(sorted(words, key=len, reverse=True))

        self.names = states
        self.titles = set(titles)
        self.codes = {name.lower(): code for code, name in states.items()}
        codes = any_of(states)
        names = any_of(self.codes)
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
        if not in_bio and (last := self.last.search(lower)) and last[1] not in ALSO_WORDS:
            coded.add(last[1].upper())
        lower = self.noise.sub(" ", lower)
        named = set()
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
