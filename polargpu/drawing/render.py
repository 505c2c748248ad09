"""Turns a figure's function and data into its files."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.backends.backend_pdf import FigureCanvasPdf  # noqa: F401  (loads while a painter waits)
from matplotlib.figure import Figure
from PIL import Image, WebPImagePlugin

from polargpu.drawing.canvas import DPI, STYLE, UNDRAWABLE, freeze_layout
from polargpu.drawing.contents import as_table, plain
from polargpu.drawing.fonts import bundled_fonts, fonts_for
from polargpu.results.tables import as_cell_text, write_csv

Files = dict[str, bytes]  # by suffix: png and pdf for print, a smaller webp for the page, and the data as csv


def render(draw: Callable[..., Figure], data: dict[str, Any]) -> tuple[Files, bool]:
    """The files, and whether they are the same whatever fonts the machine has."""
    table = io.BytesIO()
    write_csv(as_table(data).rename(columns=as_cell_text), table)
    for font in bundled_fonts():
        with suppress(UserWarning), _styled([font], on_missing_glyph="error"):
            return _images(draw(**data)) | {"csv": table.getvalue()}, True
    with in_any_script(data):
        return _images(draw(**data)) | {"csv": table.getvalue()}, False


@contextmanager
def in_any_script(data: dict[str, Any]) -> Iterator[None]:
    """The style, with the machine's fonts for the texts in `data`. A text that none of them has is romanized."""
    fonts, lacking = fonts_for(str(plain(data)))
    token = UNDRAWABLE.set(lacking)
    try:
        with _styled(fonts, on_missing_glyph="ignore"):
            yield
    finally:
        UNDRAWABLE.reset(token)


@contextmanager
def _styled(fonts: list[str], on_missing_glyph: Literal["error", "ignore"]) -> Iterator[None]:
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(STYLE | {"font.family": fonts})
        warnings.filterwarnings(on_missing_glyph, "Glyph .* missing|Matplotlib currently does not support")
        yield


def _images(figure: Figure) -> Files:
    files = {suffix: io.BytesIO() for suffix in ("png", "pdf", "webp")}
    freeze_layout(figure)
    canvas: Any = figure.canvas
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    figure.savefig(files["pdf"], format="pdf", metadata={"CreationDate": None})
    image.save(files["png"], "png", dpi=(DPI, DPI), compress_level=2)
    # Given only the format's name, Pillow would load every other format to find it.
    image.reduce(2).save(files["webp"], WebPImagePlugin.WebPImageFile.format, quality=88, method=0)
    return {suffix: file.getvalue() for suffix, file in files.items()}
