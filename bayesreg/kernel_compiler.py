"""Numba's compiler, without the work that our kernels do not need. That shortens a first call.

All that reaches into Numba is here and in `kernel_lowering`, and is in place only while a kernel
is compiled. None of it changes what a function means, and other people's functions are compiled as
usual, unless a kernel calls them.
"""

import gc
from contextlib import ExitStack
from functools import cache
from typing import Any

from numba.core import (
    base,
    codegen,
    compiler,
    postproc,
    transforms,
    typed_passes,
    typeinfer,
    types,
)
from numba.core.codegen import ll as llvm
from numba.core.compiler_machinery import register_pass
from numba.core.runtime.context import NRTContext
from numba.core.targetconfig import ConfigStack
from numba.core.types.functions import BaseFunction
from numba.core.untyped_passes import InlineClosureLikes

from bayesreg.kernel_lowering import KernelLower

_USUAL_PIPELINES, _USUAL_OWNERS = compiler.Compiler.define_pipelines, NRTContext.get_meminfos
_USUAL_RESOLVE, _USUAL_ANALYSIS = typeinfer.CallConstraint.resolve, postproc.PostProcessor.run


class _LazyLibrary(codegen.JITCodeLibrary):
    """A function's LLVM code, which becomes machine code only if its address is asked for.

    Numba optimises and translates a step on its own, and again within each caller up to the
    kernel. Only that last copy ever runs.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._symbols: dict[str, Any] = {}
        self._waiting = self._circular = False

    def add_ir_module(self, module: Any) -> None:
        self._symbols |= module.globals
        for function in module.functions:
            # The entry from Python is long, and does little but call Python's own functions.
            if function.name.startswith("_ZN7cpython"):
                function.attributes.update(["noinline", "optnone"])
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Only move variables to registers. All of LLVM's passes follow in `_translate`."""
        if not hasattr(passes := llvm.create_new_module_pass_manager(), "add_sroa_pass"):
            super()._optimize_functions(module)  # Numba 0.61
            return
        module.data_layout = self.codegen._data_layout
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.add_refprune_pass()
        passes.run(module, self.codegen._pass_builder())

    def finalize(self) -> None:
        # All that the function reaches, with callees before their callers.
        callees = dict.fromkeys(self._linking_libraries)
        reached = [x for each in callees for x in (*each._linking_libraries, each)]
        self._linking_libraries: list[Any] = list(dict.fromkeys(reached))
        self._waiting = self._finalized = True
        # Functions that call each other in a circle do so by address.
        self._circular = any(getattr(each, "_circular", False) for each in callees) or any(
            name.startswith(codegen.RuntimeLinker.PREFIX) for name in self._symbols
        )
        if self._circular:
            self._translate()
            return
        # Numba stores a pointer to each function's Python objects at once, which needs a place.
        places = [str(x) for name, x in self._symbols.items() if name.startswith("_ZN08NumbaEnv")]
        header = str(self.codegen._create_empty_module(self.name))
        self.codegen._add_module(llvm.parse_assembly("\n".join([header, *places])))

    def _translate(self) -> None:
        self._ensure_finalized()
        if not self._waiting:
            return
        # LLVM links only what is already called.
        for library in reversed(self._linking_libraries):
            own = codegen.JITCodeLibrary._get_module_for_linking(library)
            self._final_module.link_in(own, preserve=True)
        for function in self._final_module.functions:
            # Of a private function, LLVM drops the unused arguments: most fields of a large tuple.
            if function.linkage == llvm.Linkage.linkonce_odr and function.name[:3] == "_ZN":
                function.linkage = llvm.Linkage.internal
        self._linking_libraries, self._shared_module = [], None
        self._waiting = self._finalized = False
        super().finalize()

    def _get_module_for_linking(self) -> Any:
        """For a caller that is not lazy, and for the cache."""
        self._translate()
        return super()._get_module_for_linking()

    def get_pointer_to_function(self, name: str) -> int:
        if name in self._symbols:
            self._translate()
        return int(super().get_pointer_to_function(name))

    @property
    def has_dynamic_globals(self) -> bool:
        """A cache asks this before it saves the machine code."""
        self._translate()
        return bool(super().has_dynamic_globals)


@register_pass(mutates_CFG=True, analysis_only=False)
class _LoweringPass(typed_passes.NativeLowering):
    _name = "kernel_lowering"
    lowering_class = KernelLower


