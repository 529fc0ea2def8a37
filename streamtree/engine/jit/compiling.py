"""Compiling all kernels into one module, once, and caching it.

With `numba.njit` on each, every kernel would be optimised again inside each of its callers, which
takes many minutes for calls nested this deep. Here each is only lowered, for the types it is
annotated with, and LLVM sees them all together when the entry point is compiled.
"""

import functools
import inspect
import logging
import sys
import sysconfig
import typing
from collections.abc import Callable
from typing import Any

import numba
from numba.core import codegen, compiler
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from streamtree.engine.jit.cache import EngineCache
from streamtree.engine.jit.lowering import numba_type
from streamtree.errors import StreamtreeError

# Compiled functions by name. numba frees their code and constants with them.
_compiled: dict[str, Any] = {}
# Every kernel, and whether to inline it. Callees mostly come before their callers.
_kernels: list[tuple[Callable[..., Any], bool]] = []


class _Library(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        # Private functions can be dropped once inlined, and called more cheaply when not.
        kernels = {result.fndesc.mangled_name for result in _compiled.values()}
        for function in self._final_module.functions:
            if function.name in kernels:
                function.linkage = "internal"
                # Inlined into a large caller, a hot loop would run out of registers.
                if b"alwaysinline" not in b" ".join(function.attributes):
                    function.add_function_attribute("noinline")
        super()._optimize_final_module()


@functools.cache
def _library() -> _Library:
    message = "compiling the tree engine; this happens once, and takes up to a minute"
    if logging.getLogger("streamtree").isEnabledFor(logging.INFO):
        logging.getLogger("streamtree").info(message)
    else:
        print(f"streamtree: {message}", file=sys.stderr)
    library = _Library(cpu_target.target_context.codegen(), "streamtree")
    library.enable_object_caching()
    return library


class _IntoOneLibrary(compiler.Compiler):
    def __init__(self, typing_context: Any, target_context: Any, library: Any, *rest: Any) -> None:
        # Lowering each when it is first called would nest hundreds of Python frames.
        for function, inline in _kernels:
            _lower(function, inline)
        super().__init__(typing_context, target_context, _library(), *rest)


def _signature(function: Callable[..., Any]) -> Any:
    hints = typing.get_type_hints(function, include_extras=True)
    arguments = [numba_type(hints[name]) for name in inspect.signature(function).parameters]
    return numba_type(hints["return"])(*arguments)


def _lower(function: Callable[..., Any], inline: bool) -> Any:
    name = f"{function.__module__}.{function.__name__}"
    if name not in _compiled:
        flags: Any = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        # Kernels own no arrays, so they need no reference counts or array rewrites.
        flags.nrt, flags.no_rewrites, flags.error_model = False, True, "numpy"
        flags.forceinline = inline
        wanted = _signature(function)
        contexts = cpu_target.typing_context, cpu_target.target_context
        _compiled[name] = compiler.compile_extra(
            *contexts, function, wanted.args, wanted.return_type, flags, {}, _library()
        )
    return _compiled[name].fndesc


def _register[F: Callable[..., Any]](function: F, inline: bool) -> F:
    _kernels.append((function, inline))
    signature = functools.cache(lambda: _signature(function))

    class Typing(AbstractTemplate):
        key = function

        def generic(self, args: Any, keywords: Any) -> Any:
            # numba would quietly cut a float to an int.
            pairs = zip(args, signature().args, strict=True)
            lossy = any(given == numba.float64 and wanted != given for given, wanted in pairs)
            return None if lossy else signature()

    infer_global(function, numba.types.Function(Typing))

    @lower_builtin(function, numba.types.VarArg(numba.types.Any))
    def call(context: Any, builder: Any, called: Any, args: Any) -> Any:
        return context.call_internal(builder, _lower(function, inline), called, args)

    return function


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Mark a function that other kernels call."""
    return _register(function, inline=False)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Mark a small kernel on a hot path."""
    return _register(function, inline=True)


def entry_point(function: Callable[..., int]) -> tuple[Callable[..., int], int]:
    """Compile the kernel that Python calls, or load it from the cache. Structs pass as addresses.

    Return it as a Python function, and as the address of a C function.
    """
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise StreamtreeError(
            "streamtree needs a Python with the GIL, which guards the records that its engine "
            "reads; this one is free-threaded"
        )
    options: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": False}
    dispatcher = numba.njit(pipeline_class=_IntoOneLibrary, **options)(function)
    dispatcher._cache = EngineCache()
    # Called directly, this skips the dispatcher's search for a matching signature.
    direct = dispatcher.compile(_signature(function))
    (_compiled[function.__name__],) = dispatcher.overloads.values()
    return direct, numba.types.CompileResultWAP(_compiled[function.__name__]).__wrapper_address__()
