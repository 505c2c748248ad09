"""Stand-ins for the few cuDF and cuML calls that polargpu makes, with the keywords of release 26.10."""

import csv
import importlib.machinery
import types
import warnings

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


def read_csv(path, *, sep, names, header, skiprows, dtype, na_filter):
    """Like cuDF, pads short rows and cuts long ones without a word."""
    assert (header, na_filter, set(dtype.values())) == (None, False, {"str"})
    with open(path, encoding="utf-8", errors="replace", newline="") as file:
        rows = [row for row in csv.reader(file, delimiter=sep) if row][skiprows:]
    return DataFrame([(row + [None] * len(names))[: len(names)] for row in rows], columns=names, dtype="str")


def read_parquet(path, *, columns, use_pandas_metadata):
    return DataFrame(pd.read_parquet(path, columns=columns, dtype_backend="numpy_nullable"))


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
