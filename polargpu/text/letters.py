"""One spelling for letters that a reader takes as the same."""

import html
import re
import unicodedata
from contextlib import suppress
from functools import cache
from string import ascii_uppercase

_ENTITY = re.compile(r"&#?\w+;")
_STYLES = (
    "LATIN LETTER SMALL CAPITAL",
    "NEGATIVE SQUARED LATIN CAPITAL LETTER",
    "NEGATIVE CIRCLED LATIN CAPITAL LETTER",
)


@cache
def _beyond_nfkc() -> dict[int, str]:
    """Styled letters that Unicode's own normal form leaves, and signs that it would glue to a word as letters."""
    table = dict.fromkeys(map(ord, "™℠"), " ") | {ord("\N{SOFT HYPHEN}"): ""}
    for letter in ascii_uppercase:
        for style in _STYLES:
            with suppress(KeyError):  # there is no small capital X
                table[ord(unicodedata.lookup(f"{style} {letter}"))] = letter
    return table


def unescaped(text: str) -> str:
    """Only whole entities: html.unescape alone would also read the &not of "this&nothing"."""
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def plain_letters(text: str) -> str:
    """Without HTML entities, and with styled and full-width letters as ordinary ones."""
    return unicodedata.normalize("NFKC", unescaped(text).translate(_beyond_nfkc()))


def lowered(text: str) -> str:
    """Python lowers the Turkish İ to an i with a second dot."""
    return unicodedata.normalize("NFC", plain_letters(text).lower().replace("i\N{COMBINING DOT ABOVE}", "i"))


def caseless(word: str) -> str:
    """A key for lowered words that capitals cannot tell apart, as Straße and STRASSE, or kadın and KADIN."""
    return unicodedata.normalize("NFC", word.casefold()).replace("\N{LATIN SMALL LETTER DOTLESS I}", "i")
