"""Chooses the device and launches kernels. The only module that imports CuPy, cuDF or cuML."""

import importlib
import importlib.util
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from polargpu.errors import DeviceError, first_line, require_choice
from polargpu.runtime.threads import cores, thread_map
from polargpu.runtime.trust import self_check_problem

Array: TypeAlias = Any  # NumPy's or CuPy's, whichever the backend uses
T = TypeVar("T")
R = TypeVar("R")

DEVICES = ("auto", "cpu", "cuda")
KERNEL_DIR = Path(__file__).parents[1] / "_cuda"
BLOCK_THREADS = 256  # the kernels size their shared memory for this
_GPU_START_SECONDS = 5.0  # assumed, as are these, until a GPU has been timed
_STARTED_GPU_SECONDS = 0.25
INSTALL_CUPY = "install the extra that matches your driver: pip install '.[cuda13]' or '.[cuda12]'"
INSTALL_TORCH = "install a CUDA build of torch that matches your driver (pytorch.org/get-started)"
_C_TYPES = {
    "unsigned char": "bool",
    "double": "float64",
    "int": "int32",
    "long long": "int64",
    "unsigned long long": "uint64",
}


@dataclass(frozen=True)
class Backend:
    """Where arrays live. `xp` is NumPy or CuPy."""

    name: str
    reason: str
    xp: Any
    cluster: Any = None  # where passes over blocks of users, and sentiment, run instead
    considered: "list[Backend] | None" = field(default=None, compare=False, repr=False)  # with "auto": see for_work
    _resident: dict[str, tuple[np.ndarray, Array]] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def cuda(self) -> bool:
        return self.name == "cuda"

    @property
    def library(self) -> str:
        return "cupy" if self.cuda else "numpy"

    def for_work(self, core_seconds: float) -> "Backend":
        """The backend for a stage that would take one core this long. With "auto" it may be a GPU; else it is this.

        Starting CuPy and compiling its kernels takes seconds, so a short stage never touches the GPU.
        """
        start = _STARTED_GPU_SECONDS if _trusted.cache_info().currsize else _GPU_START_SECONDS
        if self.considered is None or self.cluster or core_seconds / cores() <= start:
            return self
        self.considered.append(_trusted())
        return replace(self.considered[-1])  # a copy, so that what it holds on the device goes with the stage

    def to_host(self, array: Array) -> np.ndarray:
        return array.get() if self.cuda else array

    def resident(self, array: np.ndarray) -> Array:
        """The array on the device. The last one stays there, so that stages which share it send it once.

        Without room for it, or on a cluster, it stays on the host, and each stage moves what it needs.
        """
        if not self.cuda or self.cluster:
            return array
        place = str(array.__array_interface__)
        if place not in self._resident:
            self._resident.clear()
            try:
                self._resident[place] = array, self.xp.asarray(array)  # holding it keeps its address its own
            except MemoryError:  # CuPy's OutOfMemoryError is one
                return array
        return self._resident[place][1]

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Blocks of work share the CPU's cores, or take turns on the GPU."""
        return [function(item) for item in items] if self.cuda else thread_map(function, items)

    def sparse(self, data: Array, indices: Array, indptr: Array, columns: int) -> Any:
        """A CSR matrix on the GPU, whose rows must be sorted and free of repeats."""
        from cupyx.scipy.sparse import csr_matrix

        matrix = csr_matrix((data, indices, indptr), shape=(len(indptr) - 1, columns))
        matrix.has_canonical_format = True  # CuPy's own check walks each long row with one thread
        return matrix

    def linalg(self, name: str, matrix: Array) -> Any:
        """`xp.linalg.<name>(matrix)`, raising on the failures that CuPy ignores by default."""
        if not self.cuda:
            return getattr(np.linalg, name)(matrix)
        import cupyx

        with cupyx.errstate(linalg="raise"):
            return getattr(self.xp.linalg, name)(matrix)

    def free_memory(self) -> None:
        """Hands CuPy's idle blocks back, since torch cannot use them."""
        for backend in [self, *(self.considered or ())]:
            if backend.cuda:
                backend.xp.get_default_memory_pool().free_all_blocks()

    def rapids(self, name: str) -> Any:
        """The module cudf or cuml, or None on the CPU and where it does not import."""
        return importlib.import_module(name) if self.cuda and rapids_problem(name) is None else None

    def launch(self, name: str, threads: int, *arguments: Any, size: int = 0) -> None:
        """Runs a kernel on at least `threads` threads. CuPy checks no argument, so this does.

        `size` becomes the constant SIZE, for kernels that keep arrays of that length in registers.
        """
        path, parameters = kernel_table()[name]
        checked = []
        for (dtype, is_array), argument in zip(parameters, arguments, strict=True):
            if not is_array:
                checked.append(dtype.type(argument))
            elif isinstance(argument, self.xp.ndarray) and argument.dtype == dtype and argument.flags.c_contiguous:
                checked.append(argument)
            else:
                raise TypeError(f"{name}: argument {len(checked)} must be a contiguous {dtype} device array")
        if threads:
            kernel = _compiled(self.xp, path, size).get_function(name)
            kernel((-(-threads // BLOCK_THREADS),), (BLOCK_THREADS,), tuple(checked))


@cache
def kernel_table() -> dict[str, tuple[Path, list[tuple[np.dtype, bool]]]]:
    """Each kernel's file and its parameters as (dtype, is an array), read from the C signatures."""
    table = {}
    for path in sorted(KERNEL_DIR.glob("*.cu")):
        for name, signature in re.findall(r"__global__ void (\w+)\((.*?)\)", path.read_text("utf-8"), re.S):
            parameters = re.findall(r"\s*(?:const )?([a-z ]+?)(\*?)(?: __restrict__)? \w+(?:,|$)", signature)
            table[name] = path, [(np.dtype(_C_TYPES[kind]), bool(star)) for kind, star in parameters]
    return table


@cache
def _compiled(cupy: Any, path: Path, size: int) -> Any:
    code = path.read_text("utf-8")
    return cupy.RawModule(code=f"#define SIZE {size}\n{code}" if size else code)


def kernel_problem() -> str | None:
    if kernel_table():
        return None
    return (
        "the kernel sources are missing, as when a Windows checkout loses the link polargpu/_cuda; "
        "clone with `git clone -c core.symlinks=true` and install again"
    )


@cache
def cupy_problem() -> str | None:
    """Why the CUDA path cannot run, or None. `is_available()` proves little, so this does real work."""
    if importlib.util.find_spec("cupy") is None:
        return f"CuPy is not installed; {INSTALL_CUPY}"
    if problem := kernel_problem():
        return problem
    try:
        import cupy

        trial = Backend("cuda", "", cupy)
        counts = cupy.zeros(1, dtype=np.uint64)
        trial.launch("probe", 1, counts)
        matrix = trial.sparse(cupy.ones(2), cupy.arange(2, dtype=np.int32), cupy.arange(3, dtype=np.int32), 2)
        values, _ = trial.linalg("eigh", matrix @ cupy.eye(2))
        if int(counts[0]) != BLOCK_THREADS or abs(float(values.sum()) - 2) > 1e-9:
            return "a test calculation on the GPU gave a wrong answer; check the driver"
    except Exception as error:  # drivers and their libraries fail in many types
        return f"CuPy cannot use a GPU ({first_line(error)}); check `nvidia-smi`, then {INSTALL_CUPY}"
    return None


@cache
def rapids_problem(name: str) -> str | None:
    """Why cudf or cuml cannot be used, or None."""
    if importlib.util.find_spec(name) is None:
        return "not installed; it is optional: pip install '.[rapids]'"
    if cupy_problem():  # probed first, because importing RAPIDS replaces CuPy's allocator
        return "needs a working CuPy"
    try:
        importlib.import_module(name)
        import cupy

        cupy.cuda.set_allocator(cupy.get_default_memory_pool().malloc)  # or every temporary costs a cudaMalloc
    except Exception as error:
        return f"does not import ({first_line(error)}); reinstall with pip install '.[rapids]'"
    return None


@cache
def torch_problem() -> str | None:
    """Why torch cannot use a GPU, or None."""
    import torch

    if not torch.backends.cuda.is_built():
        return f"this torch is a CPU build; {INSTALL_TORCH}"
    try:
        ones = torch.ones(8, 8, dtype=torch.float16, device="cuda")
        (ones @ ones).cpu()
    except Exception as error:
        return f"torch cannot use a GPU ({first_line(error)}); check `nvidia-smi`, then {INSTALL_TORCH}"
    return None


def _usable(device: str, probe: Callable[[], str | None]) -> tuple[str, str]:
    require_choice("device", device, DEVICES)
    problem = None if device == "cpu" else probe()
    if device != "auto":
        if problem:
            raise DeviceError(f"Device cuda is unusable: {problem}. Or run with --device cpu.")
        return device, "as requested"
    return ("cpu", problem) if problem else ("cuda", "a GPU passed the test calculation")


@cache
def _trusted() -> Backend:
    """The GPU if it gives the CPU's answers, and else the CPU."""
    if problem := cupy_problem() or self_check_problem():
        return Backend("cpu", problem, np)
    return Backend("cuda", "a GPU gave the CPU's answers in the self-check", importlib.import_module("cupy"))


def choose(device: "str | Backend") -> Backend:
    """The backend for "auto", "cpu" or "cuda". That for "auto" is the CPU, until `for_work` finds a long stage."""
    if isinstance(device, Backend):
        return device
    if device == "auto":
        installed = importlib.util.find_spec("cupy")
        reason = "a GPU is tried only for stages that are long enough to gain" if installed else cupy_problem()
        return Backend("cpu", str(reason), np, considered=[])
    name, reason = _usable(device, cupy_problem)
    return Backend(name, reason, importlib.import_module("cupy") if name == "cuda" else np)


def choose_best(device: str) -> Backend:
    """For a cluster's worker, whose blocks stay with it: "auto" is a trusted GPU at once."""
    return choose(device).for_work(np.inf)


def choose_for_torch(device: str) -> tuple[str, str]:
    """The sentiment model's device and the reason. torch may reach a GPU when CuPy does not."""
    return _usable(device, torch_problem)


def gpu_name() -> str:
    import cupy

    return cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()
