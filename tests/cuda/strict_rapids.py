"""Stand-ins for the few cuDF and cuML calls that polargpu makes, with the keywords of release 26.10."""

import importlib.machinery
import re
import types
import warnings

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import sklearn.linear_model

from tests.cuda.strict_cupy import wrap


class Series(pd.Series):
    _constructor = property(lambda self: Series)

    def factorize(self):
        codes, distinct = pd.factorize(pd.Series(self))
        return wrap(codes), Series(distinct)

    def to_arrow(self):
        return pa.array(self.tolist(), from_pandas=True)


class DataFrame(pd.DataFrame):
    _constructor = property(lambda self: DataFrame)
    _constructor_sliced = Series


def _files(path):
    """cuDF hands a name to fsspec, which takes it as a pattern (get_reader_filepath_or_buffer in ioutils.py)."""
    paths = fsspec.core.get_fs_token_paths([path], mode="rb")[2]
    if not paths:
        raise FileNotFoundError(f"{[path]} could not be resolved to any files")
    return paths


def _rows(text, sep):
    """A quote that opens a cell holds to the next lone quote, or to the file's end (csv_gpu.cu)."""
    mark = re.escape(sep)
    row = []
    for quoted, rest, end in re.findall(rf'(?:"((?:[^"]|"")*+)"?)?([^{mark}\n]*?)({mark}|\r?\n|\Z)', text):
        row.append(quoted.replace('""', '"') + rest)
        if end != sep:
            yield row
            row = []


def read_csv(path, *, sep, names, header, skiprows, dtype, na_filter):
    """Like cuDF, pads short rows, cuts long ones and lets an open quote swallow rows, all without a word."""
    assert (header, na_filter, set(dtype.values())) == (None, False, {"str"})
    (path,) = _files(path)  # several are a ValueError in cuDF too
    with open(path, encoding="utf-8", errors="replace", newline="") as file:
        rows = [row for row in list(_rows(file.read(), sep))[skiprows:] if row != [""]]
    return DataFrame([(row + [None] * len(names))[: len(names)] for row in rows], columns=names, dtype="str")


def read_parquet(path, *, columns, use_pandas_metadata):
    frames = [pd.read_parquet(file, columns=columns, dtype_backend="numpy_nullable") for file in _files(path)]
    return DataFrame(pd.concat(frames, ignore_index=True))


class LogisticRegression:
    """Has scikit-learn's optimum. With `most_iterations` it stops early and says nothing, as cuML may."""

    most_iterations = 10_000

    def __init__(self, *, tol, max_iter, output_type):
        assert output_type == "numpy"
        self.options = {"tol": tol, "max_iter": min(max_iter, self.most_iterations)}

    def fit(self, x, y, sample_weight=None):
        assert x.dtype == y.dtype == sample_weight.dtype == np.float64
        with warnings.catch_warnings(action="ignore"):
            model = sklearn.linear_model.LogisticRegression(**self.options).fit(x, y, sample_weight)
        self.coef_, self.intercept_ = model.coef_, model.intercept_


def _module(name, **contents):
    module = types.ModuleType(name)
    vars(module).update(contents, __spec__=importlib.machinery.ModuleSpec(name, None), __version__="stand-in")
    return module


MODULES = {
    "cudf": _module(
        "cudf",
        read_csv=read_csv,
        read_parquet=read_parquet,
        DataFrame=DataFrame,
        Series=Series,
        Index=Series,
        concat=pd.concat,
    ),
    "cuml": _module("cuml", LogisticRegression=LogisticRegression),
}
