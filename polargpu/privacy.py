"""Which accounts are public, and which files of a run say something about the others."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from polargpu.io.ids import keys
from polargpu.store import Results, table_file
from polargpu.stored_sample import SAMPLE_FILE

UNNAMED = "an unlisted account"
_OF_MEMBERS = ("members", "contributions", "member_intervals", "components", "moves")
_OF_AUTHORS = ("authors", "author_tags", "authors_over_time", "talk_and_vote")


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


def private_files(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    """Those that hold a private person's id beside their inferred politics."""
    files = [table_file("users"), SAMPLE_FILE] if "users" in tables else []
    for main, related in (("members", _OF_MEMBERS), ("moves", _OF_MEMBERS), ("authors", _OF_AUTHORS)):
        if main in tables and not tables[main]["is_public"].all():
            files += [table_file(name) for name in related if name in tables]
    if len(tables.get("components", ())) > 1:  # it names an account of each, and only the first is vouched for
        files.append(table_file("components"))
    return list(dict.fromkeys(files))
