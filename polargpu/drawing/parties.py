"""Members as dots in their party's colour."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from polargpu.drawing.canvas import label_points, short

Styles = Mapping[str, dict[str, str]]  # by party, the largest first
_OTHERS = {"color": "#909090", "marker": "."}


def party_style(parties: Styles, name: str) -> dict[str, Any]:
    return parties.get(name, _OTHERS)


def party_legend(figure: Figure, parties: Styles, present: Iterable[str]) -> None:
    present = set(present)
    shown: list[tuple[str, Any]] = [(short(name, 16), style) for name, style in parties.items() if name in present]
    if others := present - set(parties):
        shown.append(("no party" if others == {""} else "other", _OTHERS))
    if shown and present != {""}:
        handles = [Line2D([], [], linestyle="", markersize=4.5, **style) for _, style in shown]
        figure.legend(handles, [name for name, _ in shown], loc="outside lower center", ncols=min(len(shown), 6))


def scatter_by_party(axes: Any, x: Any, y: Any, party: Any, parties: Styles, size: float = 9, **options: Any) -> None:
    """Small parties are drawn last, so that large ones do not hide them."""
    options = {"linewidths": 0.25 * (size > 5), "edgecolors": "white", "zorder": 3} | options
    numbers = pd.Index(list(parties)).get_indexer(party)
    for number, style in enumerate([_OTHERS, *parties.values()], -1):
        if (chosen := numbers == number).any():
            points = np.asarray(x)[chosen], np.asarray(y)[chosen]
            axes.scatter(*points, s=size, rasterized=chosen.sum() > 5000, **style, **options)


def _density(axes: Any, plane: dict[str, Any]) -> None:
    counts = plane["counts"].T
    axes.imshow(counts, extent=plane["extent"], origin="lower", aspect="auto", cmap="Greys", interpolation="none",
                norm=PowerNorm(0.45, 0, max(counts.max(), 1) * 4))  # fmt: skip
    axes.set(xlabel=short(plane["x"]), ylabel=short(plane["y"]), xlim=plane["extent"][:2], ylim=plane["extent"][2:])
    axes.locator_params(nbins=4)


def members_on(axes: Any, plane: dict[str, Any], members: pd.DataFrame, parties: Styles) -> None:
    _density(axes, plane)
    scatter_by_party(axes, members[plane["x"]], members[plane["y"]], members["affiliation"], parties)
    means = plane["means"]
    outline = {"edgecolors": "black", "linewidths": 0.8, "zorder": 4}
    scatter_by_party(axes, means.iloc[:, 0], means.iloc[:, 1], means.index, parties, size=55, **outline)


def name_parties(axes: Any, plane: dict[str, Any], size: float = 6.5) -> None:
    """Labels the means. Call it last, as the layout can no longer change."""
    label_points(axes, [(x, y, short(name, 14)) for name, x, y in plane["means"].itertuples()], always=True, size=size)
