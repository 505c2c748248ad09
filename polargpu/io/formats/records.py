"""JSON and JSON Lines, with the shapes that Twitter's and Bluesky's collectors save. Every value is text."""

import io
import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from polargpu.errors import InputError
from polargpu.io.layout import Layout, Wanted, find_columns, is_complete, missing_column, opened

_INSPECTED = 5000  # records whose keys make the header
_PART = 20_000
_PAGE_KEYS = ("data", "statuses", "users", "profiles", "followers", "follows", "ids")
_decode = json.JSONDecoder(parse_int=str, parse_float=str).decode  # so that no id loses a digit


def inspect(wanted: Wanted, path: Path) -> Layout:
    records = list(islice(_records(wanted, path), _INSPECTED))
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
    records = _records(wanted, layout.path)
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


def _records(wanted: Wanted, path: Path) -> Iterator[dict[str, Any]]:
    for document in _documents(wanted, path):
        for item in document if isinstance(document, list) else [document]:
            records = [item]
            included = {}
            if isinstance(item, dict) and not {"id", "did"} & item.keys():
                page = next((item[key] for key in _PAGE_KEYS if isinstance(item.get(key), list | dict)), None)
                notice = item.keys() <= {"meta", "errors", "__twarc", "limit", "delete"}
                records = [] if notice else records if page is None else page if isinstance(page, list) else [page]
                included = {
                    kind: {part.get("id"): part for part in parts} for kind, parts in item.get("includes", {}).items()
                }
            for record in records:
                yield _completed(record, included) if isinstance(record, dict) else {"id": record}


def _completed(record: dict[str, Any], included: dict[str, Any]) -> dict[str, Any]:
    """Twitter's exact ids, a page's authors, and a tweet's whole text."""
    for part in (record, record.get("user")):
        if isinstance(part, dict) and "id_str" in part:
            part["id"] = part["id_str"]
    if author := included.get("users", {}).get(record.get("author_id")):
        record["author"] = author
    if {"text", "full_text"} & record.keys():
        record["text"] = _whole_text(record, included.get("tweets", {}))
    return record


def _whole_text(tweet: dict[str, Any], included: dict[str, Any]) -> Any:
    """A repost becomes "RT @" and the original's text. Quoted text follows " QT @"."""
    linked = {link.get("type"): included.get(link.get("id"), link) for link in tweet.get("referenced_tweets") or []}
    original, quoted = (tweet.get(f"{kind}_status") or linked.get(kind) or {} for kind in ("retweeted", "quoted"))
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
