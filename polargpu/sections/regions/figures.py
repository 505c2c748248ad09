"""Each region's outcome against its mean position."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from polargpu.drawing.canvas import COLOURS, label_points, page, short


def regions(table: pd.DataFrame, line: np.ndarray, outcome: str, adjusted_r2: float, n: int) -> Figure:
    figure, (axes,) = page(4.0)
    shade: dict[str, Any] = {"c": table["dim2"], "cmap": "cividis"} if "dim2" in table else {"color": COLOURS[0]}
    areas = 8 + 120 * table["users"] / table["users"].max()
    points = axes.scatter(table["dim1"], table["value"], areas, edgecolors="white", linewidths=0.4, **shade)
    ends = np.array([table["dim1"].min(), table["dim1"].max()])
    axes.plot(ends, np.polyval(line, ends), color="0.3", linewidth=0.7, zorder=0)
    axes.set(xlabel="Mean position on dim1", ylabel=short(outcome, 40))
    axes.set_title(f"Adjusted R² {adjusted_r2:.2f}, n = {n:,}")
    if "dim2" in table:
        figure.colorbar(points, label="Mean position on dim2", shrink=0.8)
    label_points(axes, table.nlargest(60, "users")[["dim1", "value", "region"]].itertuples(index=False))
    return figure
