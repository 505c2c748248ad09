"""The mean position of each region's users (the paper's Fig. 8)."""

import pandas as pd

from polargpu.io.frames import looked_up


def regional_means(positions: pd.DataFrame, region: pd.Series, values: pd.Series) -> pd.DataFrame:
    """users, value and the mean of each column, for the regions in the index of `values` that have users."""
    region = looked_up(region, positions.index, "region", "positions")
    grouped = positions.groupby(region.rename("region"), observed=True)
    means = grouped.mean()
    means.index = means.index.astype(values.index.dtype)
    means.insert(0, "value", looked_up(values, means.index, "values", "the regions"))
    means.insert(0, "users", grouped.size().to_numpy())
    return means[means.index.isin(values.index)]
