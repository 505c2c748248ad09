"""Who was put on which side, on which words, and who was dropped?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from polargpu.analysis.groups import label_table
from polargpu.analysis.keyword_checks import keyword_rows
from polargpu.analysis.labels import REASONS, Labels
from polargpu.analysis.space import axes_in
from polargpu.analysis.terms import MIN_USERS
from polargpu.core.frames import typed_table
from polargpu.io.layout import COLUMN
from polargpu.numerics.significance import LEVEL, holm
from polargpu.results.store import Results
from polargpu.results.tables import ALWAYS, Table
from polargpu.runtime.threads import thread_map
from polargpu.sections.base import Listing, Section, Written, listed
from polargpu.sections.issues.directions import issue_fits
from polargpu.sections.issues.keywords import Issues, has_bios, mentions
from polargpu.sections.labels.stance import StanceFacts, labelled
from polargpu.sections.sample.network import network
from polargpu.sections.space.fit import fitted
from polargpu.study.job import Job

AUDIT_BIOS = 1000  # an issue
_RANKED_USERS = 1000
_MANY_DROPPED = 0.25
_MOST_LISTED = 8
LABELS = Table(
    "labels",
    "issue and candidate",
    {
        "id, issue, reason": "",
        "side": "-1, +1, or 0 if dropped",
        "matched": "the words, or the study's own label",
        "confidence": "the winning claim's share of the two claims' odds",
        "bio": f"for up to {AUDIT_BIOS:,} judged candidates of each issue, at random; `audit` draws from them",
    },
    ALWAYS,
    ".parquet",
)
LABEL_COUNTS = Table("label_counts", "issue, side and reason", {"issue, side, reason, users": ""})
KEYWORDS = Table(
    "keywords",
    "term of a side, and each of its commonest phrases",
    {
        "issue, side, name, claim, term, phrase": "",
        "users, judged": "who write it, and how many of them were looked at",
        "kept, opposed": "of those, how many went to this side and to the other",
        "lean": "the mean rank of those kept, from the other side (0) to the rest of their own (1)",
        "p, misleading": "the test that this is under 0.75",
    },
    has_small_groups=True,
)


def analyse(job: Job) -> Written:
    if not (labels := labelled(job)):
        return
    with job.journal.stage("labels"):
        audit = pd.concat(thread_map(lambda name: _audit_trail(job, name, labels[name]), labels), ignore_index=True)
        counts = [
            (name, side, REASONS[reason], users)
            for name, found in labels.items()
            for side in (-1, 1, 0)
            for reason, users in enumerate(np.bincount(found.reasons[found.sides == side]))
            if users
        ]
        keywords = _keywords(job, labels)
    yield LABELS, audit
    yield LABEL_COUNTS, typed_table(counts, issue=str, side=int, reason=str, users=int)
    yield KEYWORDS, keywords


def _audit_trail(job: Job, name: str, labels: Labels) -> pd.DataFrame:
    users = network(job).users
    column = job.settings(Issues).by_name[name].column
    matched = users[COLUMN + column].array.take(labels.rows) if column else mentions(job).matched(name)
    table = label_table(name, labels, network(job).graph.users, matched)
    judged = np.flatnonzero(labels.judged & has_bios(job))
    drawn = np.random.default_rng(job.study.seed).choice(judged, min(AUDIT_BIOS, len(judged)), replace=False)
    texts = users["bio"].array.take(labels.rows[drawn]) if len(drawn) else []
    return table.assign(bio=pd.Series(texts, drawn, dtype="str"))


def _keywords(job: Job, labels: dict[str, Labels]) -> pd.DataFrame:
    directions = issue_fits(job).directions
    positions = fitted(job).space.users.to_numpy()

    def check(name: str) -> list[dict[str, object]]:
        scores = None
        if name in directions.index:
            normal = directions.loc[name, axes_in(directions)].to_numpy(float)
            # As ranks among all users: where one side is far larger, the average user lies almost within it.
            grid = np.sort(positions[:: 1 + len(positions) // _RANKED_USERS] @ normal)
            scores = grid.searchsorted(positions[labels[name].rows] @ normal) / len(grid)
        return list(keyword_rows(mentions(job), name, labels[name], scores))

    names = [name for name in labels if not job.settings(Issues).by_name[name].column]
    texts = dict.fromkeys(["name", "claim", "term", "phrase"], str)
    counts = dict.fromkeys(["users", "judged", "kept", "opposed"], int)
    rows = [row for part in thread_map(check, names) for row in part]
    table = typed_table(rows, issue=str, side=int, **texts, **counts, lean=float, p=float)
    p = holm(table["p"].to_numpy())
    return table.assign(p=p, misleading=p <= LEVEL)


def findings(results: Results) -> Iterator[str]:
    if StanceFacts.exist(results):
        facts = StanceFacts.of(results)
        if (results.label_counts["reason"] == "not sampled").any():
            yield (
                f"The model judged a sample of {facts.judged:,} of the {facts.candidates:,} candidates. "
                "--sentiment all judges them all, which narrows the directions' cones."
            )
    table = results.keywords
    table = table.assign(words=table["phrase"].where(table["phrase"] != "", table["term"]))
    for row in table[table["misleading"]].nlargest(_MOST_LISTED, "kept").itertuples():
        mend = "add it to that side's exclude" if row.phrase else "take it out"
        yield (
            f'"{row.words}" may mislead: its {row.kept:,} users in {row.name} ({row.issue}) '
            f"lie only {max(row.lean, 0):.0%} of the way from the other side to the rest of their own. "
            f"Read some, and perhaps {mend}."
        )
    lost = table["judged"] - table["kept"] - table["opposed"]
    heavy = table.assign(lost=lost)[
        (table["phrase"] == "") & (lost >= np.maximum(MIN_USERS, _MANY_DROPPED * table["judged"]))
    ]
    if len(heavy := heavy.drop_duplicates(["issue", "term"]).nlargest(_MOST_LISTED, "lost")):
        counts = (f'{row.lost:,} of {row.judged:,} with "{row.term}"' for row in heavy.itertuples())
        yield f"Many bios went to neither side: {listed(counts)}. label_counts.csv has the reasons."


def listings(results: Results) -> Iterator[Listing]:
    table = results.keywords
    sides = [
        (issue, name, claim, listed(f"{row.term} ({row.kept:,} of {row.judged:,})" for row in rows.itertuples()))
        for (issue, name, claim), rows in table[table["phrase"] == ""].groupby(["issue", "name", "claim"], sort=False)
    ]
    note = "In brackets, how many of the judged bios with that term went to that side."
    yield Listing("Terms and claims", pd.DataFrame(sides, columns=["Issue", "Side", "Claim", "Terms"]), note=note)
    counts = results.label_counts.pivot_table("users", "issue", "reason", "sum", fill_value=0, sort=False)
    yield Listing("Candidates, by why they were kept or dropped", counts.reset_index().rename(columns=str.capitalize))
    phrases = table[(table["phrase"] != "") | table["misleading"]]
    phrases = phrases.sort_values(["misleading", "users"], ascending=False, kind="stable")
    columns = ["issue", "term", "phrase", "users", "judged", "kept", "lean", "misleading"]
    yield Listing("Common phrases around the terms", phrases[columns], KEYWORDS, most_rows=20)


def methods(results: Results) -> Iterator[str]:
    if len(results.keywords):
        yield (
            "A keyword was flagged if its users lay clearly under three quarters of the way from the other side to "
            "the rest of their own."
        )


SECTION: Section = Section(
    heading="Labels",
    needs=("follows",),
    tables=(LABELS, LABEL_COUNTS, KEYWORDS),
    analyse=analyse,
    findings=findings,
    listings=listings,
    methods=methods,
)
