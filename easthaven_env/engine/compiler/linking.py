"""Optimise a kernel once, as a whole.

Left alone, Numba optimises each helper and makes machine code of it, and then does both again in
every caller up the chain. Here a helper stops at LLVM's plain text, which only kernels link in.
This saves a third to a half of the wait at first use, and nothing else. It leans on Numba's
internals, so after any failure the process compiles in Numba's own way.
"""

import functools
import gc
import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags, compile_extra
from numba.extending import lower_builtin, type_callable

from easthaven_env.engine.compiler.notice import announced

# Numba's passes for features that no kernel uses. Each would still walk every function.
_IDLE_PASSES = {
    "with_lifting", "inline_closure_likes", "Rewrite dynamic raises", "inline_inlinables",
    "make_function_op_code_to_jit_function", "find_literally", "literal_unroll", "inline_overloads",
    "LiteralPropagation", "nopython_rewrites", "dump_parfor_diagnostics",
}  # fmt: skip
_has_failed = False


class _LeanCompiler(Compiler):
    def define_pipelines(self) -> Any:
        pipelines = super().define_pipelines()
        for pipeline in pipelines:
            pipeline.passes = [p for p in pipeline.passes if p[0].name() not in _IDLE_PASSES]
        return pipelines


class _HelperFlags(Flags):
    """Numba compares flags for every operator that it types, and lists them anew each time."""

    def values(self) -> Any:
        if "listed" not in vars(self):
            self.listed = super().values()
        return self.listed


class _HelperCode(JITCodeLibrary):
    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.modules: list[str] = []
        self.callees: list[Any] = []

    def add_ir_module(self, module: Any) -> None:
        self.modules.append(str(module))

    def add_linking_library(self, library: Any) -> None:
        self.callees.append(library)


class _KernelCode(JITCodeLibrary):
    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.helpers: list[_HelperCode] = []
        self.enable_object_caching()

    def add_linking_library(self, library: Any) -> None:
        if not isinstance(library, _HelperCode):
            super().add_linking_library(library)
        elif library not in self.helpers:
            self.helpers.append(library)
            for callee in library.callees:
                self.add_linking_library(callee)

    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole kernel include these."""
        module.data_layout = str(self.codegen.target_data)

    def finalize(self) -> None:
        helpers = binding.parse_assembly("")
        for text in [text for helper in self.helpers for text in helper.modules]:
            helpers.link_in(binding.parse_assembly(text))
        names = {function.name for function in helpers.functions if not function.is_declaration}
        self.add_llvm_module(helpers)
        for function in self.get_defined_functions():
            if function.name in names:
                function.linkage = "internal"  # So that none outlives its inlining.
        super().finalize()


class _LinkingCompiler(_LeanCompiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _KernelCode(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class KernelCompiler:
    """A `pipeline_class` for `numba.njit`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._make = lambda kind: kind(*arguments, **options)

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        global _has_failed
        collecting = gc.isenabled()
        gc.disable()  # Compiling makes millions of objects, and next to no garbage.
        try:
            with announced():
                with suppress(Exception):  # An error in the kernel itself comes again below.
                    if not _has_failed:
                        return self._make(_LinkingCompiler).compile_extra(function)
                _has_failed = True
                return self._make(Compiler).compile_extra(function)
        finally:
            if collecting:
                gc.enable()


def _compile_helper(function: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if _has_failed:
        return numba.njit(arguments, **options)(function).overloads[arguments]
    from numba.core.registry import cpu_target

    flags: Any = _HelperFlags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model = options["_nrt"], options["error_model"]
    flags.forceinline = options["forceinline"]
    contexts = cpu_target.typing_context, cpu_target.target_context
    code = _HelperCode(contexts[1].codegen(), function.__qualname__)
    return compile_extra(*contexts, function, arguments, None, flags, {}, code, _LeanCompiler)


def register_helper(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Let kernels call a function. An argument annotated `int` is always passed as 64 bits."""

    @functools.cache
    def helper_for(arguments: tuple[Any, ...], _plain: bool) -> Any:
        return _compile_helper(function, arguments, options)

    @functools.wraps(function)
    def signature_for(*given: Any) -> Any:
        parameters = inspect.signature(function).parameters.values()
        arguments = tuple(
            types.int64 if parameter.annotation is int else types.unliteral(kind)
            for parameter, kind in zip(parameters, given, strict=True)
        )
        return helper_for(arguments, _has_failed).signature

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        helper = helper_for(signature.args, _has_failed)
        context.add_linking_libs([helper.library])
        return context.call_internal(builder, helper.fndesc, signature, arguments)

    type_callable(function)(lambda _: signature_for)
    lower_builtin(function, types.VarArg(types.Any))(emit)
