"""How strongly using a tag goes with party.

Each function takes `users`, how many of each party use each tag, and `sizes`, the parties' sizes. Parties
run along the first axis, and the rest broadcast. With two, the negative party comes first.
"""

import numpy as np
from scipy.special import xlogy

_HALF_TRUST = 5  # other users at which a tag has half its full weight in `held_out_lean`


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, and 0 where bottom is."""
    return top / np.where(bottom > 0, bottom, np.inf)


def chi_squared(users: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Pearson's, uncorrected. With two parties it has the sign of the difference in their rates."""
    used = users.sum(axis=0)
    n = sizes.sum(axis=0)
    if len(users) == 2:
        excess = users[1] * sizes[0] - users[0] * sizes[1]
        return ratio(n * excess * np.abs(excess), sizes[0] * sizes[1] * used * (n - used))
    return ratio(ratio((users * n - sizes * used) ** 2, sizes).sum(axis=0), used * (n - used))


def purpletag(users: np.ndarray, sizes: np.ndarray, tags: int | np.ndarray) -> np.ndarray:
    """The authors' program: chi-squared over a tag's users only, signed by smoothed rates."""
    excess = users[1] * sizes[0] - users[0] * sizes[1]
    used = users.sum(axis=0)
    rates = (1 + users) / (tags + sizes)
    return np.where(rates[1] > rates[0], 1, -1) * ratio(excess**2, sizes[0] * sizes[1] * used)


def tag_scores(users: np.ndarray, sizes: np.ndarray, statistic: str, tags: int | np.ndarray) -> np.ndarray:
    return purpletag(users, sizes, tags) if statistic == "purpletag" else chi_squared(users, sizes)


def log_odds(users: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """With a half added to each cell. With more than two parties, the largest for one against the rest."""
    if len(users) > 2:
        pairs = (against_rest(users, sizes, party) for party in range(len(users)))
        return np.max([np.abs(log_odds(*pair)) for pair in pairs], axis=0)
    logits = np.log((users + 0.5) / (sizes - users + 0.5))
    return logits[1] - logits[0]


def lean(users: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """From -1, where only the negative party uses the tag, to +1."""
    rates = ratio(users, sizes)
    return ratio(rates[1] - rates[0], rates[1] + rates[0])


def held_out_lean(
    users: np.ndarray, sizes: np.ndarray, sides: np.ndarray, person: np.ndarray, tag: np.ndarray, uses: np.ndarray
) -> np.ndarray:
    """Each person's weighted mean `lean` of their tags, in two-party tables that leave them out.

    `sides` is 0 or 1 for each person who is counted in the tables, and else -1. The last three describe each pair
    of a person and a tag. Someone who shares no tag with another member gets NaN.
    """
    own = np.array([[1, 0, 0], [0, 1, 0]])[:, :, None]  # in each party's count, for the sides 0, 1 and -1
    others = users[:, None] - own
    leans = lean(others, sizes[:, None] - own)
    support = others.sum(axis=0)
    trust = np.abs(leans) * support / (support + _HALF_TRUST)
    cells = (sides % 3 * users.shape[1]).take(person) + tag
    weights = trust.take(cells) * (1 + np.log(uses))

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(person, values, len(sides))

    return np.where(total(support.take(cells)) > 0, total(weights * leans.take(cells)) / (total(weights) + 1), np.nan)


def information_gain(users: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The mutual information of use and party, in nats."""

    def disorder(counts: np.ndarray) -> np.ndarray:
        return xlogy(counts.sum(axis=0), counts.sum(axis=0)) - xlogy(counts, counts).sum(axis=0)

    return (disorder(sizes) - disorder(users) - disorder(sizes - users)) / sizes.sum(axis=0)


def against_rest(users: np.ndarray, sizes: np.ndarray, party: int) -> tuple[np.ndarray, np.ndarray]:
    """The two-party table in which `party` is positive and all the others together are negative."""
    used, total = (np.stack([counts.sum(axis=0) - counts[party], counts[party]]) for counts in (users, sizes))
    return used, total
