"""How issues line up with each other and with the axes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.arguments import finite_columns
from polargpu.analysis.space import axis_names
from polargpu.errors import InputError


@dataclass(frozen=True)
class Alignment:
    """Both are indexed by the axes, then the directions. Cluster k holds axis k; others follow."""

    angles: pd.DataFrame
    clusters: pd.Series


def align(normals: pd.DataFrame | Mapping[str, Any]) -> Alignment:
    """Degrees between the lines of the directions (one per row or key) and the axes, and their clusters.

    The UPGMA tree of these angles is cut at the coarsest level that keeps all axes apart.

    Args:
        normals: A vector for each direction, as the rows of a table or by name.

    >>> align({"party": [1.0, 0.1], "scope": [0.2, -1.0]}).clusters.to_dict()
    {'dim1': 1, 'dim2': 2, 'party': 1, 'scope': 2}
    """
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    table = normals if isinstance(normals, pd.DataFrame) else pd.DataFrame(dict(normals)).T
    axes = table.shape[1]
    if set(table.columns) == set(axis_names(axes)):
        table = table[axis_names(axes)]
    lines = np.vstack([np.eye(axes), finite_columns(table, "normals")]) if len(table) else np.eye(axes)
    lengths = np.linalg.norm(lines, axis=1, keepdims=True)
    if not (axes and lengths.all()):
        raise InputError("normals must hold vectors that are not zero.")
    angles = line_angles(lines / lengths)

    clusters = np.arange(len(lines))
    leaves = list(clusters)  # one leaf of each node of the tree
    for left, right, *_ in linkage(squareform(angles), "average") if len(lines) > 1 else []:
        low, high = sorted(clusters[leaves[int(node)]] for node in (left, right))
        if high < axes:
            break
        clusters[clusters == high] = low
        leaves.append(low)
    names = pd.Index([*axis_names(axes), *table.index], name="direction")
    numbers = np.unique(clusters, return_inverse=True)[1] + 1
    return Alignment(pd.DataFrame(angles, names, names.rename(None)), pd.Series(numbers, names, name="cluster"))


def line_angles(units: np.ndarray) -> np.ndarray:
    """Degrees, from 0 to 90, between the lines of every two unit vectors."""
    # Unlike the arc cosine, this is exact near 0.
    apart, together = (np.linalg.norm(units[:, None] + sign * units, axis=2) for sign in (-1, 1))
    return np.degrees(2 * np.arctan2(np.minimum(apart, together), np.maximum(apart, together)))
