"""What all figures share: the style, and labels that do not overlap."""

import io
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

import numpy as np
from anyascii import anyascii
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, NullFormatter
from matplotlib.transforms import Bbox

WIDTH = 7.2  # inches, a journal's full page
DPI = 300
# Okabe and Ito's palette, which colour-blind readers can tell apart. Parties have their own.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#777777")
SIDES = ("#7B3294", "#1B9E77")  # of an issue; red and blue would suggest left and right
MARKERS = "o^sDvPX*"
GREY = "#8a8a8a"
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "text.parse_math": False,  # names and tags stay text
    "pdf.fonttype": 42,
    "pdf.compression": 1,
}
UNDRAWABLE: ContextVar[frozenset[str]] = ContextVar("undrawable", default=frozenset())  # characters without a font
_MOST_COVERED = 3  # dots under one label
_OFFSETS = [
    (x * far, y * far)
    for far in (3, 7, 15, 25, 38)
    for x, y in ((1, 1), (-1, 1), (1, -1), (-1, -1), (1.3, 0), (-1.3, 0))
]


class Page(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a plain figure only once pyplot is in use."""
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()


def short(text: object, length: int = 26) -> str:
    text = " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())
    if not UNDRAWABLE.get().isdisjoint(text):
        text = anyascii(text)
    return text if len(text) <= length else text[: length - 1] + "…"


def page(height: float, rows: int = 1, columns: int = 1, **options: Any) -> tuple[Figure, list[Any]]:
    figure = Page((WIDTH, height), dpi=DPI, layout="constrained")
    FigureCanvasAgg(figure)
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def grid(count: int, columns: int, height: float) -> tuple[Figure, list[Any]]:
    columns = min(count, columns)
    rows = -(-count // columns)
    figure, panels = page(height * rows + 0.2, rows, columns)
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def log_scale(axes: Any, which: str) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(NullFormatter())


def freeze_layout(figure: Figure) -> None:
    """Labels need a layout that no longer moves, and saving each file then skips it."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)


def label_points(
    axes: Any, points: Iterable[tuple[float, float, object]], *, always: bool = False, size: float = 6.5
) -> None:
    """Labels the points in order. One with no clear place near it goes without, or with `always` covers dots."""
    freeze_layout(axes.figure)
    points = list(points)
    renderer = axes.figure.canvas.get_renderer()
    scale = DPI / 72
    spots = [axes.transData.transform(point[:2]) for point in points]
    taken = [Bbox([spot, spot]).padded((4 if always else 2) * scale) for spot in spots]
    dots = axes.transData.transform(
        np.concatenate(
            [dots.get_offsets() for dots in axes.collections if hasattr(dots, "get_sizes")] or [np.zeros((0, 2))]
        )
    )
    for (x, y, text), spot in zip(points, spots, strict=True):
        extent = np.add(
            Text(text=short(text), fontsize=size, figure=axes.figure).get_window_extent(renderer).size, scale
        )
        places = []
        for dx, dy in _OFFSETS[6:] if always else _OFFSETS[:24]:  # what must be named has a larger mark
            corner = spot + np.array([dx, dy]) * scale - extent * [dx < 0, (dy < 0) + (dy == 0) / 2]
            box = Bbox([corner, corner + extent])
            clashes = box.count_overlaps(taken) + 2 * (
                not (axes.bbox.contains(*box.p0) and axes.bbox.contains(*box.p1))
            )
            places.append((clashes, 0 if always else box.padded(scale).count_contains(dots), dx, dy, box))
        clashes, covered, dx, dy, box = min(places, key=lambda place: place[:2])
        if not always and (clashes or covered > _MOST_COVERED):
            continue
        taken.append(box)
        sides = {"ha": "right" if dx < 0 else "left", "va": "center" if dy == 0 else "top" if dy < 0 else "bottom"}
        backing = {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "pad": 0.6} if always else None
        axes.annotate(
            short(text), (x, y), (dx, dy), textcoords="offset points", fontsize=size, zorder=5, bbox=backing, **sides
        )
        end = axes.transData.inverted().transform(spot + np.array([dx, dy]) * scale)
        axes.add_artist(Line2D([x, end[0]], [y, end[1]], color="0.3", linewidth=0.3, zorder=4))
