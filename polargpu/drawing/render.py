"""Turns a figure's function and data into its files."""

import io
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.backends.backend_pdf import FigureCanvasPdf  # noqa: F401  (loads while a painter waits)
from matplotlib.figure import Figure
from PIL import Image, WebPImagePlugin

from polargpu.drawing.canvas import DPI, STYLE, freeze_layout
from polargpu.drawing.fonts import all_fonts, bundled_fonts

Files = dict[str, bytes]  # by suffix: png and pdf for print, and a smaller webp for the page


def render(draw: Callable[..., Figure], data: dict[str, Any]) -> tuple[Files, bool]:
    """The files, and whether they are the same whatever fonts the machine has."""
    for font in bundled_fonts():
        with suppress(UserWarning):
            return _files(draw, data, [font], on_missing_glyph="error"), True
    return _files(draw, data, all_fonts(), on_missing_glyph="ignore"), False


def _files(
    draw: Callable[..., Figure], data: dict[str, Any], fonts: list[str], on_missing_glyph: Literal["error", "ignore"]
) -> Files:
    files = {suffix: io.BytesIO() for suffix in ("png", "pdf", "webp")}
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(STYLE | {"font.family": fonts})
        warnings.filterwarnings(on_missing_glyph, "Glyph .* missing|Matplotlib currently does not support")
        figure = draw(**data)
        freeze_layout(figure)
        canvas: Any = figure.canvas
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        figure.savefig(files["pdf"], format="pdf", metadata={"CreationDate": None})
    image.save(files["png"], "png", dpi=(DPI, DPI), compress_level=2)
    # Given only the format's name, Pillow would load every other format to find it.
    image.reduce(2).save(files["webp"], WebPImagePlugin.WebPImageFile.format, quality=88, method=0)
    return {suffix: file.getvalue() for suffix, file in files.items()}
