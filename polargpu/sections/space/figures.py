"""The spectrum, and users and members on the axes."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from polargpu.drawing.canvas import COLOURS, GREY, page
from polargpu.drawing.parties import Styles, members_on, name_parties, party_legend, scatter_by_party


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


def space(
    marginals: dict[str, Any], planes: list[dict[str, Any]], members: pd.DataFrame, parties: Styles, many: bool
) -> Figure:
    figure, panels = _space_panels(len(marginals), len(planes), many)
    rows = pd.Index(list(parties)).get_indexer(members["affiliation"]) % (len(parties) + 1)
    for axes, (name, (density, edges)) in zip(panels, marginals.items(), strict=False):
        axes.stairs(density, edges, fill=True, color="0.72")
        rug = -0.06 * density.max() * (1 + rows)
        scatter_by_party(axes, members[name], rug, members["affiliation"], parties, size=4 if many else 9)
        axes.set(xlabel=name, yticks=[], ylabel="Density of users" if axes is panels[0] else "")
        axes.locator_params(axis="x", nbins=4)
    for axes, plane in zip(panels[len(marginals) :], planes, strict=True):
        members_on(axes, plane, members, parties)
    party_legend(figure, parties, members["affiliation"])
    for axes, plane in zip(panels[len(marginals) :], planes, strict=True):
        name_parties(axes, plane)
    return figure


def _space_panels(marginals: int, planes: int, many: bool) -> tuple[Figure, list[Any]]:
    """The marginals and then the planes. The names of many parties need larger planes."""
    if not planes:
        return page(2.4, 1, marginals)
    large = many and planes == 3
    figure, (whole,) = page(8.6 if large else 5.6 if many else 4.2)
    whole.remove()
    if large:
        cells = figure.add_gridspec(3, 2, width_ratios=[3, 2])
        places = [*(cells[row, 1] for row in range(3)), *(cells[row, 0] for row in range(3))]
    else:
        cells = figure.add_gridspec(2, marginals, height_ratios=[1, 2])
        below = [cells[1, :]] if planes == 1 else [cells[1, column] for column in range(planes)]
        places = [*(cells[0, column] for column in range(marginals)), *below]
    return figure, [figure.add_subplot(place) for place in places]
