"""Users, members and parties on the survey's scales."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from polargpu.drawing.canvas import GREY, grid, label_points, page, short
from polargpu.drawing.parties import Styles, members_on, name_parties, party_legend, party_style, scatter_by_party


def survey_plane(plane: dict[str, Any], members: pd.DataFrame, parties: Styles) -> Figure:
    figure, (axes,) = page(6.2)
    members_on(axes, plane, members, parties)
    axes.set(xlabel=short(plane["x"].removeprefix("survey_")), ylabel=short(plane["y"].removeprefix("survey_")))
    axes.locator_params(nbins=10)
    party_legend(figure, parties, members["affiliation"])
    name_parties(axes, plane, size=8)
    return figure


def survey_fit(scales: pd.DataFrame, table: pd.DataFrame, parties: Styles) -> Figure:
    figure, panels = grid(len(scales), 2 if len(scales) < 5 else 3, 3.1 if len(scales) < 5 else 2.5)
    rated = [table[table["scale"] == scale] for scale in scales.index]
    for axes, (scale, fit), rows in zip(panels, scales.iterrows(), rated, strict=True):
        ends = fit.minimum, fit.maximum
        axes.plot(ends, ends, color=GREY, linewidth=0.5)
        axes.vlines(rows["expert"], rows["fitted"], rows["held_out"], color="0.35", linewidth=0.7)
        scatter_by_party(axes, rows["expert"], rows["fitted"], rows["party"], parties, size=32)
        axes.set(xlabel="Experts", ylabel="Fitted", title=f"{short(scale)}: held-out R² {fit.r2_held_out:.2f}")
    for axes, rows in zip(panels, rated, strict=True):
        label_points(axes, rows[["expert", "fitted", "party"]].itertuples(index=False), always=True)
    return figure


def survey_distributions(users: dict[str, Any], table: pd.DataFrame, parties: Styles) -> Figure:
    count = table["party"].nunique()
    figure, panels = page(1.7 + 0.17 * count, 2, len(users), sharex="col", sharey="row", height_ratios=[6, count])
    order = table[table["scale"] == next(iter(users))].sort_values("fitted")["party"]
    for above, below, (scale, (density, edges)) in zip(panels, panels[len(users) :], users.items(), strict=False):
        above.stairs(density / density.max(), edges, fill=True, color="0.72")
        above.set(title=short(scale, 20), yticks=[], xlim=edges[[0, -1]])
        rows = table[table["scale"] == scale].set_index("party").loc[order]
        places = np.arange(count)
        colours = [party_style(parties, name)["color"] for name in order]
        below.hlines(places, rows["low"], rows["high"], colors=colours, linewidth=0.9)
        scatter_by_party(below, rows["fitted"], places, rows.index, parties, size=22)
        below.set_yticks(places, [short(name, 16) for name in order])
        below.set_ylim(count - 0.5, -0.5)
        below.grid(axis="y", color="0.94")
        below.set_axisbelow(True)
    panels[0].set_ylabel("Users")
    return figure
