"""The members' intervals."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from polargpu.drawing.canvas import GREY, page
from polargpu.drawing.parties import Styles, party_legend, scatter_by_party


def member_intervals(members: pd.DataFrame, parties: Styles) -> Figure:
    figure, (axes,) = page(2.6)
    ranks = np.arange(1, len(members) + 1)
    axes.vlines(ranks, members["low_dim1"], members["high_dim1"], color=GREY, linewidth=0.5)
    scatter_by_party(axes, ranks, members["dim1"], members["affiliation"], parties, size=4)
    axes.set(xlabel="In order of position", ylabel="dim1", xticks=[])
    party_legend(figure, parties, members["affiliation"])
    return figure
