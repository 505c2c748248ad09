"""#Polar scores: how partisan each tag is, and each author by the tags they use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.gaps import tag_difference_p
from polargpu.analysis.usage import NO_PARTY, Usage, tag_usage
from polargpu.core.frames import as_pandas
from polargpu.errors import InputError, require_choice
from polargpu.io import tables
from polargpu.io.posts import Reading, posts_from_frame
from polargpu.io.profiles import read_profiles
from polargpu.numerics import association
from polargpu.numerics.association import ratio
from polargpu.numerics.significance import LEVEL, benjamini_hochberg, fisher_p
from polargpu.runtime.threads import thread_stream

STATISTICS = ("chi2", "purpletag")
THIN = 5  # tags that another fitted member uses too
TAG_DISCOVERY_RATE = 0.05  # of false ones among the partisan tags, once the parties are known to differ
_BOOTSTRAP_CELLS = 1 << 18


@dataclass(frozen=True)
class PolarScores:
    """`tags` is indexed by tag, and `authors` by id: the person's, where the members have one."""

    tags: pd.DataFrame
    authors: pd.DataFrame
    usage: Usage
    statistic: str
    p: float  # that the parties' tags would differ as much with parties dealt at random

    def explain(self, author: Any = None, *, top: int | None = None) -> pd.DataFrame:
        """The tags behind one author's score, or everyone's, largest first: id, tag, uses, score."""
        counts = self.usage.counts
        people = self.usage.entry_people
        scores = self.tags["score"].reindex(self.usage.tags).to_numpy()[counts.indices]
        rows = np.arange(len(self.authors)) if author is None else self.authors.index.get_indexer([str(author)])
        if (rows < 0).any():
            raise InputError(f"{author!r} is not an author. Their ids look like {self.authors.index[0]!r}.")
        spans = (np.arange(counts.indptr[row], counts.indptr[row + 1]) for row in rows)
        entries = np.concatenate([span[np.argsort(-np.abs(scores[span]), kind="stable")[:top]] for span in spans])
        return pd.DataFrame(
            {
                "id": self.authors.index[people[entries]],
                "tag": self.usage.tags[counts.indices[entries]],
                "uses": counts.data[entries],
                "score": scores[entries],
            }
        )


def polar_scores(
    posts: pd.DataFrame,
    members: pd.DataFrame | pd.Series,
    *,
    parties: Sequence[str] = ("D", "R"),
    statistic: str = "chi2",
    features: str = "hashtags",
    reposts: bool = True,
    quotes: bool = True,
    start: Any = None,
    end: Any = None,
    tags: Sequence[str] | None = None,
    joint: bool = False,
    score_unlisted: bool = False,
    bootstrap: int = 200,
    seed: int = 0,
    day_first: bool | None = None,
    exact_ids: bool = False,
) -> PolarScores:
    """A tag's score is the signed chi-squared of its use against party; an author's is the sum over their tags.

    Args:
        posts: With the columns author and text, and perhaps time and id.
        members: Each account's party as a Series, or a table with id (or its index), party, and perhaps person, name,
            chamber and benchmark.
        parties: Those to fit. Of two, the second is positive.
        statistic: "chi2", or "purpletag" for that of the authors' program.
        features: "hashtags", "words" or "phrases".
        reposts: False leaves out the posts that start "RT @".
        quotes: False leaves out the text after " QT @".
        start: The first date or time.
        end: The first that is outside.
        tags: A topic's tags, in place of all.
        joint: True keeps only the tags that every chamber uses.
        score_unlisted: True also scores authors who are not among the members.
        bootstrap: Draws for the 95% intervals; 0 for none.
        seed: Of the random draws.
        day_first: Whether 01/02/2020 is in February, where the dates cannot tell.
        exact_ids: True where case tells ids apart.

    >>> posts = pd.DataFrame({"author": list("abcd"), "text": ["#ACA", "#aca #jobs", "#tcot #jobs", "#tcot"]})
    >>> polar_scores(posts, pd.Series(list("DDRR"), list("abcd"))).tags["score"].to_dict()
    {'aca': -4.0, 'jobs': 0.0, 'tcot': 4.0}
    """
    members = as_pandas(members)
    listed = members.rename("party").to_frame() if isinstance(members, pd.Series) else members
    listed = listed if "id" in listed else listed.rename_axis("id").reset_index()
    listed = listed.filter(["id", "party", "person", "name", "chamber", "benchmark"])
    usage = tag_usage(
        posts_from_frame(posts, Reading(features, reposts, quotes, day_first, exact_ids)),
        read_profiles(tables.from_frame("members", listed), exact_ids).frame,
        parties=parties,
        start=start,
        end=end,
        tags=tags,
        joint=joint,
        score_unlisted=score_unlisted,
        exact_ids=exact_ids,
    )
    return score_usage(usage, statistic, bootstrap, seed)


