"""When and how kernels are compiled. This is the only module that imports Numba.

Numba's cache notices changes only in a kernel's own file, so a kernel and the helpers that it
calls stay in one file.
"""

import inspect
import math
import os
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from polars_lgbin.runtime.kernel_cache import compile_through_cache
from polars_lgbin.runtime.threads import run_to_the_end

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

_ITEM_TYPES = {"Floats": "float64", "Ints": "int64", "Indices": "uint32", "Flags": "boolean"}
_SCALAR_TYPES = {"float": "float64", "int": "int64", "bool": "boolean"}

# Uncompiled code gets through about this many values in the time it takes to load Numba.
# With Numba's compiler switched off, it is always the faster way.
_SWITCHED_OFF = os.environ.get("NUMBA_DISABLE_JIT", "0") != "0"
ALLOWANCE = math.inf if _SWITCHED_OFF else 1_000_000
_allowance = ALLOWANCE
_lock = threading.Lock()
_unregistered: list[Callable[..., Any]] = []

if sys.platform != "win32":
    # A fork waits for a compile, as the child would inherit its locks but not its thread.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def worth_compiling(values: int) -> bool:
    """Whether to use compiled kernels for work on this many values.

    Work runs uncompiled until, all calls together, it would take as long as loading Numba. A short
    script then never loads it, and a long one loses at most that time once more.
    """
    global _allowance
    _allowance -= values
    return _allowance < 0


def helper(function: F) -> F:
    """Let kernels call `function`."""
    _unregistered.append(function)
    return function


class Kernel(Generic[P, R]):
    """A loop over arrays, compiled on its first call for the one signature that it declares.

    Its module needs `from __future__ import annotations`, as the signature is read by name.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        self._compiled: Callable[P, R] | None = None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        global _allowance
        if not _SWITCHED_OFF:
            _allowance = -1  # Numba is loaded from here on, so nothing is gained by avoiding it.
        # Numba does not recover from an interrupt while it imports or registers its parts.
        return (self._compiled or run_to_the_end(self._load))(*args, **kwargs)

    def for_size(self, values: int) -> Callable[P, R]:
        """The compiled kernel if `values` repay it, or else the same code in the interpreter."""
        return self if worth_compiling(values) else self._interpret

    def _load(self) -> Callable[P, R]:
        with _lock:
            self._compiled = self._compiled or _compile(self._function)
        return self._compiled

    def _interpret(self, *args: P.args, **kwargs: P.kwargs) -> R:
        # A memoryview hands out Python scalars, which are much faster than NumPy's.
        views: Any = [arg.data if isinstance(arg, np.ndarray) else arg for arg in args]
        return self._function(*views, **kwargs)


def _compile(function: Callable[P, R]) -> Callable[P, R]:
    import numba
    from numba.extending import register_jitable

    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return partial(_run_uncompiled, function)

    while _unregistered:
        register_jitable(error_model="numpy", forceinline=True)(_unregistered.pop())

    def numba_type(name: str) -> Any:
        if name in _SCALAR_TYPES:
            return getattr(numba.types, _SCALAR_TYPES[name])
        item = getattr(numba.types, _ITEM_TYPES[name.removesuffix("Out")])
        return numba.types.Array(item, 1, "C", readonly=not name.endswith("Out"))

    parameters = inspect.signature(function).parameters.values()
    signature = tuple(numba_type(parameter.annotation) for parameter in parameters)
    make: Any = partial(numba.njit, function, nogil=True, error_model="numpy")
    try:
        kernel = compile_through_cache(make(cache=True), signature)
    except Exception:  # The cache only saves time. A fault of the kernel's own is raised again.
        kernel = make()
        kernel.compile(signature)
    kernel.disable_compile()
    return kernel


def _run_uncompiled(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Like compiled code, this overflows without a warning and returns Python's own scalars."""
    with np.errstate(all="ignore"):
        result = function(*args, **kwargs)
    if isinstance(result, tuple):
        return tuple(np.asarray(part).item() for part in result)
    return np.asarray(result).item()
