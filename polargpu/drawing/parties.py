"""Members as dots in their party's colour."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from polargpu.drawing.canvas import COLOURS, MARKERS, short


def party_style(number: int) -> dict[str, Any]:
    number = min(number, len(COLOURS) - 1)
    return {"color": COLOURS[number], "marker": MARKERS[number]}


def party_legend(figure: Figure, parties: Sequence[str], present: Iterable[str]) -> None:
    shown = [(k, party) for k, party in enumerate(parties) if party in set(present)]
    if len(shown) > len(COLOURS):
        shown = [*shown[: len(COLOURS) - 1], (len(COLOURS), "other")]
    handles = [Line2D([], [], linestyle="", markersize=4, **party_style(k)) for k, _ in shown]
    if shown:
        names = [short(party, 16) or "no party" for _, party in shown]
        figure.legend(handles, names, loc="outside lower center", ncols=min(len(shown), 6))


def scatter_by_party(axes: Any, x: Any, y: Any, party: Any, parties: Sequence[str], size: float = 9) -> None:
    for number, name in enumerate(parties):
        if (chosen := np.asarray(party == name)).any():
            points = np.asarray(x)[chosen], np.asarray(y)[chosen]
            axes.scatter(
                *points,
                s=size,
                linewidths=0.25 * (size > 5),
                edgecolors="white",
                zorder=3,
                rasterized=chosen.sum() > 5000,
                **party_style(number),
            )


def _density(axes: Any, plane: dict[str, Any]) -> None:
    counts = plane["counts"].T
    axes.imshow(counts, extent=plane["extent"], origin="lower", aspect="auto", cmap="Greys", interpolation="none",
                norm=PowerNorm(0.45, 0, max(counts.max(), 1) * 2.2))  # fmt: skip
    axes.set(xlabel=short(plane["x"]), ylabel=short(plane["y"]), xlim=plane["extent"][:2], ylim=plane["extent"][2:])
    axes.locator_params(nbins=4)


def members_on(axes: Any, plane: dict[str, Any], members: pd.DataFrame, parties: list[str]) -> None:
    _density(axes, plane)
    scatter_by_party(axes, members[plane["x"]], members[plane["y"]], members["affiliation"], parties)
    means = members[members["affiliation"] != ""].groupby("affiliation")[[plane["x"], plane["y"]]].mean()
    axes.scatter(*means.to_numpy().T, s=45, marker="P", color="black", edgecolors="white", linewidths=0.6, zorder=4)
