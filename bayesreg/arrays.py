"""The array type, and the two ways in which functions on arrays are compiled."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numpy.typing import NDArray

Array = NDArray[Any]

# Sums may be reordered, which lets loops use vector instructions. NaN and infinity keep their
# meaning, because the samplers reject a proposal by comparing with them.
_OPTIONS = {
    "cache": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on first use, keep it on disk, and let it run beside other threads."""
    return numba.njit(nogil=True, **_OPTIONS)(function)


def step(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It needs no Python entry, so compiles sooner."""
    options = _OPTIONS | {"cache": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(**options)(function)


def plug_in(signature: str) -> Callable[[Callable[..., Any]], Any]:
    """Decorate a function that a kernel takes as an argument; call the result to get it.

    A kernel sees only the signature, so one cached copy of it serves every family and prior.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        return staticmethod(cache(lambda: numba.cfunc(signature, **_OPTIONS)(function)))

    return decorate
