"""Which party of the first wave is which of the second."""

from collections.abc import Mapping

import pandas as pd

from polargpu.core.frames import typed_table
from polargpu.core.parties import not_among, spelt_as
from polargpu.errors import InputError

_LEAST_STAYERS = 5
_CLEAR_SHARE = 0.8


def party_fates(before: pd.Series, after: pd.Series, crosswalk: Mapping[str, str]) -> pd.DataFrame:
    """A row for each party of either wave. Both give each member's party, by id."""
    earlier, later = (sorted(set(party) - {""}) for party in (before, after))
    successors = {name: spelt_as(name, later) for name in earlier}
    reasons = dict.fromkeys(earlier, "kept")
    for written, renamed in crosswalk.items():
        if (name := spelt_as(written, earlier)) is None:
            raise InputError(not_among(written, earlier, "the first wave's parties"))
        successors[name] = spelt_as(renamed, later)
        if renamed and successors[name] is None:
            raise InputError(not_among(renamed, later, "the second wave's parties"))
        reasons[name] = "renamed" if renamed else "vanished"

    stayers = pd.DataFrame({"before": before, "after": after}).replace("", None).dropna()
    for name in earlier:
        if successors[name] is None and reasons[name] == "kept":
            heir = _heir(name, stayers)
            successors[name] = heir if heir not in successors.values() else None
            reasons[name] = "renamed, by its members" if successors[name] else "vanished"

    pairs = [(name, successors[name] or "", reasons[name]) for name in earlier]
    pairs += [("", name, "new") for name in later if name not in successors.values()]
    rows = [
        (
            *(old, new, fate),
            *(int((party == name).sum()) if name else 0 for party, name in ((before, old), (after, new))),
            int(((stayers["before"] == old) & (stayers["after"] == new)).sum()),
        )
        for old, new, fate in pairs
    ]
    return typed_table(rows, before=str, after=str, fate=str, members_before=int, members_after=int, stayers=int)


def _heir(name: str, stayers: pd.DataFrame) -> str | None:
    """The party that nearly all of its remaining members are in, and that has hardly any others from before."""
    went = stayers["after"][stayers["before"] == name].value_counts()
    if went.empty or went.iloc[0] < _LEAST_STAYERS:
        return None
    heir = str(went.index[0])
    return heir if went.iloc[0] >= _CLEAR_SHARE * max(went.sum(), (stayers["after"] == heir).sum()) else None
