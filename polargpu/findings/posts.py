"""What a run says about posts."""

import numpy as np

from polargpu.analysis.hashtags import TAG_DISCOVERY_RATE
from polargpu.analysis.validation import POOLED
from polargpu.findings.evidence import parties_talk_differently
from polargpu.findings.wording import listed
from polargpu.numerics.significance import LEVEL, two_sided
from polargpu.store import Results


def post_findings(results: Results) -> list[str]:
    authors, posts = results.authors, results.record["posts"]
    mark = "#" if results.record["settings"]["hashtags"]["features"] == "hashtags" else ""
    noun = "tags" if mark else "features"
    lines = [
        f"{len(results.hashtags):,} {noun} in {posts['used']:,} posts, fitted on "
        f"{listed(f'{size:,} {party}' for party, size in posts['parties'].items())} members. "
        f"{authors['score'].count():,} of {len(authors):,} authors have a score, "
        f"{(authors['thin'] & authors['score'].notna()).sum():,} of them on thin evidence."
    ]
    if parties_talk_differently(results):
        return lines + _leading_tags(results, mark, noun) + _gap(results) + _prediction(results)
    if "p" in posts:
        lines.append(f"The parties' {noun} do not clearly differ more than when parties are dealt at random.")
    return lines


def _leading_tags(results: Results, mark: str, noun: str) -> list[str]:
    tags, parties = results.hashtags.query("partisan").set_index("tag"), list(results.record["posts"]["parties"])
    lines = [f"The parties' {noun} clearly differ. Those that are each clearly tied to a party: {len(tags):,}."]
    for party in parties:
        if len(parties) > 2:
            scores = towards = tags[f"score_{party}"][tags[f"p_{party}"] <= TAG_DISCOVERY_RATE]
        else:
            scores = tags["score"]
            towards = scores if party == parties[1] else -scores
        if len(leaders := scores[towards[towards > 0].nlargest(5).index]):
            lines.append(f"Most {party}: {listed(f'{mark}{tag} ({score:.1f})' for tag, score in leaders.items())}.")
    return lines


def _gap(results: Results) -> list[str]:
    return [
        f"With each member held out, the parties' mean leans lie {row.standardized_gap:.1f} standard deviations apart."
        for row in results.party_gaps[results.party_gaps["chamber"] == POOLED].itertuples()
        if row.gap > 0 and two_sided(row.standardized_gap / np.sqrt(1 / row.n_negative + 1 / row.n_positive)) <= LEVEL
    ]


def _prediction(results: Results) -> list[str]:
    if "classifiers" not in results.tables:
        return []
    fit = results.classifiers.query("selection == 'chi2' and features <= 1000").iloc[-1]
    sizes = results.record["posts"]["parties"].values()
    guess = max(sizes) / sum(sizes)
    lead = (fit.accuracy - guess) / np.sqrt(guess * (1 - guess) / sum(sizes))
    if lead < 0 or two_sided(lead) > LEVEL:
        return [
            f"They tell a member's party no better than always guessing the largest, right {guess:.1%} of the time."
        ]
    return [
        f"The best {fit.features:,} predict party with {fit.accuracy:.1%} accuracy, held out, against {guess:.1%} "
        "from always guessing the largest."
    ]
