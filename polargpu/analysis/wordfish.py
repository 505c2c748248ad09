"""Wordfish, the baseline that scales authors from their tags without knowing their party."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from polargpu.analysis.arguments import finite_columns
from polargpu.analysis.hashtags import PolarScores
from polargpu.errors import InputError
from polargpu.numerics.wordfish import fit_wordfish
from polargpu.runtime.threads import one_blas_thread

MIN_USERS = 3
MAX_CELLS = 1_000_000  # the fit is dense, so of a larger table only the most widely used tags are taken


@dataclass(frozen=True)
class Wordfish:
    documents: pd.DataFrame  # theta, se, alpha
    features: pd.DataFrame  # beta, psi


def wordfish(counts: PolarScores | pd.DataFrame | Any) -> Wordfish:
    """Slapin and Proksch's model of a documents x features table of counts, as quanteda estimates it.

    Given #Polar scores, it takes the tags that three or more fitted members use, and theta rises towards
    the last party. Given a table, the first document lies below the last.

    Args:
        counts: The table, or the result of `polar_scores`.

    >>> wordfish([[9, 3, 1], [4, 4, 4], [1, 3, 9]]).documents["theta"].rank().tolist()
    [1.0, 2.0, 3.0]
    """
    sides = None
    if isinstance(counts, PolarScores):
        usage = counts.usage
        users = counts.tags["users"]
        members = np.flatnonzero(usage.fitted)
        names = users[users >= MIN_USERS].sort_index().nlargest(max(MAX_CELLS // len(members), 200)).index
        cells = usage.counts[members][:, usage.tags.get_indexer(names)].toarray()
        counts = pd.DataFrame(cells, usage.people.index[members], names)
        sides = pd.Series(usage.sides[members], counts.index)
    table = pd.DataFrame(counts)
    table = table.loc[table.any(axis=1), table.any(axis=0)]
    if min(table.shape) < 3:
        raise InputError(f"Wordfish needs three documents and three features, each used by {MIN_USERS} members")
    values = finite_columns(table, "counts")
    if (values < 0).any():
        raise InputError("counts must not be negative.")
    if np.ptp(values / values.sum(axis=1, keepdims=True), axis=0).max() < 1e-12:
        raise InputError("all documents use the features in the same proportions, so Wordfish has nothing to scale")
    with one_blas_thread():  # its products are small, and threads would wait on a core that draws figures
        theta, se, alpha, beta, psi = fit_wordfish(values)
    rising = theta[-1] - theta[0] if sides is None else theta @ sides[table.index].to_numpy()
    sign = -1 if rising < 0 else 1
    return Wordfish(
        pd.DataFrame({"theta": sign * theta, "se": se, "alpha": alpha}, table.index),
        pd.DataFrame({"beta": sign * beta, "psi": psi}, table.columns),
    )
