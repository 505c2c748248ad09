"""The fonts of the figures, from the one that is quickest to use to those that cover most scripts."""

import hashlib
import io
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import matplotlib as mpl
from fontTools import subset
from matplotlib import font_manager

from polargpu.results.cache import drafted

_BUNDLED = "DejaVu Sans"
_LATIN = "DejaVu Sans Latin"
_LATIN_CHARACTERS = [*range(0x20, 0x7F), *range(0xA0, 0x180), *map(ord, "–—‘’“”…−")]
_FAMILY_NAME_IDS = (1, 16)
_OTHER_SCRIPTS = ("Noto Sans", "Arial Unicode", "Microsoft YaHei", "Nirmala UI", "Leelawadee UI", "WenQuanYi")


@cache
def bundled_fonts() -> list[str]:
    """Those that matplotlib brings, the quickest first."""
    with suppress(OSError):
        font_manager.fontManager.addfont(_latin_file())
        return [_LATIN, _BUNDLED]
    return [_BUNDLED]


@cache
def all_fonts() -> list[str]:
    """With the machine's own for other scripts. Searching them is slow."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return [_BUNDLED, *sorted(name for name in installed if name.startswith(_OTHER_SCRIPTS))]


def _latin_file() -> Path:
    """Each PDF embeds its own part of the font, and cutting that from the whole takes as long as drawing."""
    # For these letters the old kerning table says what GPOS does, and is far quicker to read.
    options = subset.Options(layout_features=["liga"], legacy_kern=True, notdef_outline=True, name_IDs=["*"])
    options.drop_tables += ["GPOS", "MATH", "FFTM"]
    subsetter = subset.Subsetter(options)
    subsetter.populate(unicodes=_LATIN_CHARACTERS)
    buffer = io.BytesIO()
    with subset.load_font(Path(mpl.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), options) as font:
        subsetter.subset(font)
        for name in font["name"].names:
            if name.nameID in _FAMILY_NAME_IDS:
                name.string = _LATIN
        font.save(buffer)
    content = buffer.getvalue()
    # Named for its content, so that no other process or version changes it under this one.
    path = Path(mpl.get_cachedir(), f"polargpu-{hashlib.sha256(content).hexdigest()[:16]}.ttf")
    if not (path.exists() and path.read_bytes() == content):
        with drafted(path, path.with_suffix(f".{os.getpid()}")) as draft:
            draft.write_bytes(content)
    return path
