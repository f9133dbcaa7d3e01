"""The array type, and the ways in which functions on arrays are compiled."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core.ccallback import CFunc
from numba.core.sigutils import normalize_signature
from numba.extending import register_jitable
from numpy.typing import NDArray

from bayesreg.kernel_cache import KernelCache

# A later release of Numba gets its own compiler. It may lack even the names that ours imports.
NEWEST_TESTED = (0, 68)
if numba.version_info.short <= NEWEST_TESTED:
    from bayesreg.kernel_compiler import KernelCompiler as Compiler
else:
    from numba.core.compiler import Compiler  # type: ignore[no-redef]

Array = NDArray[Any]

# Sums may be reordered, which lets loops use vector instructions. NaN and infinity keep their
# meaning, because the samplers reject a proposal by comparing with them.
_OPTIONS = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz"}}
_JIT_OPTIONS = _OPTIONS | {"no_cfunc_wrapper": True, "pipeline_class": Compiler}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function on first use, keep it on disk, and let it run beside other threads."""
    options |= _JIT_OPTIONS | {"nogil": True}
    compiled = numba.njit(**options)(function)
    compiled._cache = KernelCache(function, options)
    return compiled


def lean_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that makes no arrays. It counts no references, so its steps are cheap to call."""
    return kernel(function, _nrt=False)


def step(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It needs no Python entry, so compiles sooner."""
    return numba.njit(no_cpython_wrapper=True, **_JIT_OPTIONS)(function)


def inline_step(function: Callable[..., Any]) -> Any:
    """A step of an inner loop, whose arguments would cost more to pass than to use."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_JIT_OPTIONS)(function)


def short_loops(function: Any) -> Any:
    """Put this beneath `kernel` or `step` if the function's own loops are short or seldom run.

    They get no vector instructions, for which LLVM writes and optimises three copies of a loop.
    """
    function.short_loops = True
    return function


def shared(function: Callable[..., Any]) -> Any:
    """Leave a function to Python, where it takes arrays, and let kernels call it on numbers."""
    return register_jitable(**_JIT_OPTIONS)(function)


def plug_in(signature: str) -> Callable[[Callable[..., Any]], Any]:
    """Decorate a function that a kernel takes as an argument; call the result to get it.

    A kernel sees only the signature, so one cached copy of it serves every family and prior.
    """
    return lambda function: staticmethod(cache(lambda: callback(function, signature)))


def callback(function: Callable[..., Any], signature: str, cached: bool = True) -> Any:
    """Compile a function at once, for a kernel to take as an argument."""
    compiled = CFunc(function, normalize_signature(signature), {}, dict(_OPTIONS), Compiler)
    if cached:
        compiled._cache = KernelCache(function, _JIT_OPTIONS)
    compiled.compile()
    # Numba would otherwise work out the type anew, in Python, at each call of a kernel.
    compiled._numba_type_ = numba.typeof(compiled)
    return compiled
