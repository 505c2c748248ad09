"""Party names, and when two of them mean one party."""

import unicodedata
from collections.abc import Iterable
from difflib import SequenceMatcher

import pandas as pd

_US_PARTIES = {
    **dict.fromkeys(["d", "dem", "democrat", "democrats", "democratic", "democratic party"], "D"),
    **dict.fromkeys(["r", "rep", "gop", "republican", "republicans", "republican party"], "R"),
}


def party_name(written: str) -> str:
    """D and R for the usual spellings of the two US parties; any other name as it is."""
    return _US_PARTIES.get(written.strip().rstrip(".").casefold(), written.strip())


def party_key(written: str) -> str:
    """What is compared when party names are matched."""
    return party_name(written).casefold()


def loose_key(written: str) -> str:
    """Also without accents, spaces and punctuation, for names that come from different sources."""
    letters = unicodedata.normalize("NFKD", party_key(written))
    return "".join(letter for letter in letters if letter.isalnum() or letter == "+") or party_key(written)


def nearest_name(name: str, choices: Iterable[str]) -> str | None:
    """The one that may be meant, to suggest and never to assume."""

    def likeness(choice: str) -> float:
        short, long = sorted((loose_key(name), loose_key(choice)), key=len)
        ratio = SequenceMatcher(None, short, long).ratio()
        return max(ratio, 0.75) if len(short) > 2 and short in long else ratio

    best = max(choices, key=likeness, default=None)
    return best if best is not None and likeness(best) >= 0.7 else None


def spelt_as(name: str, choices: Iterable[str]) -> str | None:
    """The one of `choices` that is this party."""
    choices = list(choices)
    for key in (party_key, loose_key):
        if len(found := [choice for choice in choices if key(choice) == key(name)]) == 1:
            return found[0]
    return None


def not_among(name: str, choices: Iterable[str], whose: str) -> str:
    """The message for a party that a setting names in vain."""
    choices = list(choices)
    near = nearest_name(name, choices)
    hint = f"Did you mean {near!r}?" if near else f"They are {', '.join(choices[:40]) or 'not given'}."
    return f"{name!r} is not among {whose}. {hint}"


def are_many(party: pd.Series) -> bool:
    """Whether ten members or more, and one in twenty, are in other parties than the two largest."""
    sizes = party[party != ""].value_counts()
    return bool(sizes.iloc[2:].sum() >= max(10, 0.05 * sizes.sum()))
