"""Which accounts are public, and may be named."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.core.ids import keys
from polargpu.results.store import Results
from polargpu.results.tables import unless_all_public

UNNAMED = "an unlisted account"
WITH_MEMBERS = unless_all_public("members", "if some followed account is not public")


def are_followers(accounts: pd.Index, followers: pd.Index) -> np.ndarray:
    """Whatever their case, even where the study tells ids apart by it."""
    few, many = (keys(pa.array(ids, pa.large_string()), False) for ids in (accounts, followers))
    return np.asarray(pc.is_in(few, pc.unique(many.filter(pc.is_in(many, few)))))


def described_members(results: Results) -> pd.DataFrame:
    """With a name, an affiliation and is_public for each. Only the public may be shown."""
    members = results.members
    public = members.get("is_public", members.get("listed"))
    if public is None:  # format 1 knows only the followers who stayed in the sample, so it can vouch for nobody
        public = False
    members = members.assign(is_public=public, affiliation=members.get("affiliation", ""))
    names = members["name"].where(members["name"] != "", members["id"]) if "name" in members else members["id"]
    return members.assign(name=names.where(members["is_public"], UNNAMED))


def public_people(results: Results) -> pd.DataFrame:
    """The id, name and party of each member who may be shown, under their row's label."""
    members = described_members(results).query("is_public")
    return members[["id", "name", "affiliation"]].rename(columns={"affiliation": "party"})
