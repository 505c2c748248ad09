"""The spectrum, and users and members on the axes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from polargpu.drawing.canvas import COLOURS, GREY, page
from polargpu.drawing.parties import members_on, party_legend, scatter_by_party


def spectrum(inertia: pd.DataFrame, kept: int, by_chance: float) -> Figure:
    figure, (shares, gains) = page(2.3, 1, 2)
    colours = np.where(inertia["dimension"] <= kept, COLOURS[0], GREY)
    shares.bar(inertia["dimension"], inertia["share"], color=colours)
    shares.axhline(by_chance, color="black", linewidth=0.7, linestyle="--")
    gains.bar(inertia["dimension"][:-1], -np.diff(inertia["share"]), color=colours[:-1])
    for axes, label in ((shares, "Share of the inertia"), (gains, "Lead over the next dimension")):
        axes.set(xlabel="Dimension", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def space(marginals: dict[str, Any], planes: list[dict[str, Any]], members: pd.DataFrame, parties: list[str]) -> Figure:
    columns = len(marginals)
    figure, panels = page(4.2, 2, columns, height_ratios=[1, 2]) if planes else page(2.4, 1, columns)
    for axes, (name, (density, edges)) in zip(panels, marginals.items(), strict=False):
        axes.stairs(density, edges, fill=True, color="0.72")
        rug = -0.05 * density.max() * (1 + np.minimum(pd.Index(parties).get_indexer(members["affiliation"]), 3))
        scatter_by_party(axes, members[name], rug, members["affiliation"], parties)
        axes.set(xlabel=name, yticks=[], ylabel="Density of users" if axes is panels[0] else "")
        axes.locator_params(axis="x", nbins=4)
    for axes, plane in zip(panels[columns:], planes, strict=False):
        members_on(axes, plane, members, parties)
    for spare in panels[columns + len(planes) :]:
        spare.remove()
    party_legend(figure, parties, members["affiliation"])
    return figure
