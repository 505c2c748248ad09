"""What is known of each user and each member?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from polargpu.results.privacy import WITH_MEMBERS, public_people
from polargpu.results.record import Facts
from polargpu.results.sample_file import SAMPLE, write_sample
from polargpu.results.store import Results
from polargpu.results.tables import ALWAYS, Table
from polargpu.sections.base import MOST_FINDABLE, Ranking, Section, Written
from polargpu.sections.issues.directions import issue_fits, on_issues
from polargpu.sections.sample.network import network
from polargpu.sections.sentiment.section import stars
from polargpu.sections.space.evidence import is_noise
from polargpu.sections.space.fit import fitted
from polargpu.study.job import Job
from polargpu.study.profiles import listed_members

_PLACE = {
    "id": "",
    "AXIS, ISSUE": "the position on each axis and kept issue",
    "survey_SCALE": "that on each usable scale of a survey",
}
USERS = Table(
    "users",
    "user",
    {
        **_PLACE,
        "activity, se_AXIS": "from the full spatial model",
        "follows": "how many members",
        "sentiment": "empty where not scored",
    },
    ALWAYS,
    ".parquet",
)
MEMBERS = Table(
    "members",
    "member",
    {
        **_PLACE,
        "popularity": "from the full spatial model",
        "name, chamber": "",
        "affiliation": "the member's party",
        "listed": "in [members]",
        "is_public": "may be named",
        "supplementary": "did not shape the space; the column exists only if some did not",
    },
    WITH_MEMBERS,
)


class AccountFacts(Facts):
    key = "accounts"

    unplaced: list[tuple[str, str, str]]  # the id, name and party of listed members who are not in the space


def analyse(job: Job) -> Written:
    users, members = on_issues(job)
    if (model := fitted(job).space.spatial) and model.user_errors is not None:
        users = users.assign(activity=model.activity, **model.user_errors.add_prefix("se_"))
        members = members.assign(popularity=model.popularity)
    users = users.assign(follows=network(job).graph.degrees)
    if (scores := stars(job)) is not None:
        users["sentiment"] = pd.arrays.IntegerArray(np.nan_to_num(scores).astype(np.int8), np.isnan(scores))
    described = network(job).all_members.filter(["name", "party", "chamber", "listed", "is_public", "supplementary"])
    yield USERS, users.reset_index()
    yield MEMBERS, members.join(described.rename(columns={"party": "affiliation"})).reset_index()

    unplaced = listed_members(job).drop(members.index, errors="ignore").head(MOST_FINDABLE)
    rows = unplaced.reindex(columns=["name", "party"], fill_value="").itertuples()
    job.journal.facts.append(
        AccountFacts(unplaced=[(account, name or account, party) for account, name, party in rows])
    )

    assert job.folder
    sides = {name: group.sides for name, group in issue_fits(job).groups.items()}
    labels = {key[1]: rows for key, rows in job.groups.items() if key[0] == "label"}
    write_sample(network(job).graph, sides, labels, job.folder.draft)
    yield SAMPLE, None


def rankings(results: Results) -> Iterator[Ranking]:
    """So that a search for these says why they have no position."""
    if not AccountFacts.exist(results):
        return
    unplaced = pd.DataFrame(AccountFacts.of(results).unplaced, columns=["id", "name", "party"])
    yield Ranking("Position", unplaced.assign(value=np.nan, absent="no user of the sample follows them"))
    if is_noise(results):
        yield Ranking("Position", public_people(results).assign(value=np.nan, absent="no axis is beyond chance"))


SECTION: Section = Section(needs=("follows",), tables=(USERS, MEMBERS, SAMPLE), analyse=analyse, rankings=rankings)
