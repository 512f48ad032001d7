"""When and how kernels are compiled. This is the only module that imports Numba.

Numba's cache notices changes only in a kernel's own file, so a kernel and the helpers that it
calls stay in one file.
"""

import inspect
import threading
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

_ITEM_TYPES = {"Floats": "float64", "Ints": "int64", "Indices": "uint32", "Flags": "boolean"}
_SCALAR_TYPES = {"float": "float64", "int": "int64", "bool": "boolean"}

# Uncompiled code gets through about this many values in the time it takes to load Numba.
ALLOWANCE = 1_000_000
_allowance = ALLOWANCE
_lock = threading.Lock()
_unregistered: list[Callable[..., Any]] = []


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
        _allowance = -1  # Numba is loaded from here on, so nothing is gained by avoiding it.
        if self._compiled is None:
            with _lock:
                self._compiled = self._compiled or _compile(self._function)
        return self._compiled(*args, **kwargs)

    def for_size(self, values: int) -> Callable[P, R]:
        """The compiled kernel if `values` repay it, or else the same code in the interpreter."""
        return self if worth_compiling(values) else self._interpret

    def _interpret(self, *args: P.args, **kwargs: P.kwargs) -> R:
        # A memoryview hands out Python scalars, which are much faster than NumPy's.
        views: Any = [arg.data if isinstance(arg, np.ndarray) else arg for arg in args]
        return self._function(*views, **kwargs)


def _compile(function: Callable[P, R]) -> Callable[P, R]:
    import numba
    from numba.extending import register_jitable

    while _unregistered:
        register_jitable(error_model="numpy", forceinline=True)(_unregistered.pop())

    def numba_type(name: str) -> Any:
        if name in _SCALAR_TYPES:
            return getattr(numba.types, _SCALAR_TYPES[name])
        item = getattr(numba.types, _ITEM_TYPES[name.removesuffix("Out")])
        return numba.types.Array(item, 1, "C", readonly=not name.endswith("Out"))

    parameters = inspect.signature(function).parameters.values()
    signature = tuple(numba_type(parameter.annotation) for parameter in parameters)
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(signature, cache=True, **options)(function)
    except RuntimeError:  # Numba found no folder that it may write its cache to.
        return numba.njit(signature, **options)(function)
