"""The figures of "#Polar Scores"."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from polargpu.drawing.canvas import COLOURS, GREY, MARKERS, label_points, log_scale, page, short
from polargpu.drawing.parties import Styles, party_legend, scatter_by_party

_LINES = ("-", "--", ":", "-.")
_NAMES = {
    "chi2": "Chi-squared",
    "information_gain": "Information gain",
    "log_odds": "Log odds",
    "naive_bayes": "Naive Bayes",
    "logistic": "Logistic regression",
    "svm": "Linear SVM",
}


def _both_ends(table: pd.DataFrame, columns: list[str], count: int) -> Any:
    ends = pd.concat([table.nsmallest(count, columns[0]), table.nlargest(count, columns[0])])
    return ends[columns].drop_duplicates().itertuples(index=False)


def classifiers(table: pd.DataFrame, guess: float) -> Figure:
    figure, panels = page(2.7, 1, table["classifier"].nunique(), sharey=True)
    for axes, (classifier, fits) in zip(panels, table.groupby("classifier"), strict=True):
        for k, (selection, line) in enumerate(fits.groupby("selection")):
            axes.errorbar(line["features"], line["accuracy"], line["se"], label=_NAMES[str(selection)], markersize=3.5,
                          color=COLOURS[k + 2], marker=MARKERS[k], linestyle=_LINES[k], elinewidth=0.6)  # fmt: skip
        axes.axhline(guess, color=GREY, linewidth=0.6)
        log_scale(axes, "x")
        axes.set(title=_NAMES[str(classifier)], xlabel="Features selected")
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    panels[0].set_ylabel("Held-out accuracy")
    panels[0].legend(loc="center right")
    return figure


def tag_scores(tags: pd.DataFrame, sides: list[str]) -> Figure:
    figure, (axes,) = page(3.8)
    colours = np.where(tags["score"] < 0, sides[0], sides[1])
    colours = np.where(tags["partisan"], colours, GREY)
    axes.scatter(tags["score"], tags["users"], s=7, c=colours, alpha=0.7, linewidths=0, rasterized=True)
    axes.set(xlabel="Tag score", ylabel="Members who use it")
    axes.margins(0.1, 0.06)
    columns = ["score", "users", "tag"]
    named = [
        *_both_ends(tags[tags["partisan"]], columns, 7),
        *tags.nlargest(6, "users")[columns].itertuples(index=False),
    ]
    label_points(axes, dict.fromkeys(named))
    return figure


def over_time(series: pd.DataFrame, gaps: pd.DataFrame, window: str, sides: list[str]) -> Figure:
    figure, panels = page(4.6, 2, sharex=True) if len(gaps) else page(3)
    outside = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "fontsize": 7}
    side = (series.mean() > 0).astype(int)
    order = side.groupby(side).cumcount()
    lines = [
        panels[0].plot(
            series[tag], color=sides[side[tag]], linestyle=_LINES[order[tag] % 4], marker=".", markersize=1.5
        )[0]
        for tag in series
    ]
    panels[0].legend(lines, list(map(short, series)), **outside)
    panels[0].set_ylabel("Tag score")
    panels[0].axhline(0, color=GREY, linewidth=0.5)
    if len(gaps):
        lines = [
            panels[1].plot(gaps[name], color=COLOURS[(6, 2, 3, 4)[k]], linestyle=_LINES[k], marker=".", markersize=1.5)[
                0
            ]
            for k, name in enumerate(gaps.columns[:4])
        ]
        panels[1].legend(lines, list(map(short, gaps.columns[:4])), **outside)
        panels[1].axhline(0, color=GREY, linewidth=0.5)
        panels[1].set_ylabel("Held-out party gap (SD)")
    locator = AutoDateLocator(minticks=2, maxticks=9)
    panels[-1].xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    panels[-1].set_xlabel(f"End of the window ({window})")
    return figure


def author_scores(authors: pd.DataFrame, parties: Styles) -> Figure:
    figure, (axes,) = page(3.8)
    scatter_by_party(axes, authors["lean"], authors["tags"], authors["party"], parties)
    axes.set(xlabel="Held-out lean", ylabel="Distinct tags used")
    axes.margins(0.08)
    party_legend(figure, parties, authors["party"])
    label_points(axes, _both_ends(authors, ["lean", "tags", "name"], 5))
    return figure


def against_benchmark(authors: pd.DataFrame, scores: dict[str, str], benchmark: str, parties: Styles) -> Figure:
    chambers = authors["chamber"].value_counts().index[:3].sort_values()
    figure, panels = page(0.3 + 2.6 * len(scores), len(scores), len(chambers), sharey=True)
    cells = [(column, chamber, authors[authors["chamber"] == chamber]) for column in scores for chamber in chambers]
    for axes, (column, chamber, members) in zip(panels, cells, strict=True):
        scatter_by_party(axes, members[column], members["benchmark"], members["party"], parties)
        r = members[[column, "benchmark"]].corr().iloc[0, 1]
        title = short(chamber) or "All members"
        n = members[column].count()
        axes.set(title=f"{title}: r = {r:.2f}, n = {n:,}" if np.isfinite(r) else title, xlabel=scores[column])
        axes.set_ylabel(short(benchmark) if chamber == chambers[0] else "")
        axes.locator_params(nbins=5)
    party_legend(figure, parties, authors["party"])
    return figure
