"""The debates' scores, and their sides."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from polargpu.drawing.canvas import GREY, SIDES, grid, label_points, page, short


def division_scores(table: pd.DataFrame) -> Figure:
    figure, (axes,) = page(0.8 + 0.16 * len(table))
    places = np.arange(len(table))
    axes.axvline(0, color=GREY, linewidth=0.6)
    axes.hlines(places, table["low"], table["high"], color="0.3", linewidth=0.8)
    fills = np.where(table["divided"], "black", "white")
    axes.scatter(table["score"], places, s=16, c=fills, edgecolors="black", zorder=3)
    axes.set_yticks(places, list(map(short, table["debate"])))
    axes.set(xlabel="Division beyond chance", ylim=(len(table) - 0.5, -0.5))
    axes.grid(axis="y", color="0.94")
    axes.set_axisbelow(True)
    return figure


def debate_sides(panels: dict[str, dict[str, Any]], edges: np.ndarray) -> Figure:
    figure, drawn = grid(len(panels), 2, 3.2 if len(panels) == 1 else 2.1)
    middles = (edges[1:] + edges[:-1]) / 2
    colours = np.where(middles < 0, *SIDES)
    for axes, (debate, panel) in zip(drawn, panels.items(), strict=True):
        above, below = (counts / max(counts.sum(), 1) for counts in (panel["everyone"], panel["influencers"]))
        axes.bar(middles, above, np.diff(edges), color=colours)
        axes.bar(middles, -below, np.diff(edges), color=colours, alpha=0.55)
        axes.axhline(0, color="black", linewidth=0.5)
        axes.scatter(panel["named"]["position"], np.zeros(len(panel["named"])), s=12, color="black", zorder=3)
        axes.yaxis.set_major_formatter(lambda share, _: f"{abs(share):.0%}")
        axes.set(title=short(debate) if len(panels) > 1 else "", xlabel="Position", xlim=1.05 * edges[[0, -1]])
        axes.set_ylabel("Influencers | everyone")
    for axes, panel in zip(drawn, panels.values(), strict=True):
        label_points(axes, [(x, 0, name) for x, name in panel["named"].itertuples(index=False)], always=True)
    return figure
