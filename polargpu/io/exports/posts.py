"""A table of posts in one convention: a repost starts "RT @", and quoted text follows " QT @"."""

import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from polargpu.io.layout import FACT
from polargpu.io.tables import Rows
from polargpu.text.features import STATED_END, STATED_START

_REPOST_IDS = ("referenced_tweets.retweeted.id", "retweeted_id", "repost_by_user_did")  # twarc-csv, and minet's two
FACT_COLUMNS = (*_REPOST_IDS, "sourcetweet_type", "sourcetweet_text", "is_retweet", "quoted_text", "hashtags")
_TWARC_HEADINGS = ("author_id", "public_metrics.followers_count")
_MINET_QUOTE = r"(?s)^(.*?)« @?[\w.-]+: (.*) — https?://\S+ »(.*)$"
_CUT_TAG = r"(?s)^(RT @.*)[#＃]\S*…$"


def stated(text: str, tags: Iterable[str]) -> str:
    """The text with just these tags, marked so that they are read whole, hyphens and all."""
    for tag in sorted(filter(None, tags), key=len, reverse=True):
        marked = STATED_START + "_".join(tag.split()) + STATED_END
        found = re.search(f"[#＃]{re.escape(tag)}", text, re.IGNORECASE)
        text = f"{text[: found.start()]}{marked}{text[found.end() :]}" if found else f"{text} {marked}"
    return re.sub("[#＃]", " ", text).replace(STATED_START, f" #{STATED_START}")


def as_written(rows: Rows, role: str) -> Any:
    """A column of text without Mastodon's HTML, and with the line breaks that twarc-csv spells out."""
    texts = rows.text(role)
    layout = rows.spans[0][0] if rows.spans else None
    if layout and layout.kind == "delimited" and any(map(layout.has_heading, _TWARC_HEADINGS)):
        texts = pc.replace_substring(texts, r"\n", "\n")
    is_html = pc.or_(pc.starts_with(texts, "<p>"), pc.starts_with(texts, "RT @ <p>"))
    if pc.any(is_html).as_py():
        lines = pc.replace_substring_regex(texts, r"</p>|<br ?/?>", "\n")
        texts = pc.if_else(is_html, pc.replace_substring_regex(lines, "</?[a-zA-Z][^>]*>", ""), texts)
    return texts


def whole_texts(rows: Rows) -> tuple[pa.Array, int]:
    """Also counts the reposts that ended in half a tag, which is dropped. May correct the column of authors."""
    texts = as_written(rows, "text").combine_chunks()
    present = [name for name in FACT_COLUMNS if FACT + name in rows.columns]
    facts = {name: pc.utf8_trim_whitespace(rows.text(FACT + name)).combine_chunks() for name in present}

    def joined(*parts: Any) -> pa.Array:
        pieces = [pa.scalar(part, texts.type) if isinstance(part, str) else part for part in (*parts, "")]
        return pc.binary_join_element_wise(*pieces)

    reposts = [pc.not_equal(facts[name], "") for name in _REPOST_IDS if name in facts]
    quoted = facts.get("quoted_text")
    if "is_retweet" in facts:  # rtweet
        reposts.append(pc.is_in(pc.utf8_lower(facts["is_retweet"]), pa.array(["true", "1"], texts.type)))
    if {"sourcetweet_type", "sourcetweet_text"} <= facts.keys():  # academictwitteR
        reposts.append(pc.equal(facts["sourcetweet_type"], "retweeted"))
        original = facts["sourcetweet_text"]
        texts = pc.if_else(pc.and_(reposts[-1], pc.not_equal(original, "")), original, texts)
        quoted = pc.if_else(pc.equal(facts["sourcetweet_type"], "quoted"), original, "")
    if "repost_by_user_did" in facts:  # minet gives Bluesky's reposts to the original author, and lists the tags
        by = facts["repost_by_user_did"]
        rows.columns["author"] = pa.chunked_array(
            [pc.if_else(pc.equal(by, ""), rows.text("author").combine_chunks(), by)]
        )
        if "hashtags" in facts:
            pairs = zip(texts.to_pylist(), facts["hashtags"].to_pylist(), strict=True)
            texts = pa.array([stated(text, tags.split("|")) for text, tags in pairs], texts.type)
    if facts.keys() & {"retweeted_id", "repost_by_user_did"}:
        texts = pc.replace_substring_regex(texts, _MINET_QUOTE, r"\1 \3 QT @ \2")
    elif quoted is not None:
        texts = pc.if_else(pc.equal(quoted, ""), texts, joined(texts, " QT @ ", quoted))
    for is_repost in reposts:
        texts = pc.if_else(pc.and_not(is_repost, pc.starts_with(texts, "RT @")), joined("RT @ ", texts), texts)

    if not pc.any(pc.ends_with(texts, "…")).as_py():
        return texts, 0
    cut = pc.sum(pc.match_substring_regex(texts, _CUT_TAG)).as_py()
    return pc.replace_substring_regex(texts, _CUT_TAG, r"\1"), cut
