"""JSON and JSON Lines, with the shapes that Twitter's and Bluesky's collectors save. Every value is text."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.json as arrow_json

from polargpu.errors import InputError
from polargpu.io.exports.networks import complete_post
from polargpu.io.formats.pieces import pieces, with_fallback
from polargpu.io.layout import Layout, Wanted, find_columns, is_complete, missing_column, opened
from polargpu.runtime.threads import thread_stream

_INSPECTED = 5000  # records whose keys make the header
_PART = 20_000
_PART_BYTES = 1 << 22
_PAGE_KEYS = ("data", "statuses", "users", "profiles", "followers", "follows", "ids", "feed", "posts")
_NOTICE_KEYS = {"meta", "errors", "__twarc", "limit", "delete"}
_SPECIAL_KEYS = {*_NOTICE_KEYS, "includes", "id_str", "text", "full_text"}  # which `_records` acts on
_HEX = "[0-9a-fA-F]"
_ESCAPE = rf'["\\/bfnrt]|u[0-9a-cefA-CEF]{_HEX}{{3}}|u[dD](?:[0-7]|[89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]){_HEX}{{2}}'
_CHARACTER = r'[^"\\\x00-\x1f]'
_BARE = r"0|-?[1-9]\d*|-?(?:0|[1-9]\d*)(?:\.\d+|(?:\.\d+)?[eE][+-]?\d+)|true|false|null"
_SCALAR = rf'"(?:{_CHARACTER}|\\(?:{_ESCAPE}))*"|{_BARE}'  # all of JSON's but -0 and half an emoji
_decode = json.JSONDecoder(parse_int=str, parse_float=str).decode  # so that no id loses a digit


def inspect(wanted: Wanted, path: Path) -> Layout:
    records = list(islice(_records(wanted, _documents(wanted, path)), _INSPECTED))
    header = list(dict.fromkeys(key for record in records for key in _flat(record)))
    if {"did", "handle"} <= set(header) and "description" not in header:  # Bluesky omits an empty one
        header.append("description")
    found = find_columns(wanted, path, header)
    if wanted.per_member and not found:
        header = ["did" if "did" in header else "id"]
        found = {"source": 0}
    if not records:
        header = list(wanted.required.values())
        found = {role: i for i, role in enumerate(wanted.required)}
    if not is_complete(wanted, found):
        raise missing_column(wanted, path, [header])
    return Layout(path, "records", header, found, empty=not records)


def read(wanted: Wanted, layout: Layout) -> Iterator[pa.Table]:
    return with_fallback(_by_pieces(wanted, layout), _tables(wanted, layout, _documents(wanted, layout.path)))


def _by_pieces(wanted: Wanted, layout: Layout) -> Iterator[pa.Table]:
    """Arrow reads flat records on every core. Python reads the other pieces, here, since it holds the GIL."""
    parsed = thread_stream(lambda piece: (piece, _with_arrow(layout, piece)), pieces(wanted, layout, _PART_BYTES))
    for piece, table in parsed:
        if table is None:
            yield from _tables(
                wanted, layout, map(_decode, filter(str.strip, io.StringIO(piece.decode(), newline=None)))
            )
        else:
            yield table


def _with_arrow(layout: Layout, piece: bytearray) -> pa.Table | None:
    """None unless Arrow is sure to agree with Python. Left alone it allows more, such as two records on a line."""
    names = set(layout.names.values())
    flat = _flat_lines(layout.header)
    with suppress(ValueError):
        text = pa.scalar(piece).cast(pa.string())
        first = re.search(rb"\S[^\r\n]*", piece)
        if first and _matches(f"{first[0].decode()}\n", flat):
            columns = _split(text, first[0].decode(), names)
            if not columns and _matches(text, flat):
                columns = _parse(text, json.loads(first[0]), names)
            if columns:
                return pa.table({role: columns[name].cast(pa.large_string()) for role, name in layout.names.items()})
    return None


def _matches(text: str | pa.Scalar, pattern: str) -> bool:
    return pc.match_substring_regex(text, pattern).as_py()


def _flat_lines(header: list[str]) -> str:
    """A pattern for lines that are blank or hold one record, with no nesting and no key that needs Python."""
    pair = rf'[ \t]*"(?:{_any_of(set(header) - _SPECIAL_KEYS)})"[ \t]*:[ \t]*(?:{_SCALAR})[ \t]*'
    return rf"^(?:[ \t]*(?:\{{{pair}(?:,{pair})*\}}[ \t]*)?[\r\n])*$"


def _any_of(keys: set[str]) -> str:
    return "|".join(re.escape(key) for key in keys if re.fullmatch(r"\w[\w .-]*", key))


def _split(text: pa.Scalar, line: str, names: set[str]) -> dict[str, pa.ChunkedArray] | None:
    """Lines that differ from `line` only in their values, and have no escapes, are a table with " between its cells.

    Arrow parses that four times as fast as JSON.
    """
    cells = line.split('"')
    keys = {index: cells[index] for index in range(1, len(cells) - 1, 2) if cells[index + 1].lstrip().startswith(":")}
    if "\\" in line or not names <= set(keys.values()):
        return None
    patterns = [f"{_CHARACTER}*"] * len(cells)
    patterns[::2] = [f"(?:{_BARE})".join(map(re.escape, re.split(r"[\w.+-]+", cell))) for cell in cells[::2]]
    for index, key in keys.items():
        patterns[index] = re.escape(key)
    if not _matches(text, r"^(?:(?:{})?[\r\n])*$".format('"'.join(patterns))):
        return None
    places = {key: index + (2 if cells[index + 1].strip() == ":" else 1) for index, key in keys.items()}
    types = {f"f{places[name]}": pa.string() for name in names}
    table = arrow_csv.read_csv(
        pa.BufferReader(text.as_buffer()),
        arrow_csv.ReadOptions(use_threads=False, block_size=len(text.as_buffer()), autogenerate_column_names=True),
        arrow_csv.ParseOptions(delimiter='"', quote_char=False),
        arrow_csv.ConvertOptions(column_types=types, include_columns=list(types)),
    )
    columns = {name: table[f"f{places[name]}"] for name in names}
    for name in names:
        if places[name] % 2 == 0:  # outside the quotes
            bare = pc.ascii_trim(columns[name], " \t:,}")
            columns[name] = pc.if_else(pc.equal(bare, "null"), None, bare)
    return columns


def _parse(text: pa.Scalar, first: dict[str, Any], names: set[str]) -> dict[str, pa.ChunkedArray]:
    def parse(lines: pa.Buffer, types: dict[str, pa.DataType]) -> dict[str, pa.ChunkedArray]:
        table = arrow_json.read_json(
            pa.BufferReader(lines),
            arrow_json.ReadOptions(use_threads=False, block_size=len(lines)),
            arrow_json.ParseOptions(explicit_schema=pa.schema(types), unexpected_field_behavior="ignore"),
        )
        return {name: table[name] for name in names}

    types = {name: pa.int64() if isinstance(first.get(name), int) else pa.string() for name in names}
    try:
        return parse(text.as_buffer(), types)
    except pa.ArrowInvalid:  # floats, long integers or a mix. Arrow keeps a number's spelling only in quotes
        bare = rf'([{{,]\s*"(?:{_any_of(names)})"\s*:\s*)([-\dtf][^\s,}}]*)'
        return parse(pc.replace_substring_regex(text, bare, r'\1"\2"').as_buffer(), dict.fromkeys(names, pa.string()))


def _tables(wanted: Wanted, layout: Layout, documents: Iterator[Any]) -> Iterator[pa.Table]:
    records = _records(wanted, documents)
    while part := list(islice(records, _PART)):
        columns = {role: [_value(record, name) for record in part] for role, name in layout.names.items()}
        yield pa.table({role: pa.array(values, pa.large_string()) for role, values in columns.items()})


def _documents(wanted: Wanted, path: Path) -> Iterator[Any]:
    """One per line or, if the first line is not whole, the file as one."""
    with opened(path) as stream, io.TextIOWrapper(stream, wanted.encoding) as text:
        lines = chain([text.readline().removeprefix("\ufeff")], text)
        whole_lines = False
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    try:
                        yield _decode(line)
                    except json.JSONDecodeError:
                        if whole_lines:
                            raise
                        yield _decode(line + text.read())
                    whole_lines = True
            except json.JSONDecodeError as error:
                place = number if whole_lines else number + error.lineno - 1
                raise InputError(f"{path}, line {place}: not JSON ({error.msg}). Mend or remove that line.") from None


def _records(wanted: Wanted, documents: Iterator[Any]) -> Iterator[dict[str, Any]]:
    for document in documents:
        for item in document if isinstance(document, list) else [document]:
            records = [item]
            included = {}
            if isinstance(item, dict) and not {"id", "did"} & item.keys():
                page = next((item[key] for key in _PAGE_KEYS if isinstance(item.get(key), list | dict)), None)
                notice = item.keys() <= _NOTICE_KEYS
                records = [] if notice else records if page is None else page if isinstance(page, list) else [page]
                included = {
                    kind: {part.get("id"): part for part in parts} for kind, parts in item.get("includes", {}).items()
                }
            for record in records:
                if wanted.name == "posts" and isinstance(record, dict):
                    complete_post(record)
                yield _completed(record, included) if isinstance(record, dict) else {"id": record}


def _completed(record: dict[str, Any], included: dict[str, Any]) -> dict[str, Any]:
    """Twitter's exact ids, a page's authors, and a tweet's whole text."""
    for part in (record, record.get("user")):
        if isinstance(part, dict) and "id_str" in part:
            part["id"] = part["id_str"]
    if author := included.get("users", {}).get(record.get("author_id")):
        record["author"] = author
    if {"text", "full_text"} & record.keys():
        if original := _linked(record, included.get("tweets", {}), "retweeted"):
            author = original.get("user") or {}
            record["retweeted_user_id"] = original.get("author_id") or author.get("id_str") or author.get("id")
        record["text"] = _whole_text(record, included.get("tweets", {}))
    return record


