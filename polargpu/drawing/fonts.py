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


@cache
def bundled_fonts() -> list[str]:
    """Those that matplotlib brings, the quickest first."""
    with suppress(OSError):
        font_manager.fontManager.addfont(_latin_file())
        return [_LATIN, _BUNDLED]
    return [_BUNDLED]


def fonts_for(text: str) -> tuple[list[str], frozenset[str]]:
    """Fonts of this machine that together have the text's characters, and the characters that none has."""
    lacking = {character for character in set(text) if not character.isascii()}
    installed = sorted({font.name for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name})
    chosen = [_BUNDLED]
    for family in [_BUNDLED, *sorted(installed, key=lambda name: "Sans" not in name)]:
        if not lacking:
            break
        with suppress(RuntimeError, ValueError, OSError):  # such as a font of coloured bitmaps
            file = font_manager.findfont(font_manager.FontProperties(family=[family]), fallback_to_default=False)
            font = font_manager.get_font(file)
            if font.scalable and (found := {character for character in lacking if font.get_char_index(ord(character))}):
                chosen.append(family)
                lacking -= found
    return list(dict.fromkeys(chosen)), frozenset(lacking)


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
