"""Each party's colour and mark, chosen once for all figures and the page."""

import math
import zlib
from collections.abc import Mapping

import pandas as pd

from polargpu.core.parties import loose_key, not_among, party_key, spelt_as
from polargpu.errors import InputError
from polargpu.results.record import Facts
from polargpu.results.store import Results
from polargpu.study.job import Job
from polargpu.study.profiles import listed_members

Styles = dict[str, dict[str, str]]  # by party, the largest first: matplotlib's color and marker

_AMERICAN = {"d": ("#0072B2", "o"), "r": ("#D55E00", "^")}
# No red, pink or blue: they stand for opposite sides in different countries, and a name does not tell the country.
_STRONG = (
    *(("#7B3294", "o"), ("#159A9C", "^"), ("#E69F00", "s")),
    *(("#6B6B00", "D"), ("#01343A", "P"), ("#C58CFF", "v")),
)
# These are paler, greener or nearer to those, and go to smaller parties.
_FURTHER = (
    *(("#E6D21E", "h"), ("#80CDC1", ">"), ("#A6D854", "X"), ("#40004B", "p"), ("#A6761D", "<")),
    *(("#FDBF6F", "P"), ("#4D9221", "d"), ("#9A9A6A", "^"), ("#B2ABD2", "s"), ("#4B4B4B", "X")),
)
_CLEARLY_APART = 90  # in RGB, from 0 to 255


class PartyColours(Facts):
    key = "party_colours"

    styles: Styles


def styles_of(results: Results) -> Styles:
    return PartyColours.of(results).styles if PartyColours.exist(results) else {}


def party_styles(party: pd.Series, chosen: Mapping[str, str]) -> Styles:
    """A party's first choice follows from its name, so the large ones tend to keep theirs from study to study."""
    names = party[party != ""].value_counts().sort_index().sort_values(ascending=False, kind="stable").index
    is_american = set(_AMERICAN) <= set(map(party_key, names))
    styles = {name: _AMERICAN[party_key(name)] for name in names if is_american and party_key(name) in _AMERICAN}
    for number, (name, colour) in enumerate(chosen.items()):
        styles[name] = colour, _STRONG[number % len(_STRONG)][1]

    def clearance(style: tuple[str, str]) -> float:
        distances = (math.dist(bytes.fromhex(style[0][1:]), bytes.fromhex(taken[1:])) for taken, _ in styles.values())
        return min([_CLEARLY_APART, *distances])

    for name in names.drop(list(styles)):
        first = zlib.crc32(loose_key(name).encode()) % len(_STRONG)
        best = max(_STRONG[first:] + _STRONG[:first] + _FURTHER, key=clearance)
        if clearance(best):  # any further ones are grey
            styles[name] = best
    return {name: dict(zip(("color", "marker"), styles[name], strict=True)) for name in names if name in styles}


def choose_colours(job: Job) -> None:
    party = listed_members(job).get("party", pd.Series(dtype="str"))
    present = sorted(set(party) - {""})
    place = f"{job.study.file}, colours in [parties]"
    chosen = {}
    for written, colour in job.study.parties.colours.items():
        from PIL import ImageColor

        if (name := spelt_as(written, present)) is None:
            raise InputError(f"{place}: " + not_among(written, present, "the members' parties"))
        try:
            chosen[name] = "#" + bytes(ImageColor.getrgb(colour)[:3]).hex().upper()
        except ValueError:
            raise InputError(f'{place}: {colour!r} is no colour. Write one as "#e3000f" or "darkgreen".') from None
    job.journal.facts.append(PartyColours(styles=party_styles(party, chosen)))
