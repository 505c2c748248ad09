"""Each member's move."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from polargpu.drawing.canvas import label_points, page
from polargpu.drawing.parties import Styles, party_legend, scatter_by_party


def moves(moves: pd.DataFrame, parties: Styles) -> Figure:
    figure, (axes,) = page(3.6)
    axes.axhline(0, color="0.3", linewidth=0.5)
    colours = np.where(moves["moved"], "black", "0.78")
    axes.vlines(moves["before_dim1"], moves["low_dim1"], moves["high_dim1"], colors=colours, linewidth=0.5)
    scatter_by_party(axes, moves["before_dim1"], moves["change_dim1"], moves["affiliation"], parties)
    axes.set(xlabel="dim1 in the first wave", ylabel="Change on dim1")
    axes.margins(0.08)
    party_legend(figure, parties, moves["affiliation"])
    movers = moves[moves["moved"]].sort_values("change_dim1", key=abs, ascending=False).head(8)
    label_points(axes, movers[["before_dim1", "change_dim1", "name"]].itertuples(index=False))
    return figure
