"""The array type, and the ways in which functions on arrays are compiled."""

import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]

# Sums may be reordered, which lets loops use vector instructions. NaN and infinity keep their
# meaning, because the samplers reject a proposal by comparing with them.
_OPTIONS = {
    "cache": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}
_STEP_OPTIONS = _OPTIONS | {"cache": False, "no_cfunc_wrapper": True}


@cache
def _stamp() -> int:
    """A checksum of the files whose code can be compiled into another file's kernel."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return zlib.crc32(b"".join(filter(re.compile(rb"\n@(step|shared|inline)").search, sources)))


def _stamped(function: Callable[..., Any]) -> Callable[..., Any]:
    """Numba checks only a kernel's own file, and would run old callees after an upgrade.

    It names the cached code after the function, so the stamp goes into that name.
    """
    function.__qualname__ += f"_{_stamp():x}"
    return function


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on first use, keep it on disk, and let it run beside other threads."""
    return numba.njit(nogil=True, **_OPTIONS)(_stamped(function))


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that makes no arrays. It counts no references, so its steps are cheap to call."""
    return numba.njit(nogil=True, _nrt=False, **_OPTIONS)(_stamped(function))


def step(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It needs no Python entry, so compiles sooner."""
    return numba.njit(no_cpython_wrapper=True, **_STEP_OPTIONS)(function)


def inline_step(function: Callable[..., Any]) -> Any:
    """A step of an inner loop, whose arguments would cost more to pass than to use."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_STEP_OPTIONS)(function)


def shared(function: Callable[..., Any]) -> Any:
    """Leave a function to Python, where it takes arrays, and let kernels call it on numbers."""
    return register_jitable(**_STEP_OPTIONS)(function)


def plug_in(signature: str) -> Callable[[Callable[..., Any]], Any]:
    """Decorate a function that a kernel takes as an argument; call the result to get it.

    A kernel sees only the signature, so one cached copy of it serves every family and prior.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        compile_ = numba.cfunc(signature, **_OPTIONS)
        return staticmethod(cache(lambda: _typed(compile_(_stamped(function)))))

    return decorate


def _typed(compiled: Any) -> Any:
    """Numba would otherwise work out the type anew, in Python, at each call of a kernel."""
    compiled._numba_type_ = numba.typeof(compiled)
    return compiled
