"""Gaussian kernel density at a sample's own points, in time linear in their number."""

import numpy as np

from polargpu.core.ragged import tally
from polargpu.runtime.device import Array, Backend

# Binning and reading back err by at most 1 / (6 NODES^2) = 4e-5, for a tie halfway between two nodes.
NODES = 64  # per bandwidth
REACH = 6 * NODES  # the window is cut where it has fallen to 1.5e-8
CHUNK = 1 << 16  # values that stay in a core's cache
_GAP = REACH + 3  # points this far apart do not meet
_WINDOW_CELLS = 1 << 19


def merge_close(
    values: Array, centres: Array, factors: Array, cell_sizes: Array, backend: Backend
) -> tuple[Array, Array]:
    """Each row of (values - centre) x factor as ascending points with weights: a cell's values become their mean.

    This spares sorting them. Only a window of cells is kept, and values beyond it stay single points.
    Rows are padded to one length with points of no weight.
    """
    xp = backend.xp
    rows, n = values.shape
    shift = 64 - n.bit_length()
    bits = min(shift - n.bit_length(), 30)
    # For a small sample, sorting costs less than the window would.
    width = _WINDOW_CELLS if n >= _WINDOW_CELLS // 8 and bits >= 10 else 0
    width *= max(1, round((n / 2e6) ** 0.5))  # cells narrow as the bandwidth does
    cells = xp.zeros((rows, width), dtype=np.uint64)
    outside = xp.full((rows, n), not width, dtype=bool)
    scales = centres, factors, 2.0**bits / cell_sizes
    if width and backend.cuda:
        backend.launch("merge", rows * n, values, rows, n, *scales, width, bits, shift, cells, outside)
    elif width:
        for row in range(rows):
            _merge_on_cpu(values[row], [scale[row] for scale in scales], cells[row], outside[row], bits, shift)

    merged = []
    for row in range(rows):
        occupied = xp.flatnonzero(cells[row] != 0)
        packed = cells[row][occupied]
        counts = (packed >> shift).astype(np.float64)
        means = (occupied - width // 2 + (packed & (1 << shift) - 1) / (counts * 2.0**bits)) * cell_sizes[row]
        singles = xp.sort((values[row][xp.flatnonzero(outside[row])] - centres[row]) * factors[row])
        below = int((singles < 0).sum())
        ones = xp.ones(len(singles))
        merged.append(([singles[:below], means, singles[below:]], [ones[:below], counts, ones[below:]]))
    longest = max(sum(map(len, parts)) for parts, _ in merged)
    points, weights = xp.empty((rows, longest)), xp.zeros((rows, longest))
    for row, (places, counts) in enumerate(merged):
        length = sum(map(len, places))
        points[row, :length], weights[row, :length] = xp.concatenate(places), xp.concatenate(counts)
        points[row, length:] = points[row, length - 1]
    return points, weights


def _merge_on_cpu(
    values: np.ndarray, scales: list[float], cells: np.ndarray, outside: np.ndarray, bits: int, shift: int
) -> None:
    centre, factor, fineness = scales
    half = len(cells) // 2 << bits
    size = min(len(values), 2 * len(cells))
    places = np.empty(size, dtype=np.int32)
    addends = np.empty(size, dtype=np.int64)
    room = np.empty(CHUNK)
    for start in range(0, len(values), size):
        batch = values[start : start + size]
        for first in range(0, len(batch), CHUNK):
            part = slice(first, min(first + CHUNK, len(batch)))
            fine = np.subtract(batch[part], centre, out=room[: part.stop - first])
            fine *= factor
            fine *= fineness
            beyond = np.zeros(0, dtype=int)
            if not -half < fine.min() <= fine.max() < half:
                beyond = np.flatnonzero(~(np.abs(fine) < half))
                outside[start + first + beyond] = True
                fine[beyond] = 0
            addend = addends[part]
            addend[:] = fine
            addend += half
            np.right_shift(addend, bits, out=places[part], casting="unsafe")
            addend &= (1 << bits) - 1
            addend += 1 << shift
            addend[beyond] = 0
        cells += tally(places[: len(batch)], addends[: len(batch)].view(np.uint64), len(cells))


def kernel_sums(ascending: Array, weights: Array, bandwidths: Array, backend: Backend) -> Array:
    """sum_j w_j exp(-((x_i - x_j) / h)^2 / 2) for every x_i, within each sorted row. Weights are whole."""
    xp = backend.xp
    # Closing the gaps that no window spans keeps the grid small however far the outliers lie.
    steps = xp.empty(ascending.shape)
    xp.subtract(ascending[:, 1:], ascending[:, :-1], out=steps[:, 1:])
    steps[:, 0] = 0
    steps *= (NODES / bandwidths)[:, None]
    xp.minimum(steps, _GAP, out=steps)
    # The rows lie end to end on one grid. Each starts on a whole node, and so does not feel the others.
    places = xp.cumsum(steps, axis=1)
    spans = xp.floor(places[:, -1]) + (_GAP + 1)
    ends = xp.cumsum(spans)
    places += (ends - spans)[:, None]

    # Binning and reading back widen the window by a third of a node's square, on average.
    variance = NODES**2 - 1 / 3
    taps = np.exp(-(np.arange(REACH + 1) ** 2) / (2 * variance)) * NODES / np.sqrt(variance)
    on_grid = _on_cuda if backend.cuda else _on_cpu
    return on_grid(places.ravel(), weights.ravel(), int(ends[-1]), taps, backend).reshape(ascending.shape)


def _on_cuda(places: Array, weights: Array, nodes: int, taps: np.ndarray, backend: Backend) -> Array:
    xp = backend.xp
    count = len(places)
    masses = xp.zeros(nodes, dtype=np.uint64)
    heights = xp.empty(nodes)
    sums = xp.empty(count)
    backend.launch("deposit", count, places, weights, count, masses)
    backend.launch("smooth", nodes, masses, nodes, xp.asarray(taps), REACH, heights)
    backend.launch("interpolate", count, places, count, heights, sums)
    return sums


def _on_cpu(places: np.ndarray, weights: np.ndarray, nodes: int, taps: np.ndarray, backend: Backend) -> np.ndarray:
    node: np.ndarray = places.astype(np.int32 if nodes < 1 << 30 else np.intp)
    fraction = np.subtract(places, node, out=places)
    upper = weights * fraction
    # Many short transforms stay in cache. Each has room at both ends for what spills over.
    size = 1 << 13
    stride = size - 2 * REACH
    masses = tally(node, weights - upper, -(-nodes // stride) * stride)
    masses[1:] += tally(node, upper, len(masses) - 1)
    window = np.fft.rfft(np.concatenate([taps[:0:-1], taps]), size)
    pieces = np.fft.irfft(np.fft.rfft(masses.reshape(-1, stride), size) * window, size)
    pieces[1:, : 2 * REACH] += pieces[:-1, stride:]
    heights = pieces[:, :stride].ravel()[REACH:]
    fraction *= np.diff(heights).take(node)
    fraction += heights.take(node)
    return fraction
