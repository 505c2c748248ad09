"""Two debates side by side: is one more divided, and do the same accounts take the same sides?"""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from polargpu.analysis.terms import MIN_USERS
from polargpu.numerics.significance import LEVEL, Z, benjamini_hochberg, two_sided

MOST_PAIRED = 300  # debates, the largest
_LEAST_ALIGNMENT = 0.1  # among millions of accounts, any two debates would be aligned by a hair


def debate_pairs(table: pd.DataFrame, sides: pd.DataFrame, accounts: pd.Index) -> pd.DataFrame:
    table = table[table.index.isin(table.nlargest(MOST_PAIRED, "edges").index)]
    first, second = np.triu_indices(len(table), 1)
    scores, errors, divided = (table[name].to_numpy() for name in ("score", "se", "divided"))
    difference = scores[first] - scores[second]
    error = np.hypot(errors[first], errors[second]).clip(1e-12)
    p = benjamini_hochberg(two_sided(difference / error))
    # Only a division that is beyond chance can be more than another, or be aligned with one.
    real = np.where(difference > 0, divided[first], divided[second])
    columns = {"debate": table.index[first], "other": table.index[second], "difference": difference}
    columns |= {"low": difference - Z * error, "high": difference + Z * error, "p": p, "differ": real & (p <= LEVEL)}

    shared, r = (values[first, second] for values in _side_correlations(table.index, sides, accounts))
    r = np.where((shared >= MIN_USERS) & divided[first] & divided[second], r, np.nan)
    lead = (np.abs(r) - _LEAST_ALIGNMENT).clip(0) * np.sqrt(shared)
    p = benjamini_hochberg(two_sided(lead))
    return pd.DataFrame(columns | {"shared": shared, "alignment": r, "alignment_p": p, "aligned": p <= LEVEL})


def _side_correlations(debates: pd.Index, sides: pd.DataFrame, accounts: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """For every two debates, the accounts that have a side in both, and the correlation of those sides."""
    if len(debates) < 2 or _numbered_afresh(sides, accounts):
        return np.zeros((len(debates),) * 2, dtype=int), np.full((len(debates),) * 2, np.nan)
    sides = sides[sides["debate"].isin(debates)]
    places = debates.get_indexer(pd.Index(sides["debate"])), sides["account"].to_numpy()
    # An account that is both a source and a target counts once, if the two agree.
    signs = csr_array((sides["side"].to_numpy(float), places), (len(debates), len(accounts))).sign()
    present = abs(signs)
    shared = (present @ present.T).toarray()
    means = (signs @ present.T).toarray() / shared.clip(1)
    covariances = (signs @ signs.T).toarray() / shared.clip(1) - means * means.T
    spreads = np.sqrt((1 - means**2) * (1 - means.T**2))
    return shared.astype(int), covariances / np.where(spreads > 0, spreads, np.nan)


def _numbered_afresh(sides: pd.DataFrame, accounts: pd.Index) -> bool:
    """Whether debates of different sizes each number their accounts from 0 or 1. Ids then mean nothing."""
    if not (accounts[0] in ("0", "1") and accounts[-1] == str(int(accounts[0]) + len(accounts) - 1)):
        return False
    by_debate = sides.groupby("debate")["account"]
    sizes = by_debate.nunique()
    return bool((sizes >= 0.99 * (by_debate.max() + 1)).all() and sizes.min() < 0.95 * sizes.max())
