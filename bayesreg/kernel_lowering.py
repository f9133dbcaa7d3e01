"""From Numba's typed statements to LLVM's instructions, in a fraction of Numba's own number.

Each instruction is built in Python, printed, parsed and optimised, so compiling takes time in
proportion to them. What kernels do most is written out here, and the rest is left to Numba.
"""

import operator
from collections import defaultdict
from functools import cache
from typing import Any

from numba.core import cgutils, ir, lowering, types
from numba.core.lowering import llvmlite
from numba.np import arrayobj

MOST_INLINED_BLOCKS = 15  # a loop has about three
_NUMBER = types.Number | types.Boolean
_RANGES = types.range_state64_type, types.unsigned_range_state64_type
_ZERO, _ONE = map(llvmlite.ir.IntType(64), (0, 1))
_SQUARE = types.literal(2)


class _BorrowingLower(lowering.Lower):
    """Read arguments, and the fields of tuples among them, where they are.

    Numba copies each into a variable, and counts a reference to every array in it. The caller
    holds one throughout, so a variable that is never assigned anything else needs neither.
    """

    def init(self) -> None:
        models = self.context.data_model_manager
        self._counted = cache(lambda kind: bool(models[kind].contains_nrt_meminfo()))
        self._assigned = defaultdict(list)
        for block in self.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                self._assigned[assignment.target.name].append(assignment.value)
        # A generator outlives the call.
        names = [] if self.generator_info else list(self._assigned)
        self._borrowed = {name: path for name in names if (path := self._path(name))}
        for block in self.blocks.values():
            block.body = list(filter(self._matters, block.body))
        super().init()

    def _matters(self, line: Any) -> bool:
        if isinstance(line, ir.Del):
            return line.value not in self._borrowed and self._counted(self.typeof(line.value))
        return not isinstance(line, ir.Assign) or line.target.name not in self._borrowed

    def _path(self, name: str) -> list[int] | None:
        """The argument that a variable always is, followed by the fields within it, if any."""
        if len(self._assigned[name]) != 1:
            return None
        (value,), kind = self._assigned[name], self.typeof(name)
        if isinstance(value, ir.Arg):
            return [value.index] if kind == self.fndesc.argtypes[value.index] else None
        operation = value.op if isinstance(value, ir.Expr) else None
        if isinstance(value, ir.Var) or operation == "exhaust_iter":
            source = (value.value if operation else value).name
            return self._path(source) if kind == self.typeof(source) else None
        if operation in ("getattr", "static_getitem"):
            whole = self.typeof(value.value.name)
            if isinstance(whole, types.BaseTuple) and (path := self._path(value.value.name)):
                by_name = operation == "getattr"
                keys = getattr(whole, "fields", ()) if by_name else range(len(whole))
                key = value.attr if by_name else value.index
                if key in keys and kind == whole[keys.index(key)]:
                    return [*path, keys.index(key)]
        return None

    def loadvar(self, name: str) -> Any:
        if name not in self._borrowed:
            return super().loadvar(name)
        position, *fields = self._borrowed[name]
        argument = self.fnargs[position]
        return self.builder.extract_value(argument, fields) if fields else argument


class _FoldingBuilder(llvmlite.ir.IRBuilder):
    def extract_value(self, whole: Any, keys: Any, name: str = "") -> Any:
        """A field of a structure that was put together in this function costs no instruction."""
        for key in keys if isinstance(keys, tuple | list) else [keys]:
            while isinstance(whole, llvmlite.ir.InsertValue) and whole.indices[0] != key:
                whole = whole.aggregate
            known = isinstance(whole, llvmlite.ir.InsertValue) and len(whole.indices) == 1
            whole = whole.value if known else super().extract_value(whole, key, name)
        return whole


