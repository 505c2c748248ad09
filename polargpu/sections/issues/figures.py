"""The issues' groups, directions and angles."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from polargpu.drawing.canvas import COLOURS, GREY, MARKERS, SIDES, grid, page, short
from polargpu.drawing.parties import Styles, members_on, name_parties, party_legend


def issue_groups(issues: list[dict[str, Any]]) -> Figure:
    figure, panels = grid(len(issues), 3, 1.55)
    for axes, issue in zip(panels, issues, strict=True):
        handles = [
            axes.stairs(density, issue["edges"], color=colour, linestyle=line, linewidth=1.1)
            for density, colour, line in zip(issue["densities"], SIDES, ("-", (0, (3, 1))), strict=False)
        ]
        top = np.max(issue["densities"])
        axes.plot([issue["threshold"]] * 2, [0, top], color="0.3", linewidth=0.5)
        names = [f"{short(name, 22)} ({size:,})" for name, size in zip(issue["names"], issue["sizes"], strict=True)]
        axes.legend(handles, names, fontsize=6.5, loc="upper left", borderaxespad=0, labelspacing=0.2)
        title = f"{short(issue['issue'], 17)}: AUC {issue['auc']:.2f}" + ("" if issue["kept"] else ", not kept")
        axes.set(yticks=[], ylim=(0, 1.5 * top), xlim=issue["edges"][[0, -1]])
        axes.set_title(title, fontsize=7.5, color="black" if issue["kept"] else "0.4")
        axes.locator_params(axis="x", nbins=4)
    figure.supxlabel("Position along the issue's direction", fontsize=8)
    return figure


def axis_fits(auc: pd.DataFrame) -> Figure:
    figure, (axes,) = page(1 + 0.2 * len(auc))
    rows = np.arange(len(auc))
    handles = [
        axes.scatter(auc[name], rows, s=18, marker=MARKERS[k], color=COLOURS[k + 2], zorder=3)
        for k, name in enumerate(auc.columns[:-1])
    ]
    handles.append(axes.scatter(auc.iloc[:, -1], rows, s=70, marker="|", color="black", zorder=4))
    axes.axvline(0.5, color=GREY, linewidth=0.6)
    axes.set_yticks(rows, list(map(short, auc.index)))
    axes.set(xlabel="Held-out AUC", ylim=(len(auc) - 0.5, -0.5))
    axes.grid(axis="y", color="0.92")
    figure.legend(handles, list(auc.columns), loc="outside lower center", ncols=4)
    return figure


def angles(degrees: pd.DataFrame, clusters: list[int]) -> Figure:
    size = len(degrees)
    figure, (axes,) = page(min(7.0, 1.8 + 0.27 * size))
    image = axes.imshow(degrees, cmap="cividis", vmin=0, vmax=90, interpolation="none")
    names = list(map(short, degrees.index))
    font = 7.5 if size <= 25 else 5.5
    axes.set_xticks(range(size), names, rotation=45, ha="right", rotation_mode="anchor", fontsize=font)
    axes.set_yticks(range(size), [f"{name} [{k}]" for name, k in zip(names, clusters, strict=True)], fontsize=font)
    if size <= 16:
        for (row, column), value in np.ndenumerate(degrees.to_numpy()):
            colour = "white" if value < 45 else "black"
            axes.text(
                column, row, f"{value:.0f}", ha="center", va="center", fontsize=6.5, color=colour, in_layout=False
            )
    for first, count in zip(*np.unique(clusters, return_index=True, return_counts=True)[1:], strict=True):
        box = Rectangle((first - 0.5, first - 0.5), count, count, fill=False, edgecolor=COLOURS[1], linewidth=1.6)
        axes.add_patch(box).set_clip_on(False)
    axes.spines[:].set_visible(False)
    figure.colorbar(image, axes.inset_axes([1.04, 0.1, 0.035, 0.8]), label="Degrees")
    return figure


def members_on_directions(planes: list[dict[str, Any]], members: pd.DataFrame, parties: Styles) -> Figure:
    figure, panels = grid(len(planes), 3, 2.6)
    for axes, plane in zip(panels, planes, strict=True):
        members_on(axes, plane, members, parties)
    party_legend(figure, parties, members["affiliation"])
    for axes, plane in zip(panels, planes, strict=True):
        name_parties(axes, plane)
    return figure
