"""How partisan is each tag, and each author by the tags they use?"""

from collections.abc import Iterator

import numpy as np

from polargpu.analysis.classifiers import compare_classifiers
from polargpu.analysis.gaps import party_gaps
from polargpu.analysis.hashtags import talk_and_vote
from polargpu.analysis.timeline import scores_over_time
from polargpu.analysis.usage import Usage, usage_tables
from polargpu.core.parties import party_key
from polargpu.results.store import Results
from polargpu.sections.base import Listing, Ranking, Section, Written
from polargpu.sections.hashtags import exhibits, tables
from polargpu.sections.hashtags.evidence import PostFacts
from polargpu.sections.hashtags.findings import data, departures, findings, headlines, methods
from polargpu.sections.hashtags.scores import HashtagSettings, author_table, require_members, scores, usage
from polargpu.study.job import Job

_EXPLAINING_TAGS = 20


def read(job: Job) -> tuple[()]:
    usage(job)
    return ()


def analyse(job: Job) -> Written:
    settings = job.settings(HashtagSettings)
    found = scores(job)
    used = found.usage
    facts = PostFacts(
        used=int(used.people["posts"].sum()),
        excluded=used.excluded,
        parties=used.party_sizes,
        p=found.p,
        positive=_positive_party(used, job.study.parties.positive),
    )
    job.journal.facts.append(facts)
    yield tables.HASHTAGS, found.tags.reset_index()
    yield tables.AUTHOR_TAGS, found.explain(top=_EXPLAINING_TAGS)
    yield from zip((tables.TAG_USAGE, tables.TOP_TAGS, tables.TAG_CORRELATION), usage_tables(used), strict=True)
    people = np.arange(len(used.people))
    lean = found.authors["lean"].to_numpy() if facts.signed else np.full(len(people), np.nan)
    yield tables.PARTY_GAPS, party_gaps(used, people, lean, np.zeros_like(people)).reset_index(drop=True)

    if settings.windows:
        with job.journal.optional_stage("over time"):
            timeline = scores_over_time(found, windows=settings.windows, top=settings.top)
            yield tables.TAGS_OVER_TIME, timeline.tags
            yield tables.AUTHORS_OVER_TIME, timeline.authors
            yield tables.GAPS_OVER_TIME, timeline.gaps
            if timeline.unscored:
                job.journal.notes.append(
                    f"{timeline.unscored:,} windows have no scores, as a party used no tag in them."
                )
    if settings.classifiers:
        with job.journal.optional_stage("classifiers"):
            yield tables.CLASSIFIERS, compare_classifiers(found, classifiers=settings.classifiers, seed=job.study.seed)
    yield tables.AUTHORS, author_table(job).reset_index()
    with job.journal.optional_stage("talk and vote"):
        yield tables.TALK_AND_VOTE, talk_and_vote(found).reset_index()


def _positive_party(usage: Usage, wanted: str) -> str:
    """The one that signed scores point to. Of more than two, it is dim1's if that is among them."""
    named = [party for party in usage.parties if party_key(party) == party_key(wanted)]
    return named[0] if named and len(usage.parties) > 2 else usage.parties[-1]


def listings(results: Results) -> Iterator[Listing]:
    yield Listing("Use of tags", results.tag_usage, tables.TAG_USAGE)
    if "talk_and_vote" in results.tables and exhibits.agrees_with_benchmark(results, "score"):
        named = results.talk_and_vote[results.talk_and_vote["party"] != ""]
        note = "Members whose score and benchmark fall on different sides."
        yield Listing(
            "Talk and vote", named.drop(columns="id").assign(name=exhibits.names_of(named)), tables.TALK_AND_VOTE, note
        )


def rankings(results: Results) -> Iterator[Ranking]:
    facts = PostFacts.of(results)
    authors = results.authors.query("is_public")
    people = authors[["id", "party"]].assign(name=exhibits.names_of(authors), absent=authors["reason"])
    if not facts.parties_differ:
        yield Ranking("Score of their posts", people.assign(value=np.nan, absent="the parties do not clearly differ"))
        return
    if facts.signed:
        scores = authors.filter(["score", "low", "high"]).rename(columns={"score": "value"})
        yield Ranking(f"Sum of tag scores, towards {facts.positive}", people.join(scores))
    lean = authors["lean" if facts.signed else f"lean_{facts.positive}"]
    yield Ranking(f"Lean of their tags, towards {facts.positive}", people.assign(value=lean))


# Apart from the rest, so that a fault in the posts does not wait for a model to read the bios.
READING: Section = Section(needs=("posts",), prepare=require_members, analyse=read)
SECTION: Section = Section(
    heading="Hashtags",
    needs=("posts",),
    skipped_as="hashtags",
    settings=(HashtagSettings,),
    tables=tables.ALL,
    analyse=analyse,
    data=data,
    headlines=headlines,
    findings=findings,
    rankings=rankings,
    exhibits=(
        *(exhibits.classifiers, exhibits.tag_scores, exhibits.over_time),
        *(exhibits.author_scores, exhibits.against_benchmark),
    ),
    widget=exhibits.tag_search,
    listings=listings,
    methods=methods,
    departures=departures,
)