def _short_pipelines(self: Any) -> list[Any]:
    """Numba's passes, with our lowering, and without those that have nothing to do."""
    state, (pipeline,) = self.state, _USUAL_PIPELINES(self)
    if state.flags.force_pyobject or state.flags.auto_parallel.enabled:
        return [pipeline]
    # Numba compiles np.empty and the like anew for each set of a caller's options. These four
    # only say how the caller is entered, so its callees see those of a step.
    seen = ConfigStack().top()
    seen.no_cpython_wrapper = seen.no_cfunc_wrapper = True
    seen.release_gil = seen.no_compile = False
    # Only a `callback` is entered from C without being entered from Python.
    if state.flags.no_cpython_wrapper and not state.flags.no_compile:
        state.flags.no_cfunc_wrapper = True
    # Fusing array expressions saves no time in code that is written as loops.
    idle = {typed_passes.NopythonRewrites}
    if state.bc and not {"MAKE_FUNCTION", "BUILD_LIST"} & {line.opname for line in state.bc}:
        idle.add(InlineClosureLikes)
    pipeline.passes = [
        (_LoweringPass if each is typed_passes.NativeLowering else each, purpose)
        for each, purpose in pipeline.passes
        if each not in idle
    ]
    pipeline.finalize()
    return [pipeline]


def _remembering(resolve: Any) -> Any:
    """Numba tries every known meaning of `+` or `[]` for each use, in each round of inference."""
    known: dict[Any, Any] = {}

    def remembered(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
        key = function, tuple(arguments)
        if keywords or (signature := known.get(key)) is None:
            signature = resolve(function, context, arguments, keywords)
            # The answer of an `overload` depends on the caller's options.
            if not keywords and function.get_impl_key(signature) is function.typing_key:
                known[key] = signature
        return signature

    return remembered


def _resolve_once(call: Any, inference: Any, variables: Any, fnty: Any) -> None:
    """Each round of inference goes through all calls, although few have new arguments."""
    seen = fnty, typeinfer.fold_arg_vars(variables, call.args, call.vararg, call.kws)
    if seen != getattr(call, "settled", None):
        _USUAL_RESOLVE(call, inference, variables, fnty)
        # The type of an empty list, or of a recursion, is found from what follows it.
        precise = call.signature is not None and call.signature.return_type.is_precise()
        call.settled = seen if precise and not isinstance(fnty, types.RecursiveCall) else None


def _analyse_lazily(self: Any, emit_dels: bool = False, extend_lifetimes: bool = False) -> None:
    """Numba works out where variables live after most passes. Kernels need it after the last."""
    ours = str(self.func_ir.func_id.modname).startswith(f"{__package__}.")
    if emit_dels or self.func_ir.is_generator or not ours:
        _USUAL_ANALYSIS(self, emit_dels, extend_lifetimes)
    else:
        self.func_ir.blocks = transforms.canonicalize_cfg(self.func_ir.blocks)
        self.func_ir.variable_lifetime = postproc.VariableLifetime(self.func_ir.blocks)


def _array_owners(self: Any, builder: Any, kind: Any, value: Any) -> Any:
    """To count a reference, Numba takes out every field of an array, down to each stride."""
    if type(kind) is types.Array:
        return [(kind, builder.extract_value(value, 0))]
    return _USUAL_OWNERS(self, builder, kind, value)


class KernelCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        """Compile a function and all that it calls. Numba holds its lock, so no other thread does.

        The garbage collector would pass over the growing syntax trees again and again.
        """
        if compiler.Compiler.define_pipelines is _short_pipelines:
            return super().compile_extra(function)
        with ExitStack() as undo:
            for owner, name, replacement in (
                (self.state.targetctx.codegen(), "_library_class", _LazyLibrary),
                (compiler.Compiler, "define_pipelines", _short_pipelines),
                (BaseFunction, "get_call_type", _remembering(BaseFunction.get_call_type)),
                (typeinfer.CallConstraint, "resolve", _resolve_once),
                (postproc.PostProcessor, "run", _analyse_lazily),
                (NRTContext, "get_meminfos", _array_owners),
                (base, "_has_loc", cache(base._has_loc)),
            ):
                undo.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, replacement)
            if gc.isenabled():
                undo.callback(gc.enable)
                gc.disable()
            return super().compile_extra(function)
