"""The same work as an expert would write it with CuPy, torch and transformers. Host data in and out."""

import math
from typing import Any

import numpy as np
from scipy import sparse


def _scaled_on_gpu(matrix: sparse.csr_array) -> tuple[Any, Any, Any]:
    """diag(r)^-1/2 A diag(c)^-1/2, whose singular triplets after the first are those of CA."""
    import cupy as cp
    from cupyx.scipy.sparse import csr_matrix

    indices, indptr = cp.asarray(matrix.indices), cp.asarray(matrix.indptr)
    scaled = csr_matrix((cp.ones(matrix.nnz), indices, indptr), shape=matrix.shape)
    rows, columns = cp.diff(indptr).astype(float) ** -0.5, cp.bincount(indices).astype(float) ** -0.5
    scaled.data = rows[scaled.tocoo().row] * columns[indices]
    return scaled, rows * math.sqrt(matrix.nnz), columns * math.sqrt(matrix.nnz)


def _coordinates(u: Any, s: Any, v: Any, rows: Any, columns: Any) -> tuple[np.ndarray, np.ndarray]:
    axes = (-s).argsort()[1:4]
    return ((u * s)[:, axes] * rows[:, None]).get(), ((v * s)[:, axes] * columns[:, None]).get()


def ca_svds(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    from cupyx.scipy.sparse.linalg import svds

    scaled, rows, columns = _scaled_on_gpu(matrix)
    u, s, vt = svds(scaled, k=4, tol=1e-8)
    return _coordinates(u, s, vt.T, rows, columns)


def ca_lowrank(matrix: sparse.csr_array, iterations: int) -> tuple[np.ndarray, np.ndarray]:
    import cupy as cp
    import torch

    scaled, rows, columns = _scaled_on_gpu(matrix)
    parts = map(torch.from_dlpack, (scaled.indptr, scaled.indices, scaled.data))
    u, s, v = torch.svd_lowrank(torch.sparse_csr_tensor(*parts, size=matrix.shape), q=24, niter=iterations)
    return _coordinates(*map(cp.from_dlpack, (u, s, v)), rows, columns)


def der(columns: np.ndarray) -> np.ndarray:
    import cupy as cp

    n, indices = len(columns), []
    ranks = (2 * cp.arange(1, n + 1) - 1) / n - 1
    for column in cp.asarray(columns.T):
        x = cp.sort(column)
        h = 4.7 * n**-0.5 * float(x.std(ddof=1)) * 0.5**0.1
        counts, edges = cp.histogram(x, 1 << 16)
        step = float(edges[1] - edges[0])
        window = cp.exp(-((cp.arange(-int(6 * h / step), int(6 * h / step) + 1) * step / h) ** 2) / 2)
        density = cp.convolve(counts.astype(float), window, "same") / (n * h * math.sqrt(2 * math.pi))
        alienation = x.mean() + x * ranks - (2 * cp.cumsum(x) - x) / n
        indices.append((cp.sqrt(cp.interp(x, edges[:-1] + step / 2, density)) * alienation).mean())
    return cp.stack(indices).get()


def sentiment(texts: list[str], name: str) -> np.ndarray:
    """Half precision, batches sorted by length, loading and tokenising included."""
    import torch
    import transformers

    from polargpu.models.classifier import PLANLESS_ATTENTION

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float16).cuda()
    ids = tokenizer(texts, truncation=True, max_length=512, return_attention_mask=False)["input_ids"]
    order, classes = np.argsort(list(map(len, ids))), []
    with torch.inference_mode(), torch.nn.attention.sdpa_kernel(PLANLESS_ATTENTION):
        for batch in np.array_split(order, len(order) // 2048 + 1):
            padded = np.zeros((len(batch), len(ids[batch[-1]])), dtype=np.int64)
            for row, text in zip(padded, batch, strict=True):
                row[: len(ids[text])] = ids[text]
            tokens = torch.from_numpy(padded).cuda()
            classes.append(model(input_ids=tokens, attention_mask=tokens != 0).logits.argmax(dim=1))
    return torch.cat(classes).cpu().numpy()[np.argsort(order)] + 1


def entailment(texts: list[str], claims: list[str], name: str) -> np.ndarray:
    """Each pair's logits. Half precision, batches sorted by length, loading and tokenising included."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float16).cuda()
    ids = tokenizer(texts, claims, truncation=True, max_length=512)["input_ids"]
    order, logits = np.argsort(list(map(len, ids))), []
    with torch.inference_mode():
        for batch in np.array_split(order, len(order) // 1024 + 1):
            padded = tokenizer.pad({"input_ids": [ids[row] for row in batch]}, return_tensors="pt")
            logits.append(model(**padded.to("cuda")).logits)
    return torch.cat(logits).float().cpu().numpy()[np.argsort(order)]
