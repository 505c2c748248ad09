"""A stand-in for CuPy: NumPy underneath, but as strict about host and device as the real one or more.

Every name and keyword is checked against the installed CuPy, which imports without a driver.
"""

import contextlib
import importlib.machinery
import inspect
import operator
import re
import types

import cupy as real_cupy
import cupyx as real_cupyx
import cupyx.scipy.sparse as real_sparse
import numpy as np
import scipy.sparse

from tests.cuda import emulator

launches = []
allocators = []
_UFUNC_KEYWORDS = {"out", "dtype", "casting"}


def check_keywords(real, keywords):
    if isinstance(real, real_cupy.ufunc) or type(real).__name__ == "_FusionUfunc":
        allowed = _UFUNC_KEYWORDS
    else:
        try:
            allowed = set(inspect.signature(real).parameters)
        except ValueError:  # a compiled function has its signature on the first line of its docstring
            allowed = set(re.findall(r"\w+", real.__doc__.splitlines()[0]))
    if unknown := set(keywords) - allowed:
        raise TypeError(f"CuPy's {real.__name__} takes no {unknown}")


def unwrap(value):
    if isinstance(value, DeviceArray):
        return value._host
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was used as a device operand")
    return type(value)(map(unwrap, value)) if type(value) in (list, tuple) else value


def wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return DeviceArray(np.asarray(value))
    return tuple(map(wrap, value)) if isinstance(value, tuple | list) else value


def checked(real, function):
    def call(*arguments, **keywords):
        check_keywords(real, keywords)
        return wrap(function(*unwrap(arguments), **{name: unwrap(value) for name, value in keywords.items()}))

    return call


class DeviceArray:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, host):
        assert host.dtype.kind in "biuf"
        self._host = host

    def __array__(self, *arguments, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def get(self):
        return self._host.copy()

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        real, value = getattr(real_cupy.ndarray, name), getattr(self._host, name)
        return checked(real, value) if callable(value) else wrap(value)

    def __getitem__(self, index):
        return wrap(self._host[unwrap(index)])

    def __setitem__(self, index, value):
        self._host[unwrap(index)] = unwrap(value)

    def __iter__(self):
        return (self[row] for row in range(len(self)))


def _operator(name):
    return lambda self, *others: wrap(getattr(self._host, name)(*unwrap(others)))


for _name in ["add", "sub", "mul", "truediv", "floordiv", "pow", "matmul", "and", "or", "mod", "rshift"]:
    for _form in ("", "r", "i"):
        setattr(DeviceArray, f"__{_form}{_name}__", _operator(f"__{_form}{_name}__"))
for _name in ["lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert", "len", "int", "float", "bool"]:
    setattr(DeviceArray, f"__{_name}__", _operator(f"__{_name}__"))


class Namespace(types.ModuleType):
    def __init__(self, real, host, **overrides):
        super().__init__(real.__name__)
        self.__spec__ = importlib.machinery.ModuleSpec(real.__name__, None)
        for name in overrides:
            getattr(real, name)
        vars(self).update(overrides, _real=real, _host=host)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        real, host = getattr(self._real, name), getattr(self._host, name)
        function = checked(real, host)
        if isinstance(host, np.ufunc):
            function.at = checked(real.at, host.at)
        return function


def _upload(name):
    def upload(values, *arguments, **keywords):
        check_keywords(getattr(real_cupy, name), keywords)
        if isinstance(values, DeviceArray):
            return wrap(getattr(np, name)(values._host, *arguments, **keywords))
        return wrap(np.array(values, *arguments, **keywords))

    return upload


def _uninitialised(shape, dtype=float):
    return np.full(shape, np.nan if np.dtype(dtype).kind == "f" else 123456789).astype(dtype)


class RawModule:
    def __init__(self, *, code):
        self.code = code

    def get_function(self, name):
        def kernel(grid, block, arguments):
            assert all(isinstance(argument, DeviceArray | np.generic) for argument in arguments)
            launches.append(name)
            emulator.launch(self.code, name, *grid, *block, unwrap(arguments))

        return kernel


class SparseMatrix:
    """Has only what the CUDA path uses."""

    def __init__(self, parts, shape=None):
        if isinstance(parts, tuple):
            data, indices, indptr = unwrap(parts)
            assert (data.dtype, indices.dtype, indptr.dtype) == (np.float64, np.int32, np.int32)
            parts = scipy.sparse.csr_array((data, indices, indptr), shape=shape)
            parts.check_format()
        self._host = parts

    T = property(lambda self: SparseMatrix(self._host.T))

    def tocsr(self):
        return SparseMatrix(self._host.tocsr())

    def __matmul__(self, dense):
        assert dense.dtype == np.float64
        return wrap(operator.matmul(self._host, unwrap(dense)))


def _errstate(**keywords):
    check_keywords(real_cupyx.errstate, keywords)
    return contextlib.nullcontext()


_runtime = Namespace(
    real_cupy.cuda.runtime,
    None,
    getDevice=lambda: 0,
    driverGetVersion=lambda: 13000,
    runtimeGetVersion=lambda: 13000,
    getDeviceProperties=lambda device: {"name": b"stand-in"},
)
MODULES = {
    "cupy": Namespace(
        real_cupy,
        np,
        __version__="stand-in",
        ndarray=DeviceArray,
        array=_upload("array"),
        asarray=_upload("asarray"),
        empty=checked(real_cupy.empty, _uninitialised),
        RawModule=RawModule,
        get_default_memory_pool=lambda: types.SimpleNamespace(free_all_blocks=lambda: None, malloc="the pool"),
        linalg=Namespace(real_cupy.linalg, np.linalg),
        cuda=Namespace(real_cupy.cuda, None, runtime=_runtime, set_allocator=allocators.append),
    ),
    "cupyx": Namespace(real_cupyx, None, errstate=_errstate),
    "cupyx.scipy.sparse": Namespace(real_sparse, None, csr_matrix=SparseMatrix),
}
