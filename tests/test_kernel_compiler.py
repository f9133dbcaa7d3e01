"""The shortcuts through Numba's compiler change no meaning, and leave no trace."""

import gc
import re
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numba
import numpy as np
import pytest

from bayesreg.arrays import callback, kernel, lean_kernel, short_loops, step
from bayesreg.families import FAMILIES
from bayesreg.families.row_loops import SIGNATURES

pytestmark = pytest.mark.versions
GENERATOR = numba.core.registry.cpu_target.target_context.codegen()


class Nest(NamedTuple):
    pair: Any
    first: bool


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def only(compiled):
    (result,) = compiled.overloads.values()
    return result


def patched():
    core = numba.core
    return (
        *(GENERATOR._library_class, core.compiler.Compiler.define_pipelines, core.base._has_loc),
        *(core.typeinfer.CallConstraint.resolve, core.postproc.PostProcessor.run),
        *(numba.types.Function.get_call_type, core.runtime.context.NRTContext.get_meminfos),
    )


def test_only_the_kernel_becomes_machine_code():
    """If this fails on a new Numba, run the whole suite with `NEWEST_TESTED` raised to it."""
    inner = step(lambda x: x + 1)
    outer = kernel(lambda x: 2 * inner(x))
    assert outer(1) == 4
    made = [only(f).library._compiled for f in (inner, outer)]
    assert made == [False, True]
    assert numba.njit(lambda x: 3 * inner(x))(1) == 6


def test_arguments_and_their_fields_are_read_without_counting_references():
    @step
    def read(nest):
        left, right = nest.pair
        return left[0] + right[0] + nest.pair[1][1]

    assert kernel(lambda nest: read(nest))(Nest((np.ones(2), np.arange(2)), True)) == 2
    assert not re.search(r"call .*@NRT_(in|de)cref", only(read).library.get_llvm_str())


def test_a_loop_of_unknown_length_is_not_copied():
    @kernel
    def chain(x, count):
        for k in range(count):
            x = np.sqrt(x + k)
        return x

    assert chain(4.0, 2) == np.sqrt(3)
    assert len(re.findall(r"call .*sqrt", only(chain).library.get_llvm_str())) == 1


def indexing(x, first, last):
    total, visited = 0.0, 0
    for k in range(first, last):
        plane, row = x[k], x[k, np.uint8(1)]
        x[k, -1, first] = k > 0
        x[0, 1, 2] += row[-1] ** 2
        total += plane[1, k] + plane.size + row.shape[0]
    for k in range(last, first, -2):
        visited = 10 * visited + k
    for j in range(np.uint64(2), np.uint64(last + 3)):
        visited += np.int64(j)
    steps = iter(range(5))
    for k in steps:
        if k == 1:
            break
    for k in range(first, last):
        if k == 0:
            continue
        if k == 2:
            break
        visited = 3 * visited + k
    else:
        visited = -visited
    for k in range(last):
        last += k
    return total, visited, last, next(steps), x[1], x[-1, 2]


@pytest.mark.parametrize(
    "arranged",
    [
        np.copy,
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=1)[:, ::-2],
        lambda x: x % 7 < 3,
        pytest.param(lambda x: x.astype(np.float32), marks=pytest.mark.thorough),
    ],
)
def test_indices_and_ranges_mean_what_they_do_in_python(arranged):
    compiled, x = kernel(indexing), np.arange(120.0).reshape(4, 5, 6)
    for ends in ((-2, 3), (-3, 2), (2, 2), (3, -3)):
        ours, theirs = arranged(x), arranged(x)
        references = sys.getrefcount(ours)
        np.testing.assert_equal(compiled(ours, *ends), indexing(theirs, *ends))
        np.testing.assert_equal(ours, theirs)
        assert sys.getrefcount(ours) == references


def unusual(x, scalar):
    total = 0
    for k in range(3):
        while True:
            total += k + 1
            if total % 2:
                break
            k = 0
    try:
        for k in range(4):
            total += x[k]
            if k == 2:
                raise ValueError
    except Exception:
        total *= 2
    scalar[()] = total
    return total