class _DirectLower(_BorrowingLower):
    """Index arrays and run through ranges without copying either to the stack at each use."""

    def setup_function(self, description: Any) -> None:
        super().setup_function(description)
        self.builder.__class__ = _FoldingBuilder

    def alloca_lltype(self, name: str, kind: Any, datamodel: Any = None) -> Any:
        """Without asking LLVM for its size, which only a debugger needs."""
        return cgutils.alloca_once(self.builder, kind, name=name)

    def decref(self, kind: Any, value: Any) -> None:
        if self._counted(kind):
            super().decref(kind, value)

    def lower_inst(self, line: Any) -> None:
        if isinstance(line, ir.SetItem | ir.StaticSetItem):
            kind, count = self.typeof(line.target.name), self._integers(line.target, _index(line))
            if count and count == kind.ndim and isinstance(self.typeof(line.value.name), _NUMBER):
                value = self._cast_var(line.value, kind.dtype)
                address = self._address(line.target, _index(line))
                arrayobj.store_item(self.context, self.builder, kind, value, address)
                return
        super().lower_inst(line)

    def lower_expr(self, result: Any, expression: Any) -> Any:
        builder, operation = self.builder, expression.op
        if operation == "call" and result in _RANGES:
            function = getattr(self.typeof(expression.func.name), "typing_key", None)
            if function is range and len(expression.args) in (1, 2) and not expression.vararg:
                ends = [_ZERO, *(self._cast_var(x, result.dtype) for x in expression.args)]
                return cgutils.make_anonymous_struct(builder, [*ends[-2:], _ONE])
        if not isinstance(source := expression._kws.get("value"), ir.Var):
            return super().lower_expr(result, expression)
        kind = self.typeof(source.name)
        if operation in ("getitem", "static_getitem"):
            count = self._integers(source, _index(expression))
            if count and (count == kind.ndim or type(result) is types.Array):
                return self._item(source, _index(expression), count, result)
        elif operation == "getattr" and type(kind) is types.Array:
            if field := {"shape": "shape", "size": "nitems"}.get(expression.attr):
                own = self.context.data_model_manager[kind].get_type(field)
                return self.context.cast(builder, self._field(source, field), own, result)
        elif operation == "getiter" and kind in _RANGES:
            start, stop, step = cgutils.unpack_tuple(builder, self.loadvar(source.name), 3)
            if step == _ONE:
                count = builder.sub(stop, start)
                count = builder.select(builder.icmp_signed(">", count, _ZERO), count, _ZERO)
                place, left = (cgutils.alloca_once_value(builder, x) for x in (start, count))
                return cgutils.make_anonymous_struct(builder, [place, stop, step, left])
        elif operation == "iternext" and kind in [x.iterator_type for x in _RANGES]:
            place, _, step, left = cgutils.unpack_tuple(builder, self.loadvar(source.name), 4)
            value, count = builder.load(place), builder.load(left)
            # Only a `for` has this operation. Nothing else enters the first block of its body.
            with builder.goto_block(body := self.blkmap[self._cur_ir_block.terminator.truebr]):
                builder.position_at_start(body)
                # Without overflow, LLVM sees that an index is never negative.
                flags = ["nsw"] if kind.yield_type.signed else []
                builder.store(builder.add(value, step, flags=flags), place)
                builder.store(builder.sub(count, _ONE, flags=["nsw"]), left)
            valid = builder.icmp_signed(">", count, _ZERO)
            return cgutils.make_anonymous_struct(builder, [value, valid])
        elif operation in ("pair_first", "pair_second") and not self._counted(kind):
            return self._field(source, operation.removeprefix("pair_"))
        return super().lower_expr(result, expression)

    def lower_binop(self, result: Any, expression: Any, operation: Any) -> Any:
        """Numba calls a function for `x ** 2`, which keeps its loop from being vectorised."""
        if operation is operator.pow and self.typeof(expression.rhs.name) == _SQUARE:
            kind = self.fndesc.calltypes[expression].return_type
            if isinstance(kind, types.Float):
                base = self._cast_var(expression.lhs, kind)
                return self.context.cast(self.builder, self.builder.fmul(base, base), kind, result)
        return super().lower_binop(result, expression, operation)

    def _field(self, variable: Any, name: str) -> Any:
        model = self.context.data_model_manager[self.typeof(variable.name)]
        return model.get(self.builder, self.loadvar(variable.name), name)

    def _integers(self, array: Any, index: Any) -> int:
        """How many integers index an array of numbers. It is 0 for any other indexing."""
        kind = self.typeof(array.name)
        if type(kind) is not types.Array or not isinstance(kind.dtype, _NUMBER):
            return 0
        if index is None or self.context.enable_boundscheck:
            return 0
        parts = by if isinstance(by := self.typeof(index.name), types.BaseTuple) else [by]
        return len(parts) if all(isinstance(part, types.Integer) for part in parts) else 0

    def _address(self, array: Any, index: Any) -> Any:
        context, builder, kind = self.context, self.builder, self.typeof(array.name)
        shape = cgutils.unpack_tuple(builder, self._field(array, "shape"))
        by, given = self.typeof(index.name), self.loadvar(index.name)
        many = isinstance(by, types.BaseTuple)
        parts = (
            zip(by, cgutils.unpack_tuple(builder, given), strict=True) if many else [(by, given)]
        )
        places = [cgutils.intp_t(0)] * kind.ndim
        for axis, part in enumerate(parts):
            places[axis] = arrayobj.fix_integer_index(context, builder, *part, shape[axis])
        data = self._field(array, "data")
        if kind.layout == "C":
            offset = places[0]
            for length, place in zip(shape[1:], places[1:], strict=True):
                offset = builder.add(builder.mul(offset, length), place)
            return builder.gep(data, [offset])
        strides = cgutils.unpack_tuple(builder, self._field(array, "strides"))
        return cgutils.get_item_pointer2(
            context, builder, data, shape, strides, kind.layout, places
        )

    def _item(self, array: Any, index: Any, count: int, result: Any) -> Any:
        """An element, or a view of the axes after the first `count`."""
        builder, kind, address = self.builder, self.typeof(array.name), self._address(array, index)
        if count == kind.ndim:
            value = arrayobj.load_item(self.context, builder, kind, address)
            return self.context.cast(builder, value, kind.dtype, result)
        owner, parent, width = (self._field(array, x) for x in ("meminfo", "parent", "itemsize"))
        shape, strides = (
            cgutils.unpack_tuple(builder, self._field(array, x))[count:]
            for x in ("shape", "strides")
        )
        size = shape[0]
        for length in shape[1:]:
            size = builder.mul(size, length, flags=["nsw"])
        axes = (cgutils.pack_array(builder, x) for x in (shape, strides))
        view = cgutils.make_anonymous_struct(builder, [owner, parent, size, width, address, *axes])
        self.incref(result, view)
        return view


def _index(line: Any) -> Any:
    """The variable that holds an index. A constant index may have none."""
    return line.index if isinstance(line.index, ir.Var) else line.index_var


class KernelLower(_DirectLower):
    """Keep LLVM from multiplying the code. Its time grows faster than a function's length."""

    def pre_lower(self) -> None:
        super().pre_lower()
        # LLVM would merge any private function that has one caller into it.
        if len(self.blocks) > MOST_INLINED_BLOCKS and not self.fndesc.inline:
            self.function.attributes.add("noinline")
        # Loops are still vectorised, and unrolled if their length is known. A loop's note starts
        # with itself.
        hints = [self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])]
        if getattr(self.func_ir.func_id.func, "short_loops", False):
            hints.append(self.module.add_metadata(["llvm.loop.isvectorized", cgutils.int32_t(1)]))
        self._loop_note = self.module.add_metadata(hints)
        self._loop_note.operands = self._loop_note, *hints
        self._begun: set[int] = set()

    def post_block(self, block: Any) -> None:
        super().post_block(block)
        self._begun.add(id(block))
        if any(id(self.blocks[k]) in self._begun for k in block.terminator.get_targets()):
            self.builder.block.terminator.set_metadata("llvm.loop", self._loop_note)