def score_usage(usage: Usage, statistic: str, bootstrap: int, seed: int) -> PolarScores:
    require_choice("statistic", statistic, STATISTICS)
    several = len(usage.parties) > 2
    if several and statistic == "purpletag":
        raise InputError('The purpletag statistic is for two parties. Use statistic = "chi2".')
    users = usage.membership @ usage.binary
    sizes = usage.membership.sum(axis=1, keepdims=True)
    known = users.any(axis=0)
    tags = {
        "score": association.tag_scores(users, sizes, statistic, int(known.sum())),
        "users": users.sum(axis=0).astype(int),
    }
    tags |= {f"users_{party}": row.astype(int) for party, row in zip(usage.parties, users, strict=True)}
    tags["uses"] = usage.membership.sum(axis=0).astype(int) @ usage.counts

    person = usage.entry_people
    tag = usage.counts.indices

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(person, values, len(usage.people))

    # Each use's table without its own author, which makes every variant below a held-out score.
    own = usage.membership[:, person]
    others = users[:, tag] - own
    rest = sizes - own
    support = others.sum(axis=0)
    shared = total(support > 0)
    fitted_tags = total(known[tag])
    vocabulary = known.sum() - (fitted_tags - shared)[person]

    def held_out(party: int, suffix: str) -> dict[str, np.ndarray]:
        """The held-out scores for one party against the rest."""
        table = association.against_rest(others, rest, party)
        sides = np.where(usage.fitted, usage.sides == party, NO_PARTY)
        whole = association.against_rest(users, sizes, party)
        variants = {
            "score_loo": total(association.tag_scores(*table, statistic, vocabulary)),
            "log_odds_loo": ratio(total(association.log_odds(*table) * (support > 0)), shared),
            "lean": association.held_out_lean(*whole, sides, person, tag, usage.counts.data),
        }
        return {name + suffix: np.where(shared > 0, values, np.nan) for name, values in variants.items()}

    def sums(values: np.ndarray) -> np.ndarray:
        return np.where(fitted_tags > 0, usage.binary @ (values * known), np.nan)

    used = np.diff(usage.counts.indptr)
    authors = {"score": sums(tags["score"]), "tags": used}
    if several:
        for k, party in enumerate(usage.parties):
            tags[f"score_{party}"] = association.chi_squared(*association.against_rest(users, sizes, k))
            authors[f"score_{party}"] = sums(tags[f"score_{party}"])
            authors |= held_out(k, f"_{party}")
    else:
        tags["log_odds"] = association.log_odds(users, sizes)
        authors["log_odds"] = ratio(sums(tags["log_odds"]), fitted_tags)
        authors |= held_out(1, "")
    if bootstrap:
        (tags["low"], tags["high"]), bounds = _intervals(usage, statistic, int(known.sum()), bootstrap, seed)
        authors["low"], authors["high"] = np.where(fitted_tags > 0, bounds, np.nan)
    p = tag_difference_p(usage, seed)
    tags |= _tag_tests(users, sizes, usage.parties)
    tags["partisan"] = (tags["p"] <= TAG_DISCOVERY_RATE) & (p <= LEVEL)
    authors |= {
        "coverage": fitted_tags / np.where(used, used, np.nan),
        "thin": shared < THIN,
        "fitted": usage.fitted,
        "reason": np.select(
            [usage.people["posts"] == 0, used == 0, fitted_tags == 0],
            ["no posts", "no tags", "no fitted member uses these tags"],
            "",
        ),
    }
    return PolarScores(
        pd.DataFrame(tags, usage.tags)[known].sort_values("score", kind="stable"),
        pd.DataFrame(authors, usage.people.index).join(usage.people),
        usage,
        statistic,
        p,
    )


