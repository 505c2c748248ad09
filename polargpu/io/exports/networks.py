"""Posts as Bluesky and Mastodon nest them, rewritten in place in the convention of exports/posts.py."""

from typing import Any

from polargpu.io.exports.posts import stated


def complete_post(item: dict[str, Any]) -> None:
    if isinstance(original := item.get("reblog"), dict):
        item["content"] = f"RT @ {original.get('content', '')}"
    post = item.get("post") if isinstance(item.get("post"), dict) else item
    assert post is not None
    if not (isinstance(record := post.get("record"), dict) and isinstance(record.get("text"), str)):
        return
    record["text"] = _text(record)
    if quoted := quoted_post(post).get("value"):
        record["text"] += f" QT @ {_text(quoted)}"
    reason = item.get("reason") or {}
    if "by" in reason:  # the post names the original author, and its own time
        post["author"] = reason["by"]
        record["text"] = f"RT @ {record['text']}"
        record["createdAt"] = reason.get("indexedAt", record.get("createdAt"))


def quoted_post(post: dict[str, Any]) -> dict[str, Any]:
    """A quote with pictures nests it once more."""
    quoted = (post.get("embed") or {}).get("record") or {}
    return quoted.get("record", quoted)


def _text(record: dict[str, Any]) -> str:
    text = record.get("text", "")
    if not record.keys() & {"facets", "tags"}:  # nothing is stated, as when a program posted it
        return text
    features = [feature for facet in record.get("facets") or [] for feature in facet.get("features", [])]
    return stated(text, [*(feature.get("tag", "") for feature in features), *(record.get("tags") or [])])
