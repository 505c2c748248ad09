"""The data for the figures of hashtag scores, and for the page's search."""

import pandas as pd

from polargpu.results.store import Results
from polargpu.sections.base import Exhibit, Widget
from polargpu.sections.colours import styles_of
from polargpu.sections.hashtags.evidence import PostFacts
from polargpu.sections.hashtags.scores import HashtagSettings
from polargpu.sections.scene import Scene
from polargpu.sections.validation.evidence import headline_checks
from polargpu.study.settings import MembersTable

_SEARCHABLE_TAGS = 20_000
_TAGS_OVER_TIME = 300
_TIME_POINTS = 400


def _named_authors(results: Results) -> pd.DataFrame:
    """Those without a party may be private people."""
    authors = results.authors
    authors = authors[(authors["party"] != "") & authors["score"].notna()]
    return authors.assign(name=names_of(authors))


def names_of(authors: pd.DataFrame) -> pd.Series:
    return authors["name"].where(authors["name"] != "", authors["id"])


def _side_colours(results: Results) -> list[str]:
    """For negative and positive scores. With more than two parties a score belongs to none."""
    facts = PostFacts.of(results)
    styles = styles_of(results)
    return [styles[party]["color"] if facts.signed and party in styles else "#333333" for party in facts.parties][:2]


def agrees_with_benchmark(results: Results, *scores: str) -> bool:
    if "validation" not in results.tables:
        return False
    checks = headline_checks(results)
    against_benchmark = checks["against"] == MembersTable.of(results).benchmark
    return bool((checks["clear"] & checks["score"].isin(scores) & against_benchmark).any())


def classifiers(scene: Scene) -> Exhibit | None:
    if "classifiers" not in scene.results.tables:
        return None
    caption = (
        "Accuracy in predicting party, with standard errors over ten folds, for three ways of choosing tags. "
        "The grey line is that of always guessing the largest party."
    )
    data = {"table": scene.results.classifiers, "guess": PostFacts.of(scene.results).guess}
    return Exhibit("Predicting party from tags", caption, data)


def tag_scores(scene: Scene) -> Exhibit:
    facts = PostFacts.of(scene.results)
    tags = scene.results.hashtags
    points = tags.drop_duplicates(["score", "users"])[["score", "users", "tag", "partisan"]]
    caption = "Tags in colour are clearly tied to a party, and grey ones are not. "
    if facts.signed:
        caption += "Those of {} lie to the left and those of {} to the right.".format(*facts.parties)
    else:
        caption += "With more than two parties the score has no sign."
    data = {
        "tags": points.assign(tag=HashtagSettings.of(scene.results).mark + points["tag"]),
        "sides": _side_colours(scene.results),
    }
    return Exhibit("Tag scores", caption, data)


def over_time(scene: Scene) -> Exhibit | None:
    facts = PostFacts.of(scene.results)
    if not (facts.parties_differ and (window := _chosen_window(scene.results))):
        return None
    tags = scene.results.hashtags.query("partisan")
    gaps = scene.results.gaps_over_time
    leaders = pd.concat([tags.query("score < 0").head(3), tags.query("score > 0").tail(3)[::-1]])["tag"]
    series = _tag_series(scene.results, leaders)
    if len(series) < 2 or not series.shape[1]:
        return None
    gaps = gaps[gaps["window"] == window].pivot(index="end", columns="chamber", values="standardized_gap")
    series, gaps = (table.set_axis(pd.to_datetime(table.index)) for table in (series, gaps))
    caption = "The most partisan tags, fitted afresh in each window."
    if facts.signed:
        caption += " Below, the gap in members' held-out leans, which chance would put near 0."
    data = {"series": series.add_prefix(HashtagSettings.of(scene.results).mark), "gaps": gaps, "window": window}
    data["sides"] = _side_colours(scene.results)
    return Exhibit("Scores over time", caption, data)


def author_scores(scene: Scene) -> Exhibit | None:
    facts = PostFacts.of(scene.results)
    party = facts.positive
    authors = _named_authors(scene.results)
    authors = authors.assign(lean=authors["lean" if facts.signed else f"lean_{party}"])
    if not facts.parties_differ or (authors := authors.dropna(subset="lean")).empty:
        return None
    caption = f"How far each member's tags lean towards {party}, with that member left out of the fit."
    return Exhibit(
        "Members' scores", caption, {"authors": authors[["name", "party", "lean", "tags"]], "parties": scene.parties}
    )


def against_benchmark(scene: Scene) -> Exhibit | None:
    benchmark = MembersTable.of(scene.results).benchmark
    if not agrees_with_benchmark(scene.results, "score", "lean"):
        return None
    caption = (
        "Above, the sum of each member's tag scores. Below, the lean of each member's tags with that member left out."
    )
    authors = _named_authors(scene.results).dropna(subset="benchmark")
    data = {
        "authors": authors[["name", "party", "chamber", "score", "lean", "benchmark"]],
        "scores": {"score": "Sum of tag scores", "lean": "Held-out lean"},
        "benchmark": benchmark,
        "parties": scene.parties,
    }
    return Exhibit("Against the benchmark", caption, data)


def _chosen_window(results: Results) -> str | None:
    windows = results.hashtags_over_time["window"].unique() if "hashtags_over_time" in results.tables else []
    return "7d" if "7d" in windows else next(iter(windows), None)


def _tag_series(results: Results, tags: pd.Series) -> pd.DataFrame:
    """By the end of each window, the scores of those tags that every window lists. So a gap means no use."""
    scores = results.hashtags.set_index("tag")["score"]
    top = HashtagSettings.of(results).top
    followed = [side[(side > 0) & (side.rank(method="max", ascending=False) <= top)] for side in (scores, -scores)]
    tags = tags[tags.isin(pd.concat(followed).index)]
    rows = results.hashtags_over_time[results.hashtags_over_time["window"] == _chosen_window(results)]
    series = rows[rows["tag"].isin(tags)].pivot(index="end", columns="tag", values="score")
    return series.reindex(index=sorted(rows["end"].unique()), columns=tags[tags.isin(series.columns)])


def tag_search(results: Results) -> Widget:
    tags = results.hashtags.sort_values("score", key=abs, ascending=False, kind="stable").head(_SEARCHABLE_TAGS)
    window = _chosen_window(results)
    series = _tag_series(results, tags["tag"]).iloc[:, :_TAGS_OVER_TIME] if window else pd.DataFrame()
    series = series[:: 1 + len(series) // _TIME_POINTS]
    shown = tags.assign(score=tags["score"].map("{:.1f}".format))
    data = {
        "total": len(results.hashtags),
        "rows": shown[["tag", "score", "users", "uses", "partisan"]].to_numpy().tolist(),
        "window": window,
        "colours": _side_colours(results),
        "ends": list(series.index),
        "series": [
            [tag, [None if pd.isna(score) else round(score, 1) for score in scores]] for tag, scores in series.items()
        ],
    }
    return Widget("tags", data)