def _tag_tests(users: np.ndarray, sizes: np.ndarray, parties: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Fisher's exact test, since most tags have too few users for chi-squared's law, adjusted for their number."""
    counts = users.astype(np.int64)
    members = sizes.ravel().astype(np.int64)
    used = counts.sum(axis=0)
    each = range(len(parties))
    p = np.array([fisher_p(counts[k], used, members[k], members.sum()) for k in each])
    # A tag too rare to pass even if one party alone used it is no test, and does not raise the others' bar.
    best = np.min([fisher_p(np.minimum(used, members[k]), used, members[k], members.sum()) for k in each], axis=0)
    p = np.nan_to_num(benjamini_hochberg(np.where(best <= TAG_DISCOVERY_RATE, p, np.nan)), nan=1)
    by_party = {f"p_{party}": row for party, row in zip(parties, p, strict=True)} if len(parties) > 2 else {}
    return by_party | {"p": p.min(axis=0)}


def _intervals(usage: Usage, statistic: str, known: int, draws: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """95% percentile intervals for tags and for people, from resampling the members of each party."""
    rng = np.random.default_rng(seed)
    by_tag = usage.binary.T.tocsr()
    sizes = usage.membership.sum(axis=1)
    members = [np.flatnonzero(row) for row in usage.membership]
    weights = [rng.multinomial(len(rows), np.full(len(rows), 1 / len(rows)), draws).T * 1.0 for rows in members]
    # Most tags have one user, and all the tags of one such user have the same draws.
    alone = np.diff(by_tag.indptr) == 1
    stand_in = np.where(alone, by_tag.indices[by_tag.indptr[:-1]], len(usage.people) + np.arange(len(alone)))
    _, distinct, where, copies = np.unique(stand_in, return_index=True, return_inverse=True, return_counts=True)
    step = 1 + _BOOTSTRAP_CELLS // draws

    def resample(first: int) -> tuple[np.ndarray, np.ndarray]:
        block = by_tag[distinct[first : first + step]]
        users = np.stack([block[:, rows] @ drawn for rows, drawn in zip(members, weights, strict=True)])
        scores = association.tag_scores(users, sizes[:, None, None], statistic, known)
        return _percentiles(scores), block.T @ (scores * copies[first : first + step, None])

    bounds = []
    sums = np.zeros((len(usage.people), draws))
    for block_bounds, block_sums in thread_stream(resample, range(0, len(distinct), step)):
        bounds.append(block_bounds)
        sums += block_sums
    return np.concatenate(bounds, axis=1)[:, where], _percentiles(sums)


def _percentiles(draws: np.ndarray) -> np.ndarray:
    edge = max(0, round(0.025 * (draws.shape[1] + 1)) - 1)
    return np.sort(draws, axis=1)[:, [edge, -1 - edge]].T


def talk_and_vote(scores: PolarScores) -> pd.DataFrame:
    """The members whose score and benchmark fall on different sides.

    rank_difference, within the chamber, is negative for those who talk more like the positive party.

    Args:
        scores: From `polar_scores`, for two parties and members with a benchmark.

    >>> posts = pd.DataFrame({"author": list("abcd"), "text": ["#aca", "#aca", "#tcot", "#tcot"]})
    >>> members = pd.DataFrame({"id": list("abcd"), "party": list("DDRR"), "benchmark": [-2, 0.1, 1, 1]})
    >>> talk_and_vote(polar_scores(posts, members)).index.tolist()
    ['b']
    """
    if "benchmark" not in scores.authors or len(scores.usage.parties) != 2:
        raise InputError("it needs two parties, and members with a benchmark")
    rated = scores.authors.dropna(subset=["score", "benchmark"])
    negative, positive = (rated["benchmark"][rated["party"] == party].mean() for party in scores.usage.parties)
    # A scale such as DW-NOMINATE has its centre at 0. For others it is halfway between the parties.
    centre = 0 if negative * positive < 0 else (negative + positive) / 2
    vote = (rated["benchmark"] - centre) * np.sign(positive - negative)
    ranks = pd.DataFrame({"vote": vote, "talk": rated["score"]}).groupby(rated["chamber"]).rank()
    table = rated[["name", "party", "chamber", "score", "benchmark", "tags", "thin"]]
    table = table.assign(rank_difference=ranks["vote"] - ranks["talk"])[vote * rated["score"] < 0]
    return table.sort_values("rank_difference", key=abs, ascending=False, kind="stable")
