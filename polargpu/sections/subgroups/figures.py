"""The means of groups of users."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from polargpu.drawing.canvas import page, short


def subgroup_positions(tables: dict[str, pd.DataFrame]) -> Figure:
    first = next(iter(tables.values()))
    order = first.reset_index(drop=True).sort_values(["column", "mean"]).index
    figure, panels = page(0.8 + 0.18 * len(first), 1, len(tables), sharey=True)
    places = np.arange(len(first))
    for axes, (direction, table) in zip(panels, tables.items(), strict=True):
        rows = table.iloc[order]
        axes.hlines(places, rows["low"], rows["high"], color="0.3", linewidth=0.8)
        axes.scatter(
            rows["mean"], places, s=16, c=np.where(rows["differs"], "black", "white"), edgecolors="black", zorder=3
        )
        axes.set(xlabel=short(direction), ylim=(len(first) - 0.5, -0.5))
        axes.grid(axis="y", color="0.94")
        axes.set_axisbelow(True)
    names = [
        f"{short(row.column, 14)}: {short(row.group, 20)} ({row.users:,})" for row in first.iloc[order].itertuples()
    ]
    panels[0].set_yticks(places, names)
    return figure
