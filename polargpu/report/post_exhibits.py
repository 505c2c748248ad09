"""The data for each figure of post_figures, and for the page's search."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from polargpu.findings import evidence
from polargpu.report.exhibits import Exhibit
from polargpu.store import Results

_SEARCHABLE_TAGS = 20_000
_TAGS_OVER_TIME = 300
_TIME_POINTS = 400


@dataclass(frozen=True)
class PostExhibits:
    results: Results

    def makers(self) -> list[Callable[[], Exhibit | None]]:
        makers = [self.classifiers, self.tag_scores]
        if evidence.parties_talk_differently(self.results):
            makers += [self.over_time, self.author_scores, self.against_benchmark]
        return makers

    @cached_property
    def _fitted_parties(self) -> list[str]:
        return list(self.results.record["posts"]["parties"])

    @cached_property
    def _signed(self) -> bool:
        return len(self._fitted_parties) == 2

    @cached_property
    def _mark(self) -> str:
        return "#" if self.results.record["settings"]["hashtags"]["features"] == "hashtags" else ""

    @cached_property
    def _authors(self) -> pd.DataFrame:
        """Those without a party may be private people."""
        authors = self.results.authors
        authors = authors[(authors["party"] != "") & authors["score"].notna()]
        return authors.assign(name=authors["name"].where(authors["name"] != "", authors["id"]))

    @cached_property
    def _parties(self) -> list[str]:
        return list(dict.fromkeys([*self._fitted_parties, *sorted(set(self._authors["party"]))]))

    def classifiers(self) -> Exhibit | None:
        if "classifiers" not in self.results.tables:
            return None
        caption = (
            "Accuracy in predicting party, with standard errors over ten folds, for three ways of choosing tags. "
            "The grey line is that of always guessing the largest party."
        )
        sizes = self.results.record["posts"]["parties"].values()
        data = {"table": self.results.classifiers, "guess": max(sizes) / sum(sizes)}
        return Exhibit("Hashtags", "Predicting party from tags", caption, data)

    def tag_scores(self) -> Exhibit:
        tags = self.results.hashtags
        points = tags.drop_duplicates(["score", "users"])[["score", "users", "tag", "partisan"]]
        caption = "Tags in colour are clearly tied to a party, and grey ones are not. "
        if self._signed:
            caption += "Those of {} lie to the left and those of {} to the right.".format(*self._fitted_parties)
        else:
            caption += "With more than two parties the score has no sign."
        data = {"tags": points.assign(tag=self._mark + points["tag"]), "signed": self._signed}
        return Exhibit("Hashtags", "Tag scores", caption, data)

    def over_time(self) -> Exhibit | None:
        if not (window := _chosen_window(self.results)):
            return None
        tags, gaps = self.results.hashtags.query("partisan"), self.results.gaps_over_time
        leaders = pd.concat([tags.query("score < 0").head(3), tags.query("score > 0").tail(3)[::-1]])["tag"]
        series = _tag_series(self.results, leaders)
        if len(series) < 2 or not series.shape[1]:
            return None
        gaps = gaps[gaps["window"] == window].pivot(index="end", columns="chamber", values="standardized_gap")
        series, gaps = (table.set_axis(pd.to_datetime(table.index)) for table in (series, gaps))
        caption = "The most partisan tags, fitted afresh in each window."
        if self._signed:
            caption += " Below, the gap in members' held-out leans, which chance would put near 0."
        data = {"series": series.add_prefix(self._mark), "gaps": gaps, "window": window}
        return Exhibit("Hashtags", "Scores over time", caption, data)

    def author_scores(self) -> Exhibit | None:
        party = self.results.record["posts"]["positive"]
        authors = self._authors.assign(lean=self._authors["lean" if self._signed else f"lean_{party}"])
        if (authors := authors.dropna(subset="lean")).empty:
            return None
        caption = f"How far each member's tags lean towards {party}, with that member left out of the fit."
        return Exhibit("Hashtags", "Members' scores", caption, {"authors": authors, "parties": self._parties})

    def against_benchmark(self) -> Exhibit | None:
        if not (self._signed and "benchmark" in self._authors and "validation" in self.results.tables):
            return None
        benchmark, checks = (
            self.results.record["settings"]["members"]["benchmark"],
            evidence.headline_checks(self.results),
        )
        if not (checks["clear"] & checks["score"].isin(["score", "lean"]) & (checks["against"] == benchmark)).any():
            return None
        caption = "Above, the paper's sum. Below, the lean of each member's tags with that member left out."
        data = {
            "authors": self._authors.dropna(subset="benchmark"),
            "scores": {"score": "Sum of tag scores", "lean": "Held-out lean"},
            "benchmark": benchmark,
            "parties": self._parties,
        }
        return Exhibit("Hashtags", "Against the benchmark", caption, data)


def _chosen_window(results: Results) -> str | None:
    windows = results.hashtags_over_time["window"].unique() if "hashtags_over_time" in results.tables else []
    return "7d" if "7d" in windows else next(iter(windows), None)


def _tag_series(results: Results, tags: pd.Series) -> pd.DataFrame:
    """The tags' scores by the end of each window; missing where a tag is unused or not listed."""
    rows = results.hashtags_over_time[results.hashtags_over_time["window"] == _chosen_window(results)]
    series = rows[rows["tag"].isin(tags)].pivot(index="end", columns="tag", values="score")
    return series.reindex(index=sorted(rows["end"].unique()), columns=tags[tags.isin(series.columns)])


def search_data(results: Results) -> dict[str, Any]:
    tags = results.hashtags.sort_values("score", key=abs, ascending=False, kind="stable").head(_SEARCHABLE_TAGS)
    window, series = _chosen_window(results), pd.DataFrame()
    if window:
        series = _tag_series(results, tags["tag"].head(_TAGS_OVER_TIME)).round(1)
        series = series[:: 1 + len(series) // _TIME_POINTS]
    return {
        "total": len(results.hashtags),
        "rows": tags[["tag", "score", "users", "uses", "partisan"]].round(2).to_numpy().tolist(),
        "window": window,
        "ends": list(series.index),
        "series": [[tag, [None if pd.isna(score) else score for score in scores]] for tag, scores in series.items()],
    }
