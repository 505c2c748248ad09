"""The tables of hashtag scores."""

from polargpu.results.tables import Table, unless_all_public

_WITH_AUTHORS = unless_all_public("authors", "if score_unlisted scored anyone")
_WINDOW = {"window": "", "start, end": "it holds its start and not its end"}
_GAP = {
    "chamber, n_negative, n_positive": "",
    "mean_negative, mean_positive, gap": "each party's mean lean, and their difference",
    "standardized_gap": "that over the pooled standard deviation",
}

HASHTAGS = Table(
    "hashtags",
    "fitted tag",
    {
        "tag, log_odds": "",
        "score": "the chi-squared of its use against party",
        "low, high": "its 95% interval",
        "users, users_PARTY, uses": "by the fitted members",
        "p, partisan": "Fisher's exact test, adjusted, and its verdict",
        "score_PARTY, p_PARTY": "with more than two parties, each against the rest",
    },
)
AUTHORS = Table(
    "authors",
    "person",
    {
        "id, name, party, chamber, benchmark, accounts, is_public, posts, tags, fitted": "",
        "score, score_loo, log_odds, log_odds_loo, lean, wordfish": "the scores",
        "score_PARTY, score_loo_PARTY, log_odds_loo_PARTY, lean_PARTY": "with more than two parties",
        "low, high": "the 95% interval of score",
        "coverage": "the share of their tags that are fitted",
        "thin": "they share under five tags with other fitted members",
        "reason": "why they have no score",
    },
    _WITH_AUTHORS,
)
AUTHOR_TAGS = Table("author_tags", "of an author's 20 strongest tags", {"id, tag, uses, score": ""}, _WITH_AUTHORS)
TAG_USAGE = Table(
    "tag_usage", "measure", {"measure": "users or uses", "tags": "", "mean, sd, median, min, max": "per tag"}
)
TOP_TAGS = Table("top_tags", "of the 15 commonest tags by each measure", {"measure, rank, tag, count": ""})
TAG_CORRELATION = Table(
    "tag_correlation", "pair of parties", {"party, other, tags": "", "r": "of their tag frequencies"}
)
PARTY_GAPS = Table("party_gaps", "chamber", _GAP)
TAGS_OVER_TIME = Table(
    "hashtags_over_time", "window and tag", {**_WINDOW, "tag, score, users": "", "rank": "1 is the highest"}
)
AUTHORS_OVER_TIME = Table(
    "authors_over_time",
    "window and author",
    {**_WINDOW, "id, score, tags, lean": "", "rank": "1 is the highest"},
    _WITH_AUTHORS,
)
GAPS_OVER_TIME = Table("gaps_over_time", "window and chamber", _WINDOW | _GAP)
CLASSIFIERS = Table(
    "classifiers",
    "classifier, way of choosing tags, and number of them",
    {"classifier, selection, features": "", "accuracy, se": "in predicting party, over ten folds"},
)
TALK_AND_VOTE = Table(
    "talk_and_vote",
    "member whose score and benchmark fall on different sides",
    {
        "id, name, party, chamber, score, benchmark, tags, thin": "",
        "rank_difference": "within the chamber, negative for those who talk more like the positive party",
    },
    _WITH_AUTHORS,
)
ALL = (
    *(HASHTAGS, AUTHORS, AUTHOR_TAGS, TAG_USAGE, TOP_TAGS, TAG_CORRELATION, PARTY_GAPS),
    *(TAGS_OVER_TIME, AUTHORS_OVER_TIME, GAPS_OVER_TIME, CLASSIFIERS, TALK_AND_VOTE),
)
