"""The same work as an expert would write it with the usual CPU libraries."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


def eccentricity(positions: np.ndarray, labels: Mapping[str, np.ndarray], floor: int, xp: Any = np) -> np.ndarray:
    """One histogramdd per label, with NumPy or CuPy."""
    points, box = xp.asarray(positions), [(-3, 3)] * 3
    everyone = xp.histogramdd(points, 50, box)[0]
    kept = everyone >= floor
    centres = (xp.arange(50) + 0.5) * 0.12 - 3
    radii = xp.broadcast_to(xp.hypot(centres[:, None], centres), everyone.shape)[kept]
    totals, values = everyone[kept], []
    for rows in labels.values():
        shares = xp.histogramdd(points[xp.asarray(rows)], 50, box)[0][kept] / totals
        values.append(float(shares @ radii) / float(shares.sum()) if shares.any() else np.nan)
    return np.array(values)


def read_edges(path: Path, **options: Any) -> tuple[sparse.csr_array, pd.Index, pd.Index]:
    edges = pd.read_csv(path, dtype=str, **options)
    (rows, users), (columns, members) = pd.factorize(edges["follower"]), pd.factorize(edges["target"])
    matrix = sparse.csr_array((np.ones(len(rows)), (rows, columns)))
    matrix.data[:] = 1
    return matrix, users, members


def read_edges_polars(path: Path, numbers: bool) -> tuple[sparse.csr_array, Any, Any]:
    """With the ids' type given, as its user would know it."""
    import polars as pl

    edges = pl.read_csv(path, schema={"follower": pl.Int64 if numbers else pl.String, "target": pl.Categorical})
    users = edges.group_by("follower").agg(pl.col("target").to_physical())
    lists = users["target"].to_arrow()
    vectors = np.ones(len(lists.values), np.int8), np.array(lists.values, np.int32), np.array(lists.offsets, np.int32)
    matrix = sparse.csr_array(vectors)
    matrix.sum_duplicates()
    return matrix, users["follower"], edges["target"].unique()


