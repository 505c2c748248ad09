"""The mean position of each region's users (the paper's Fig. 8)."""

import pandas as pd


def regional_means(positions: pd.DataFrame, region: pd.Series, values: pd.Series) -> pd.DataFrame:
    """users, value and the mean of each column, for the regions in the index of `values` that have users."""
    grouped = positions.groupby(region.reindex(positions.index).rename("region"), observed=True)
    means = grouped.mean()
    means.index = means.index.astype(values.index.dtype)
    means.insert(0, "value", values.reindex(means.index))
    means.insert(0, "users", grouped.size().to_numpy())
    return means[means.index.isin(values.index)]
