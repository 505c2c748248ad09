"""The terms' positions against their skewness."""

import pandas as pd
from matplotlib.figure import Figure

from polargpu.drawing.canvas import COLOURS, grid, label_points


def term_skewness(terms: dict[str, pd.DataFrame]) -> Figure:
    figure, panels = grid(len(terms), 3, 3.0)
    for axes, (name, table) in zip(panels, terms.items(), strict=True):
        axes.scatter(
            table[f"mean_{name}"],
            table[f"skew_{name}"],
            s=4,
            color=COLOURS[0],
            alpha=0.35,
            linewidths=0,
            rasterized=True,
        )
        axes.set(xlabel=f"Mean on {name}", ylabel=f"Skewness on {name}")
        axes.locator_params(nbins=4)
        axes.margins(0.12)
    for axes, (name, table) in zip(panels, terms.items(), strict=True):
        points = table[[f"mean_{name}", f"skew_{name}", "term"]].dropna()
        ends = [
            pick(count, column)
            for column, count in zip(points, (4, 2), strict=False)
            for pick in (points.nsmallest, points.nlargest)
        ]
        label_points(axes, pd.concat(ends).drop_duplicates().itertuples(index=False))
    return figure