def test_loops_within_other_control_flow_and_arrays_without_axes_work_too():
    scalar = np.array(0)
    assert kernel(unusual)(np.arange(4), scalar) == scalar == unusual(np.arange(4), np.array(0))


def test_a_row_keeps_its_array_alive_and_no_longer():
    compiled, x = kernel(lambda x: x[-1][1]), np.arange(8).reshape(2, 2, 2).copy()
    row, alive = compiled(x), weakref.ref(x)
    del x
    assert (alive() is not None, row.tolist()) == (True, [6, 7])
    del row
    assert alive() is None


def test_only_loops_that_are_called_short_go_without_vector_instructions():
    def squares(x):
        total = 0.0
        for i in range(x.size):
            total += x[i] ** 2
        return total

    for vectorised in (True, False):
        compiled = kernel(squares) if vectorised else lean_kernel(short_loops(squares))
        assert compiled(np.arange(4.0)) == 14
        assert ("x double>" in only(compiled).library.get_llvm_str()) == vectorised


def choose(nest, other):
    kept = nest.pair[-1]
    if nest.first:
        kept = nest.pair[0]
    for _ in range(2):
        other, kept = kept, other
    return kept, other, nest.pair, nest[0][1]


def test_arrays_that_are_passed_on_live_as_long_as_they_should():
    inner = step(choose)

    @kernel
    def outer(given, first):
        found = inner(Nest((given, given + 1), first), given + 2)
        litter = given * 0  # takes the place of whatever was freed too soon
        return found, litter

    given = np.ones(3)
    before = sys.getrefcount(given)
    for first in (True, False):
        expected = choose(Nest((np.ones(3), given + 1), first), given + 2)
        np.testing.assert_equal(outer(given, first)[0], expected)
    assert sys.getrefcount(given) == before


def test_a_step_raises_with_the_values_that_it_saw():
    @step
    def check(x):
        if x < 0:
            raise ValueError("negative", x)

    with pytest.raises(ValueError, match="'negative', -3"):
        kernel(lambda x: check(x))(-3)


@pytest.mark.thorough
def test_a_user_s_family_may_call_anything_that_numba_compiles():
    @numba.njit
    def even(n):
        if n == 0:
            return True
        return odd(n - 1)

    @numba.njit
    def odd(n):
        if n == 0:
            return False
        return even(n - 1)

    @step
    def each(x):
        yield x[0]
        yield x[1]

    doubled = numba.vectorize(lambda x: 2 * x)

    @numba.njit
    def guarded(x):
        found = {k: x + k for k in range(2)}
        try:
            return np.array([found[k] for k in range(3)]).sum()
        except Exception:
            return sorted([2 * x, x], key=lambda value: -value)[1] - x

    def outer(x):
        total = doubled(x) + even(4) + guarded(x)
        for value in each(np.full(2, x)):
            total += value
        return total

    assert callback(outer, "f8(f8)", cached=False).ctypes(1.5) == 7
    assert (doubled(np.ones(2)).sum(), odd(3)) == (4, True)


@pytest.mark.thorough
@pytest.mark.parametrize("loop", ["log_likelihood", "force"])
def test_loops_over_rows_keep_their_vector_instructions(loop):
    compiled = callback(getattr(FAMILIES["logistic"].row_loops(), loop), SIGNATURES[loop], False)
    assert re.search(r"fdiv .*<\d+ x (float|double)>", compiled.inspect_llvm())


@pytest.mark.parametrize("collecting", [True, False])
def test_threads_and_failures_leave_numba_and_the_collector_as_they_were(collecting):
    inner = step(lambda x: x + 1)

    def work(k):
        if k == 0:
            with pytest.raises(numba.TypingError):
                kernel(lambda x: inner(x).missing)(1)
            return 2
        compiled = (kernel if k % 2 else numba.njit)(lambda x: inner(x) + 1)
        result = compiled(k)
        assert k % 2 or type(only(compiled).library).__module__.startswith("numba")
        return result

    usual = patched()
    (gc.enable if collecting else gc.disable)()
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(work, range(5))) == [2, 3, 4, 5, 6]
        assert (patched(), gc.isenabled()) == (usual, collecting)
    finally:
        gc.enable()
