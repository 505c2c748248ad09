"""Turning one set of points onto another."""

import numpy as np


def procrustes(
    points: np.ndarray, target: np.ndarray, weights: np.ndarray, *, scaled: bool = False
) -> tuple[np.ndarray, float, np.ndarray]:
    """R, s and c that bring s points R + c nearest to the target. R may reflect; s is 1 unless `scaled`."""
    centre, target_centre = (np.average(x, axis=0, weights=weights) for x in (points, target))
    weighted = (points - centre) * weights[:, None]
    left, stretches, right = np.linalg.svd(weighted.T @ (target - target_centre))
    rotation = left @ right
    scale = float(stretches.sum() / np.vdot(weighted, points - centre)) if scaled else 1.0
    return rotation, scale, target_centre - scale * centre @ rotation