def ca(matrix: sparse.csr_array, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """ARPACK on the implicit residual matrix, with a tolerance loose enough for 0.01 degrees and no more."""
    from scipy.sparse.linalg import LinearOperator, svds

    p = matrix.astype(np.float64) / matrix.nnz
    r, c = np.sqrt(p.sum(axis=1)), np.sqrt(p.sum(axis=0))
    p.data /= np.repeat(r, np.diff(p.indptr)) * c[p.indices]
    operator = LinearOperator(
        p.shape,
        matvec=lambda x: p @ x.ravel() - r * (c @ x.ravel()),
        rmatvec=lambda y: p.T @ y.ravel() - c * (r @ y.ravel()),
        matmat=lambda x: p @ x - np.outer(r, c @ x),
        dtype=np.float64,
    )
    u, s, vt = svds(operator, dimensions, tol=1e-3, random_state=0)
    return (u * s / r[:, None])[:, ::-1], (vt.T * s / c[:, None])[:, ::-1]


def ca_prince(matrix: sparse.csr_array) -> np.ndarray:
    import prince

    table = pd.DataFrame(matrix.toarray())
    return prince.CA(n_components=3, random_state=0).fit(table).row_coordinates(table).to_numpy()


def der(columns: np.ndarray) -> np.ndarray:
    """KDEpy's FFT estimate, on a grid fine enough for 1e-4 on smooth data."""
    from KDEpy import FFTKDE

    n, indices = len(columns), []
    ranks = (2 * np.arange(1, n + 1) - 1) / n - 1
    for column in columns.T:
        x = np.sort(column)
        grid, density = FFTKDE(bw=4.7 * n**-0.5 * x.std(ddof=1) * 0.5**0.1).fit(x).evaluate(1 << 15)
        alienation = x.mean() + x * ranks - (2 * np.cumsum(x) - x) / n
        indices.append(np.sqrt(np.interp(x, grid, density)) @ alienation / n)
    return np.array(indices)


def clean(texts: pd.Series) -> pd.Series:
    return texts.fillna("").str.lower().str.replace(r"[^\p{L}\p{N}]+", " ", regex=True).str.strip()


def sentiment_pipeline(texts: pd.Series, name: str) -> np.ndarray:
    """Batches of 32, sorted by length so that they need little padding."""
    import transformers

    cleaned = clean(texts.reset_index(drop=True)).sort_values(key=lambda texts: texts.str.len())
    labels = transformers.pipeline("text-classification", name)(cleaned.tolist(), batch_size=32, truncation=True)
    return pd.Series([int(label["label"][0]) for label in labels], cleaned.index).sort_index().to_numpy()


def convert_for_ctranslate2(name: str, folder: Path) -> None:
    import ctranslate2
    import transformers

    ctranslate2.converters.TransformersConverter(name).convert(str(folder), force=True)
    head = transformers.AutoModelForSequenceClassification.from_pretrained(name).classifier
    np.savez(folder / "head.npz", weight=head.weight.detach().numpy(), bias=head.bias.detach().numpy())


def sentiment_ctranslate2(texts: pd.Series, name: str, folder: Path) -> np.ndarray:
    import ctranslate2
    import transformers

    encoder, head = ctranslate2.Encoder(str(folder), compute_type="float32"), np.load(folder / "head.npz")
    ids = transformers.AutoTokenizer.from_pretrained(name)(clean(texts).tolist(), truncation=True)["input_ids"]
    order = np.argsort(list(map(len, ids)))
    batches = np.array_split(order, len(order) // 32 + 1)
    pooled = np.concatenate([np.array(encoder.forward_batch([ids[i] for i in rows]).pooler_output) for rows in batches])
    return (pooled @ head["weight"].T + head["bias"]).argmax(axis=1)[np.argsort(order)] + 1


def count_ngrams(bios: pd.Series) -> sparse.csr_matrix:
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(ngram_range=(1, 2), binary=True).fit_transform(bios)


def whole_run(study: Path, labels: list[str], out: Path) -> np.ndarray:
    """The recipes above, chained, for a generated study. It draws no figure and writes no report."""
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import cross_val_predict

    matrix, ids, _ = read_edges(study.with_name("follows.csv"), engine="pyarrow")
    users = pd.read_csv(study.with_name("users.csv"), dtype={"id": str}, index_col="id").reindex(ids)
    kept = (np.diff(matrix.indptr) >= 3) & ~(users["followers"] < 26) & ~(users["posts"] < 100)
    users, positions = users[kept], ca(matrix[kept.to_numpy()], 10)[0][:, :3]
    counter = CountVectorizer(ngram_range=(1, 2), binary=True, token_pattern=r"\w+")
    counts = counter.fit_transform(users["bio"].fillna("")).tocsc()

    def holding(term: str) -> np.ndarray:
        column = counter.vocabulary_.get(term.replace("-", " ").replace("/", " "))
        return np.zeros(len(users), dtype=bool) if column is None else counts[:, column].toarray()[:, 0] > 0

    normals, aucs = [np.eye(3)], []
    for issue in tomllib.loads(study.read_text())["issues"].values():
        negative, positive = (holding(issue[side]["terms"][0]) & (users["stars"] > 1) for side in issue)
        x, y = positions[negative ^ positive], positive[negative ^ positive]
        model = LogisticRegression(class_weight="balanced", solver="newton-cholesky")
        for columns in (x[:, :1], x[:, 1:2], x[:, 2:], x):
            aucs.append(roc_auc_score(y, cross_val_predict(model, columns, y, method="decision_function")))
        if aucs[-1] > 0.6:
            normals.append(model.fit(x, y).coef_ / np.linalg.norm(model.coef_))
    scores = positions @ np.concatenate(normals).T
    eccentricity(positions, {label: np.flatnonzero(holding(label)) for label in labels}, 1000)
    counts[:, np.argsort(counts.sum(axis=0).A1)[-2000:]].T @ np.hstack([positions, positions**2, positions**3])
    pd.DataFrame(scores, users.index).rename(columns=str).to_parquet(out)
    return der(scores)[:3]


def sliding_scores(study: Path, days: int, out: Path) -> np.ndarray:
    """Tag and author scores for each window, with pandas and scikit-learn. Returns the last window's authors."""
    from sklearn.feature_selection import chi2

    party = pd.read_csv(study.with_name("members.csv"), index_col="id")["party"]
    posts = pd.read_csv(study.with_name("posts.csv"), engine="pyarrow")
    posts["day"] = pd.to_datetime(posts["time"]).dt.floor("D")
    posts = posts[posts["text"].str.contains("#", regex=False)]
    posts["tag"] = posts["text"].str.lower().str.findall(r"#(\w+)")
    uses = posts[["author", "day", "tag"]].explode("tag").dropna().drop_duplicates().sort_values("day")
    (people, names), (codes, tags) = pd.factorize(uses["author"], sort=True), pd.factorize(uses["tag"])
    uses = pd.DataFrame({"author": people, "tag": codes}, uses["day"])
    tag_rows, author_rows, positive = {}, {}, (party[names] == "R").to_numpy()
    for last in uses.index.unique():
        pairs = uses.loc[last - pd.Timedelta(days=days - 1) : last]
        (rows, authors), (columns, used) = pd.factorize(pairs["author"], sort=True), pd.factorize(pairs["tag"])
        x, y = sparse.csr_array((np.ones(len(rows)), (rows, columns))).sign(), positive[authors]
        rates = [(1 + x[side].sum(axis=0)) / (len(used) + side.sum()) for side in (~y, y)]
        scores = pd.Series(chi2(x, y)[0] * np.where(rates[1] > rates[0], 1, -1), tags[used])
        tag_rows[last] = pd.concat([scores.nsmallest(100), scores.nlargest(100)])
        author_rows[last] = pd.Series(x @ scores.to_numpy(), names[authors])
    pd.concat(tag_rows).to_csv(out / "tags.csv")
    pd.concat(author_rows).to_csv(out / "authors.csv")
    return author_rows[last].to_numpy()


def likelihood(matrix: sparse.csr_array, objective: float, within: float = 1e-6) -> float:
    """Eq. 1 by torch's autograd and L-BFGS from a CA start, until it is this near to the given objective."""
    import torch

    users, members = ca(matrix, 3)
    roots, followers = np.sqrt(members.std(axis=0)), matrix.sum(axis=0).astype(float)
    starts = [np.log(np.diff(matrix.indptr) / 10), np.log(followers / len(users)) + 1, users / roots, members / roots]
    # Each member has far more data than each user, so their parameters are scaled to match.
    unit = torch.tensor(np.sqrt(10 / followers), dtype=torch.float32)
    a, b, x, z = (torch.tensor(np.ascontiguousarray(start), dtype=torch.float32) for start in starts)
    parameters = [part.requires_grad_() for part in (a, b / unit, x, z / unit[:, None])]
    precision, values = torch.tensor(0.25 + 0.1 * followers), [np.inf]

    def closure() -> float:
        optimizer.zero_grad()
        total = 0.0
        for first in range(-1000, len(users), 1000):
            a, b, x, z = parameters[0], parameters[1] * unit, parameters[2], parameters[3] * unit[:, None]
            if first < 0:
                loss = ((a**2).sum() / 25 + (b**2).sum() / 100 + (x**2).sum() + (precision * (z**2).sum(1)).sum()) / 2
            else:
                a, x = a[first : first + 1000], x[first : first + 1000]
                logits = (a - (x**2).sum(1) / 2)[:, None] + (b - (z**2).sum(1) / 2) + x @ z.T
                follows = torch.tensor(matrix[first : first + 1000].toarray(), dtype=torch.float32)
                loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, follows, reduction="sum")
            loss.backward()
            total += loss.item()
        values.append(total)
        return total

    optimizer = torch.optim.LBFGS(parameters, max_iter=5, max_eval=50, history_size=20, line_search_fn="strong_wolfe")
    while min(values) > objective * (1 + within) and len(values) < 1000:
        optimizer.step(closure)
    return min(values)