def _linked(tweet: dict[str, Any], included: dict[str, Any], kind: str) -> dict[str, Any]:
    """The tweet that this one retweeted or quoted, if any."""
    linked = {link.get("type"): included.get(link.get("id"), link) for link in tweet.get("referenced_tweets") or []}
    return tweet.get(f"{kind}_status") or linked.get(kind) or {}


def _whole_text(tweet: dict[str, Any], included: dict[str, Any]) -> Any:
    """A repost becomes "RT @" and the original's text. Quoted text follows " QT @"."""
    original, quoted = (_linked(tweet, included, kind) for kind in ("retweeted", "quoted"))
    if text := original and _whole_text(original, included):
        return f"RT @ {text}"
    text = _value(tweet, "extended_tweet.full_text") or _value(tweet, "note_tweet.text")
    text = text or tweet.get("full_text") or tweet.get("text")
    cited = quoted and _whole_text(quoted, {})
    return f"{text} QT @ {cited}" if cited else text


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in record.items():
        if not isinstance(value, dict):
            yield prefix + key
        elif prefix.count(".") < 2:
            yield from _flat(value, f"{prefix}{key}.")


def _value(record: Any, name: str) -> str | None:
    for key in [name] if name in record else name.split("."):
        record = record.get(key) if isinstance(record, dict) else None
    if record is None or isinstance(record, str):
        # An emoji that a collector cut in half is no character.
        return record if not record or record.isascii() else record.encode("utf-8", "ignore").decode()
    return json.dumps(record)
