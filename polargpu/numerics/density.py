"""Gaussian kernel sums at the sample's own points, in time linear in their number."""

import numpy as np

from polargpu.backend import Array, Backend

# Binning and reading back err by at most 1 / (6 NODES^2) = 4e-5, for a tie halfway between two nodes.
NODES = 64  # per bandwidth
REACH = 6 * NODES  # the window is cut where it has fallen to 1.5e-8
_GAP = REACH + 3  # points this far apart do not meet


def kernel_sums(ascending: Array, bandwidths: Array, backend: Backend) -> Array:
    """sum_j exp(-((x_i - x_j) / h)^2 / 2) for every x_i, within each sorted row of a d x n array."""
    xp = backend.xp
    # Closing the gaps that no window spans keeps the grid small however far the outliers lie.
    steps = xp.empty(ascending.shape)
    xp.subtract(ascending[:, 1:], ascending[:, :-1], out=steps[:, 1:])
    steps[:, 0] = 0
    steps *= (NODES / bandwidths)[:, None]
    xp.minimum(steps, _GAP, out=steps)
    # Each row starts on a whole node, so its result does not depend on the other rows.
    places = xp.cumsum(steps, axis=1)
    spans = xp.floor(places[:, -1]) + (_GAP + 1)
    ends = xp.cumsum(spans)
    places += (ends - spans)[:, None]

    # Binning and reading back widen the window by a third of a node's square, on average.
    variance = NODES**2 - 1 / 3
    taps = np.exp(-(np.arange(REACH + 1) ** 2) / (2 * variance)) * NODES / np.sqrt(variance)
    on_grid = _on_cuda if backend.cuda else _on_cpu
    return on_grid(places.ravel(), int(ends[-1]), taps, backend).reshape(ascending.shape)


def _on_cuda(places: Array, nodes: int, taps: np.ndarray, backend: Backend) -> Array:
    xp, count = backend.xp, len(places)
    masses, heights, sums = xp.zeros(nodes, dtype=np.uint64), xp.empty(nodes), xp.empty(count)
    backend.launch("deposit", count, places, count, masses)
    backend.launch("smooth", nodes, masses, nodes, xp.asarray(taps), REACH, heights)
    backend.launch("interpolate", count, places, count, heights, sums)
    return sums


def _on_cpu(places: np.ndarray, nodes: int, taps: np.ndarray, backend: Backend) -> np.ndarray:
    from scipy import fft

    node = places.astype(np.intp)
    fraction = np.subtract(places, node, out=places)
    firsts = np.concatenate([[0], np.flatnonzero(node[1:] != node[:-1]) + 1])
    occupied, points = node[firsts], np.diff(firsts, append=len(node))
    upper = np.add.reduceat(fraction, firsts)

    # The empty nodes after the last point keep the circular convolution from wrapping round.
    size = fft.next_fast_len(nodes + REACH, real=True)
    masses, window = np.zeros(size), np.zeros(size)
    masses[occupied] = points - upper
    masses[occupied + 1] += upper
    window[: REACH + 1], window[-REACH:] = taps, taps[:0:-1]
    heights = fft.irfft(fft.rfft(masses) * fft.rfft(window), size)

    fraction *= np.repeat(heights[occupied + 1] - heights[occupied], points)
    fraction += np.repeat(heights[occupied], points)
    return fraction
