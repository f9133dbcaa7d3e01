"""Products of rows of numbers, in explicit vector instructions.

Each row is padded to a whole number of vectors. Left to itself, LLVM gives every loop checks for
overlap and two loops for the remainder. On short rows those take most of the time, and they are
slow to compile. Where a processor's vectors are shorter than `LANES`, LLVM splits them.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from bayesreg.arrays import Array, step

LANES = 8

index = numba.uint64  # an index that cannot be negative needs no check

_VECTOR, _LANE = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)


class _Lanes(types.Type):
    """`LANES` doubles in a register."""


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def padded(*shape: int, fill: bool = True) -> Array:
    """Zeros, in rows that are lengthened so that each starts on a cache line."""
    shape = *shape[:-1], -(-shape[-1] // LANES) * LANES
    size = math.prod(shape)
    space = (np.zeros if fill else np.empty)(size + LANES)
    start = -space.ctypes.data // 8 % LANES
    return space[start : start + size].reshape(shape)


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    assert kind.layout == "C"
    # This keeps LLVM from unrolling the function's loops, which are as wide as they need to be.
    builder.function.attributes.add("optsize")
    fields = context.data_model_manager[kind]
    shape, offset = fields.get(builder, array, "shape"), at
    for axis in range(kind.ndim if kind.ndim > 1 else 0):
        place = builder.extract_value(at, axis)
        if axis:
            place = builder.add(builder.mul(offset, builder.extract_value(shape, axis)), place)
        offset = place
    first = builder.gep(fields.get(builder, array, "data"), [offset], inbounds=True)
    return builder.bitcast(
        first, ir.VectorType(context.get_data_type(kind.dtype), LANES).as_pointer()
    )


def _shuffled(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.VectorType(_LANE, len(order))(order))


def _spread(builder: Any, value: Any) -> Any:
    """A number stands for itself in every lane."""
    if value.type == _VECTOR:
        return value
    return _shuffled(builder, builder.insert_element(_VECTOR(None), value, _LANE(0)), [0] * LANES)


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """The lanes that start at array[at], which may be in single precision."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        lanes = builder.load(_address(context, builder, array, *values), align=4)
        return lanes if lanes.type == _VECTOR else builder.fpext(lanes, _VECTOR)

    return _LANES(array, at), emit


@intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Fill the lanes that start at array[at]."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, *values[:2])
        builder.store(_spread(builder, values[2]), address, align=8)

    return types.void(array, at, lanes), emit


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to bring array[at] into the cache. It may lie past the end."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        data = context.data_model_manager[array].get(builder, values[0], "data")
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[_LANE] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, _LANE(0), _LANE(3), _LANE(1)])  # to read, keep, as data

    return types.void(array, at), emit


@intrinsic
def fma(_: Any, first: Any, second: Any, third: Any) -> Any:
    """first * second + third, in each lane."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        a, b, c = (_spread(builder, value) for value in values)
        flags = ["contract", "nsz"]
        return builder.fadd(builder.fmul(a, b, flags=flags), c, flags=flags)

    return _LANES(first, second, third), emit


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum over the lanes."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        (value,), size = values, LANES
        while size := size // 2:
            halves = (_shuffled(builder, value, [*range(k, k + size)]) for k in (0, size))
            value = builder.fadd(*halves)
        return builder.extract_element(value, _LANE(0))

    return types.float64(lanes), emit


@step
def dot_rows(matrix: Array, rows: Array, count: int, vector: Array, out: Array) -> None:
    """out[:count] = matrix[rows[:count]] @ vector, four at a time. It may fill two more."""
    last = count - 1
    for i in range(0, last, 4):
        a, b = rows[index(i)], rows[index(i + 1)]
        c, d = rows[index(min(i + 2, last))], rows[index(min(i + 3, last))]
        sum_a = sum_b = sum_c = sum_d = fma(0.0, 0.0, 0.0)
        for j in range(0, vector.size, LANES):
            lanes = load(vector, j)
            sum_a = fma(load(matrix, (a, j)), lanes, sum_a)
            sum_b = fma(load(matrix, (b, j)), lanes, sum_b)
            sum_c = fma(load(matrix, (c, j)), lanes, sum_c)
            sum_d = fma(load(matrix, (d, j)), lanes, sum_d)
        out[index(i)], out[index(i + 1)] = total(sum_a), total(sum_b)
        out[index(i + 2)], out[index(i + 3)] = total(sum_c), total(sum_d)
    if count % 4 == 1:
        a, sum_a = rows[index(last)], fma(0.0, 0.0, 0.0)
        for j in range(0, vector.size, LANES):
            sum_a = fma(load(matrix, (a, j)), load(vector, j), sum_a)
        out[index(last)] = total(sum_a)


@step
def add_rows(matrix: Array, rows: Array, count: int, by: Array, start: Array, out: Array) -> None:
    """out = start + by[:count] @ matrix[rows[:count]], four at a time."""
    last = count - 1
    for i in range(0, last, 4):
        a, b = rows[index(i)], rows[index(i + 1)]
        c, d = rows[index(min(i + 2, last))], rows[index(min(i + 3, last))]
        by_a, by_b = by[index(i)], by[index(i + 1)]
        by_c = by[index(i + 2)] if i + 2 < count else 0.0
        by_d = by[index(i + 3)] if i + 3 < count else 0.0
        for j in range(0, out.size, LANES):
            lanes = load(out, j) if i else load(start, j)
            lanes = fma(by_a, load(matrix, (a, j)), fma(by_b, load(matrix, (b, j)), lanes))
            lanes = fma(by_c, load(matrix, (c, j)), fma(by_d, load(matrix, (d, j)), lanes))
            store(out, j, lanes)
    if count % 4 == 1:
        a, by_a = rows[index(last)], by[index(last)]
        for j in range(0, out.size, LANES):
            lanes = load(out, j) if last else load(start, j)
            store(out, j, fma(by_a, load(matrix, (a, j)), lanes))
    for j in range(0, 0 if count else out.size, LANES):
        store(out, j, load(start, j))
