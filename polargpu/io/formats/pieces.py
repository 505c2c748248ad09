"""Cuts a text file at line ends, so that every core can parse it. Arrow's streaming CSV reader keeps to one."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import suppress

import pyarrow as pa

from polargpu.io.layout import Layout, Wanted, opened


def line_end(text: bytearray, stop: int | None = None) -> int:
    """The place of the last line break, or -1."""
    end = text.rfind(b"\n", 0, stop)
    return max(end, text.rfind(b"\r", end + 1, stop))


def pieces(
    wanted: Wanted, layout: Layout, size: int, cut: Callable[[bytearray], int] = line_end, ending: bytes = b""
) -> Iterator[bytearray]:
    """The lines of data in UTF-8, about `size` bytes at a time, each time followed by `ending`.

    Each piece starts with a line break, or Arrow would drop a byte-order mark from its first cell.
    """
    with opened(layout.path) as raw:
        stream = pa.transcoding_input_stream(pa.input_stream(raw), wanted.encoding, "utf-8")
        first = stream.read(size).removeprefix(BOM_UTF8)
        heading = re.match(rb"(?:[^\r\n]*+(?:\r\n?+|\n)){%d}" % layout.skipped_lines, first)
        if not heading:
            raise ValueError("the heading is longer than a piece")
        text = bytearray(b"\n" + first[heading.end() :])
        while next_byte := stream.read(1):
            if (end := cut(text)) <= 0:
                raise ValueError("a line is longer than a piece")
            rest = text[end:] + next_byte
            text[end:] = b"\n" + ending
            yield text
            text = bytearray(len(rest) + size - 1)  # filled in place, since this thread feeds all the others
            text[: len(rest)] = rest
            count = stream.readinto(memoryview(text)[len(rest) :])
            del text[len(rest) + count :]
        yield text + b"\n" + ending


def with_fallback(fast: Iterator[pa.Table], slow: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """The rows of `fast` and, after any fault, the rest from `slow`, which can say what is wrong and where."""
    done = 0
    with suppress(Exception):
        for table in fast:
            yield table
            done += len(table)
        return
    for table in slow:
        if done < len(table):
            yield table.slice(done)
        done = max(0, done - len(table))
