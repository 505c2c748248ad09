"""The labels that stand out, and where they lie."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from polargpu.drawing.canvas import COLOURS, GREY, grid, page, short


def eccentric_labels(table: pd.DataFrame, by_chance: float) -> Figure:
    far = table[table["stands_out"] > 0].head(15)
    near = table[table["stands_out"] < 0][::-1].head(15)
    halves = [
        half for half in ((far, "Most eccentric", COLOURS[2]), (near, "Least eccentric", COLOURS[3])) if len(half[0])
    ]
    rows = max(len(far), len(near))
    figure, panels = page(0.9 + 0.17 * rows, 1, len(halves), sharex=True)
    for axes, (part, title, colour) in zip(panels, halves, strict=True):
        axes.errorbar(part["eccentricity"], range(len(part)), xerr=1.96 * part["eccentricity_se"], fmt="o",
                      color=colour, markersize=3.5, linewidth=0.8)  # fmt: skip
        axes.axvline(by_chance, color=GREY, linewidth=0.6)
        axes.set_yticks(range(len(part)), list(map(short, part["label"])))
        axes.set(title=title, xlabel="Eccentricity", ylim=(rows - 0.5, -0.5))
    return figure


def label_places(labels: dict[str, dict[str, Any]]) -> Figure:
    figure, panels = grid(len(labels), 3, 2.0)
    for axes, (label, plane) in zip(panels, labels.items(), strict=True):
        image = axes.imshow(plane["ratio"].T, extent=plane["extent"], origin="lower", aspect="auto", cmap="cividis",
                            vmin=0, vmax=3, interpolation="none")  # fmt: skip
        axes.set(title=short(label), xlabel="dim1", ylabel="Distance from dim1")
        axes.locator_params(nbins=4)
    figure.colorbar(image, ax=panels, label="Use over average", extend="max", shrink=0.9)
    return figure
