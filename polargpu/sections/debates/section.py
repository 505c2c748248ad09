"""Is each debate divided beyond chance, and more than another?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from polargpu.analysis.debate_pairs import MOST_PAIRED
from polargpu.numerics.division import MEASURES, REGULARIZATION
from polargpu.results.store import Results
from polargpu.results.tables import ALWAYS, Table
from polargpu.sections.accounts.section import USERS
from polargpu.sections.base import MOST_FINDABLE, Exhibit, Listing, Ranking, Section, Written, listed
from polargpu.sections.debates.measuring import DebateSettings, among, is_wanted, measured, require_settings
from polargpu.sections.scene import Scene
from polargpu.study.job import Job
from polargpu.study.profiles import listed_members
from polargpu.study.settings import FollowsTable

_LISTED = 5
_ROWS = 40
_PANELS = 6
_BINS = np.linspace(-2, 2, 41)
DIVISIONS = Table(
    "divisions",
    "debate",
    {
        "debate, users, edges, se, shuffles": "",
        "score": "how far one division stands out, from about 0 by chance to 1",
        "low, high": "its 95% interval",
        "p, divided": "the test against graphs with the same degrees, and its verdict at a false discovery rate of 1%",
        "n_negative, n_positive": "the sizes of the sides",
        "strength, strength_second, strength_null": "the eigenvalues that make the score",
        "random_walk": "random-walk controversy",
        "ei": "the adaptive E-I index",
        "modularity": "of the two sides",
        "dip": "Hartigan's dip of the positions",
        ", ".join(f"{name}_null" for name in MEASURES): "the mean of those graphs, each split in the same way",
        ", ".join(f"{name}_excess" for name in MEASURES): "the raw value less that mean",
    },
)
SIDES = Table(
    "sides",
    "debate and account",
    {
        "debate, id, ties, influencer": "",
        "role": "account, or in a directed graph source or target",
        "position": "the two sides lie around -1 and +1; empty for side 0",
        "side": "-1 or +1; 0 in a small component that touches neither",
        "name": "only for the public accounts that [members] lists",
    },
    ALWAYS,
    ".parquet",
)
DEBATE_PAIRS = Table(
    "debate_pairs",
    f"pair of debates, among the {MOST_PAIRED} largest",
    {
        "debate, other, difference, low, high": "",
        "p, differ": "the test of the difference in score",
        "shared": "accounts with a side in both",
        "alignment": "the correlation of their sides, where both are divided; its sign means nothing without anchors",
        "alignment_p, aligned": "the test that it is beyond 0.1",
    },
)


def analyse(job: Job) -> Written:
    if (found := measured(job)) is None:
        return
    yield DIVISIONS, found.table.reset_index()
    yield SIDES, found.sides.assign(name=_public_names(job, found.sides["id"]))
    if len(found.pairs):
        yield DEBATE_PAIRS, found.pairs
    if _writes_users(job):
        yield USERS, found.sides[["id", "position", "ties"]].set_axis(["id", "dim1", "follows"], axis=1)
    if "debates" in job.sources and "users" in job.sources:
        job.journal.skipped["users"] = "debates make no use of profiles"


def _writes_users(job: Job) -> bool:
    """Only then does each account have one position."""
    follows = job.study.follows
    return bool(follows and follows.undirected and not follows.by)


def _public_names(job: Job, ids: pd.Series) -> pd.Series:
    members = listed_members(job)
    if not len(members):
        return pd.Series("", ids.index, dtype="str")
    distinct = pd.Index(ids.unique())
    rows = among(job, members.index.tolist(), distinct)
    names = members.get("name", members.index.to_series()).where(lambda names: names != "", members.index)
    return ids.map(names[rows >= 0].set_axis(distinct[rows[rows >= 0]])).astype("str").fillna("")


def _scored(table: pd.DataFrame) -> str:
    return listed(f"{row.debate} {row.score:.2f} ({row.low:.2f} to {row.high:.2f})" for row in table.itertuples())


def data(results: Results) -> Iterator[str]:
    table = results.divisions
    if len(table) > 1:
        yield f"{table['edges'].sum():,} ties between accounts, such as reposts, in {len(table):,} debates."
    elif "attrition" in results.tables:
        yield f"As a debate, all {table['edges'].sum():,} ties were used, also those of the least active users."
    else:
        yield f"{table['edges'].sum():,} ties, such as reposts, among {table['users'].sum():,} accounts in one debate."


def headlines(results: Results) -> Iterator[str]:
    table = results.divisions
    chance = "than in networks shuffled at random"
    if (divided := table[table["divided"]]).empty:
        yield f"{'No debate is' if len(table) > 1 else 'The debate is not'} clearly more divided {chance}."
        return
    top = divided.loc[divided["score"].idxmax()]
    if len(table) > 1:
        yield f"In {len(divided):,} of {len(table):,} debates, accounts keep to two sides more {chance}."
    else:
        yield f"The debate has two sides, of {top.n_negative:,} and {top.n_positive:,}, which keep apart more {chance}."
    subject = f"The highest score is that of {top.debate}:" if len(table) > 1 else "Its division scores"
    yield f"{subject} {top.score:.2f} ({top.low:.2f} to {top.high:.2f}), where chance gives about 0 and the most is 1."


def findings(results: Results) -> Iterator[str]:
    table = results.divisions
    divided = table[table["divided"]].sort_values("score", ascending=False)
    if len(table) > 1:
        yield f"{len(divided):,} of {len(table):,} debates are divided beyond what their degrees would give."
        if len(divided):
            yield f"The highest scores, where chance gives about 0 and the most is 1: {_scored(divided.head(_LISTED))}."
        yield from _between_debates(results, divided)
    elif len(divided):
        row = divided.iloc[0]
        kinds = "accounts and posts" if DebateSettings.of(results).targets == "posts" else "accounts"
        yield (
            f"The debate is divided beyond what its degrees would give: {row.score:.2f} ({row.low:.2f} to "
            f"{row.high:.2f}), where chance gives about 0 and the most is 1. Its sides have {row.n_negative:,} and "
            f"{row.n_positive:,} {kinds}."
        )
    else:
        yield "The debate is not clearly more divided than graphs with the same degrees."
    if len(divided):
        yield "Divided does not mean controversial: fans, languages and regions also keep apart."


def _between_debates(results: Results, divided: pd.DataFrame) -> Iterator[str]:
    pairs = results.debate_pairs
    if len(divided):
        top = divided["debate"].iloc[0]
        own = pairs[(pairs["debate"] == top) | (pairs["other"] == top)]
        if own["differ"].any():
            yield f"{top} is clearly more divided than {own['differ'].sum():,} of the other {len(own):,}."
        elif not pairs["differ"].any():
            yield "No debate is clearly more divided than another."
    aligned = pairs[pairs["aligned"]].sort_values("alignment", key=abs, ascending=False)
    if len(aligned):
        places = (
            f"{row.debate} and {row.other} (r = {abs(row.alignment):.2f}, {row.shared:,} accounts)"
            for row in aligned.head(_LISTED).itertuples()
        )
        yield f"The same accounts take the same sides in {len(aligned):,} pairs of debates, led by {listed(places)}."


def division_scores(scene: Scene) -> Exhibit | None:
    table = scene.results.divisions.sort_values("score", ascending=False)
    if len(table) < 2:
        return None
    caption = "Each debate's score with its 95% interval. Filled marks are divided beyond chance."
    if len(table) > _ROWS:
        caption += f" These are the highest and lowest {_ROWS // 2} of {len(table):,}."
        table = pd.concat([table.head(_ROWS // 2), table.tail(_ROWS // 2)])
    return Exhibit("How divided", caption, {"table": table[["debate", "score", "low", "high", "divided"]]})


def debate_sides(scene: Scene) -> Exhibit | None:
    shown = scene.results.divisions.query("divided").nlargest(_PANELS, "score")["debate"]
    panels = {}
    for debate in shown:
        placed = scene.results.sides[scene.results.sides["debate"] == debate].query("side != 0")
        placed = placed.assign(position=placed["position"].clip(*_BINS[[0, -1]]))
        panels[debate] = {
            "everyone": np.histogram(placed["position"], _BINS)[0],
            "influencers": np.histogram(placed["position"][placed["influencer"]], _BINS)[0],
            "named": placed[placed["name"] != ""].nlargest(8, "ties").drop_duplicates("id")[["position", "name"]],
        }
    targets = DebateSettings.of(scene.results).targets
    caption = (
        f"Above the line, everyone. Below, the influencers: the {targets} with most ties. Only those that the study "
        "lists as public are named. The outermost bars hold all who lie beyond."
    )
    return Exhibit("The two sides", caption, {"panels": panels, "edges": _BINS}) if panels else None


def listings(results: Results) -> Iterator[Listing]:
    table = results.divisions.sort_values("score", ascending=False)
    columns = ["debate", "users", "edges", "score", "low", "high", "divided", "n_negative", "n_positive"]
    yield Listing("Debates", table[columns], DIVISIONS)
    measures = [column for name in MEASURES for column in (name, f"{name}_excess")]
    yield Listing("Other measures", table[["debate", *measures]], DIVISIONS)
    public = _public_sides(results).sort_values("ties", ascending=False, kind="stable")
    yield Listing("Public accounts", public[["debate", "name", "role", "ties", "position"]], SIDES)


def _public_sides(results: Results) -> pd.DataFrame:
    sides = results.sides
    return sides[(sides["name"] != "") & sides["debate"].isin(results.divisions.query("divided")["debate"])]


def rankings(results: Results) -> Iterator[Ranking]:
    for (debate, role), sides in _public_sides(results).head(MOST_FINDABLE).groupby(["debate", "role"]):
        measure = f"Position in the debate {debate}" if len(results.divisions) > 1 else "Position in the debate"
        people = sides[["id", "name"]].assign(party="", value=sides["position"], absent="no tie leads to either side")
        yield Ranking(measure if role == "account" else f"{measure}, as a {role}", people)


def methods(results: Results) -> Iterator[str]:
    shuffles = results.divisions["shuffles"]
    graph = "an undirected graph" if FollowsTable.of(results).undirected else "a graph of sources and targets"
    yield (
        f"We took each debate as {graph}, and split it by the leading eigenvector of its modularity matrix, scaled by "
        f"the degrees plus {REGULARIZATION} times their mean. Its eigenvalue was tested against at least "
        f"{shuffles.min()} random graphs with the same degrees. The score is that eigenvalue's lead over the mean of "
        "theirs and of the debate's second, as a share of the most possible. Beside it stand modularity "
        "(Newman, 2006), random-walk controversy (Garimella et al., 2018), the adaptive E-I index and the dip "
        "(Hartigan and Hartigan, 1985), each also less its mean in the random graphs (Salloum et al., 2022)."
    )
    if DEBATE_PAIRS.name in results.tables:
        yield (
            "Two debates were compared by a z test of their scores, and by the correlation of the sides taken by the "
            "accounts in both, at a false discovery rate of 1% (Benjamini and Hochberg, 1995)."
        )


SECTION: Section = Section(
    heading="Debates",
    settings=(DebateSettings,),
    tables=(DIVISIONS, SIDES, DEBATE_PAIRS),
    prepare=require_settings,
    unwritten=lambda job: [] if is_wanted(job) else [DIVISIONS, SIDES, DEBATE_PAIRS],
    analyse=analyse,
    data=data,
    headlines=headlines,
    findings=findings,
    rankings=rankings,
    exhibits=(division_scores, debate_sides),
    listings=listings,
    methods=methods,
)
