"""Matches users to regions."""

import pandas as pd


def match_regions(regions: pd.Index, *, location: pd.Series) -> pd.Series:
    """The region whose id is each user's location, whatever its case."""
    by_name = {region.casefold(): region for region in regions}
    return location.astype("category").map(lambda place: by_name.get(place.casefold()), na_action="ignore")
