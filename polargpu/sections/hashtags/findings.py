"""What a run says about posts."""

from collections.abc import Iterator

import numpy as np

from polargpu.analysis.hashtags import TAG_DISCOVERY_RATE
from polargpu.analysis.validation import POOLED
from polargpu.numerics.significance import LEVEL, two_sided
from polargpu.results.store import Results
from polargpu.sections.base import listed
from polargpu.sections.hashtags.evidence import PostFacts
from polargpu.sections.hashtags.scores import HashtagSettings


def data(results: Results) -> Iterator[str]:
    yield f"{PostFacts.of(results).used:,} posts by {len(results.authors):,} authors."


def headlines(results: Results) -> Iterator[str]:
    facts = PostFacts.of(results)
    mark = HashtagSettings.of(results).mark
    noun = "hashtags" if mark else "words"
    if not facts.parties_differ:
        yield f"The parties do not clearly differ in the {noun} that they use."
        return
    sentence = f"The parties use clearly different {noun}"
    tags = results.hashtags.query("partisan").set_index("tag")["score"]
    if facts.signed and (tags < 0).any() and (tags > 0).any():
        negative, positive = facts.parties
        sentence += f", led by {mark}{tags.idxmin()} for {negative} and {mark}{tags.idxmax()} for {positive}"
    yield sentence + "."


def findings(results: Results) -> Iterator[str]:
    authors = results.authors
    facts = PostFacts.of(results)
    noun = "tags" if HashtagSettings.of(results).mark else "features"
    yield (
        f"{len(results.hashtags):,} {noun} in {facts.used:,} posts, fitted on {_fitted(facts)} members. "
        f"{authors['score'].count():,} of {len(authors):,} authors have a score, "
        f"{(authors['thin'] & authors['score'].notna()).sum():,} of them on thin evidence."
    )
    if facts.parties_differ:
        partisan = results.hashtags["partisan"].sum()
        yield f"The parties' {noun} clearly differ. Those that are each clearly tied to a party: {partisan:,}."
        yield from _leading_tags(results, facts)
        yield from _gap(results)
        yield from _prediction(results, facts)
    elif facts.p is not None:
        yield f"The parties' {noun} do not clearly differ more than when parties are dealt at random."


def _fitted(facts: PostFacts) -> str:
    return listed(f"{size:,} {party}" for party, size in facts.parties.items())


def _leading_tags(results: Results, facts: PostFacts) -> Iterator[str]:
    tags = results.hashtags.query("partisan").set_index("tag")
    mark = HashtagSettings.of(results).mark
    for number, party in enumerate(facts.parties):
        if facts.signed:
            values = tags["score"]
            towards = values if number else -values
        else:
            values = towards = tags[f"score_{party}"][tags[f"p_{party}"] <= TAG_DISCOVERY_RATE]
        if len(leaders := values[towards[towards > 0].nlargest(5).index]):
            yield f"Most {party}: {listed(f'{mark}{tag} ({score:.1f})' for tag, score in leaders.items())}."


def _gap(results: Results) -> list[str]:
    return [
        f"With each member held out, the parties' mean leans lie {row.standardized_gap:.1f} standard deviations apart."
        for row in results.party_gaps[results.party_gaps["chamber"] == POOLED].itertuples()
        if row.gap > 0 and two_sided(row.standardized_gap / np.sqrt(1 / row.n_negative + 1 / row.n_positive)) <= LEVEL
    ]


def _prediction(results: Results, facts: PostFacts) -> Iterator[str]:
    if "classifiers" not in results.tables:
        return
    fit = results.classifiers.query("selection == 'chi2' and features <= 1000").iloc[-1]
    guess = facts.guess
    lead = (fit.accuracy - guess) / np.sqrt(guess * (1 - guess) / sum(facts.parties.values()))
    if lead < 0 or two_sided(lead) > LEVEL:
        yield f"They tell a member's party no better than always guessing the largest, right {guess:.1%} of the time."
    else:
        yield (
            f"The best {fit.features:,} predict party with {fit.accuracy:.1%} accuracy, held out, against "
            f"{guess:.1%} from always guessing the largest."
        )


def methods(results: Results) -> Iterator[str]:
    facts = PostFacts.of(results)
    settings = HashtagSettings.of(results)
    left_out = [what for what, kept in (("reposts", settings.reposts), ("quoted text", settings.quotes)) if not kept]
    limits = {
        f" from {settings.start}": settings.start,
        f" before {settings.end}": settings.end,
        f", without {' or '.join(left_out)}": left_out,
        ", limited to a list of tags": settings.tags,
        ", limited to tags used in every chamber": settings.joint,
    }
    which = "".join(phrase for phrase, applies in limits.items() if applies)
    yield (
        f"Following Hemphill et al. (2016), we scored {len(results.hashtags):,} {settings.features} in "
        f"{facts.used:,} posts{which} by the chi-squared of their use, counted once a member, against party "
        f"({_fitted(facts)} members). A member's score is the sum over the distinct {settings.features} they used. "
        "Tags are named as partisan only if the parties differ in a permutation test (p <= 0.01), and then by "
        "Fisher's exact test at a false discovery rate of 5% (Benjamini and Hochberg, 1995). Gaps between parties "
        "use each member's lean, fitted without that member."
    )
    if settings.bootstrap:
        yield f"Intervals come from {settings.bootstrap:,} resamples of the members within party."
    if "hashtags_over_time" in results.tables:
        yield "For change over time, all scores were fitted afresh in each window."
    if "classifiers" in results.tables:
        yield "The accuracy of predicting party is from ten stratified folds, with features chosen inside each."
    if "wordfish" in results.authors:
        yield "For comparison we scaled the same counts, without party, by Wordfish (Slapin and Proksch, 2008)."


def departures(results: Results) -> Iterator[str]:
    settings = HashtagSettings.of(results)
    yield "leave-one-out member scores are reported beside the sum"
    if settings.statistic == "purpletag":
        yield "the statistic is that of the purpletag program"
    if settings.features != "hashtags":
        yield f"{settings.features} stand in for hashtags"
