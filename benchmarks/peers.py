"""The same work as an expert would write it with the usual CPU libraries."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def eccentricity(positions: np.ndarray, labels: Mapping[str, np.ndarray], floor: int, xp: Any = np) -> np.ndarray:
    """One histogramdd per label, with NumPy or CuPy."""
    points, box = xp.asarray(positions), [(-3, 3)] * 3
    everyone = xp.histogramdd(points, 50, box)[0]
    kept = everyone >= floor
    centres = (xp.arange(50) + 0.5) * 0.12 - 3
    radii = xp.broadcast_to(xp.hypot(centres[:, None], centres), everyone.shape)[kept]
    totals, values = everyone[kept], []
    for rows in labels.values():
        shares = xp.histogramdd(points[xp.asarray(rows)], 50, box)[0][kept] / totals
        values.append(float(shares @ radii) / float(shares.sum()) if shares.any() else np.nan)
    return np.array(values)
