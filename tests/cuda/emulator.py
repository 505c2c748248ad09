"""Compiles a .cu file's own text with g++ and calls its kernels on NumPy arrays."""

import ctypes
import os
import re
import subprocess
import tempfile
from functools import cache
from itertools import takewhile
from pathlib import Path

import numpy as np

HEADER = Path(__file__).with_name("emulator.h")
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "--param=asan-stack=0", "-g"]


@cache
def build(code):
    entries = "".join(
        f'extern "C" void run_{name}(unsigned b, unsigned t, void** a) {{ emulator::launch({name}, b, t, a); }}\n'
        f'extern "C" const int* sizes_{name}() {{ return emulator::sizes({name}); }}\n'
        for name in re.findall(r"__global__ void (\w+)", code)
    )
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernels.so")
        command = ["g++", "-std=c++20", "-O1", "-shared", "-fPIC", "-include", HEADER, "-x", "c++", "-", "-o", library]
        subprocess.run(
            command + SANITIZERS * ("POLARGPU_SANITIZE" in os.environ),
            input=(code + entries).encode(),
            env={name: value for name, value in os.environ.items() if name != "LD_PRELOAD"},
            check=True,
        )
        return ctypes.CDLL(str(library))


def launch(code, name, blocks, threads, arguments):
    """Arguments are arrays, passed by address, and NumPy scalars."""
    assert blocks > 0
    assert 0 < threads <= 1024
    assert threads % 32 == 0
    library = build(code)
    values = [np.array(a.ctypes.data if isinstance(a, np.ndarray) else a) for a in arguments]
    sizes = getattr(library, f"sizes_{name}")
    sizes.restype = ctypes.POINTER(ctypes.c_int)
    assert [value.itemsize for value in values] == list(takewhile(bool, sizes())), f"{name}: wrong arguments"
    addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
    getattr(library, f"run_{name}")(blocks, threads, addresses)
