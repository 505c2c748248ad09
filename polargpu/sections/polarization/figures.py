"""DER against the distance between each issue's groups."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from polargpu.drawing.canvas import COLOURS, GREY, SIDES, label_points, page, short


def polarization(table: pd.DataFrame, example: dict[str, Any]) -> Figure:
    figure, (along, compared) = page(3.0, 1, 2)
    handles = [along.stairs(example["everyone"], example["edges"], fill=True, color="0.8")]
    handles += [
        along.stairs(density, example["edges"], color=colour, linestyle=line, linewidth=1.1)
        for density, colour, line in zip(example["densities"], SIDES, ("-", (0, (3, 1))), strict=False)
    ]
    along.legend(handles, ["All users", *map(short, example["names"])], fontsize=7, loc="upper center")
    along.set(xlabel=f"Position along {short(example['issue'])}", ylabel="Density", yticks=[])
    along.set_ylim(0, 1.35 * max(np.max(example["densities"]), example["everyone"].max()))
    margins = [table["der"] - table["der_low"], table["der_high"] - table["der"]]
    compared.errorbar(table["label_spread"], table["der"], margins, fmt="o", color=COLOURS[0], markersize=3.5,
                      linewidth=0.8)  # fmt: skip
    compared.scatter(table["label_spread"], table["normal"], s=40, marker="_", color=GREY, linewidths=1)
    compared.set(xlabel="Label spread", ylabel="DER polarization")
    compared.margins(0.18)
    label_points(compared, table[["label_spread", "der", "direction"]].itertuples(index=False))
    return figure
