"""Kernels: loops that Numba compiles, once they have earned it. No other module imports Numba.

Starting Numba takes half a second, and compiling takes up to 15. So a job also has a plain route,
and asks `Kernel.chosen_for` which to take. A kernel adds up the time that the plain route has lost,
and is loaded once that would have paid for it. A short script therefore never touches Numba, and a
long one loses about the cost of loading once more.

Only a streamed fit of many distinct values has no plain route, as it takes seconds anyway.
"""

import hashlib
import inspect
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from polars_lgbin._core.arrays import cached
from polars_lgbin._core.threads import run_to_the_end

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

_ITEM_TYPES = {"Floats": "float64", "Ints": "int64", "Indices": "uint32", "Flags": "boolean"}
_SCALAR_TYPES = {"float": "float64", "int": "int64", "bool": "boolean"}

# Kernels allocate nothing, and C never calls them. Saying so spares the counting of references to
# their arrays, and much of the compile. Numba does not document the last two options, nor
# `from_types` below, so pyproject.toml allows only the releases that were tested.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]
"""A cast to a signed integer. In a kernel, `int` would leave an unsigned number unsigned."""

# What a kernel saves: on a row that NumPy or Polars would handle, and on a step of a Python loop.
_SECONDS_A_ROW = 15e-9
_SECONDS_A_STEP = 3e-7
# What it costs: to start Numba, to load a cached kernel, and to compile a line of its source.
_SECONDS_TO_START = 0.45
_SECONDS_TO_LOAD = 0.02
_SECONDS_TO_COMPILE_A_LINE = 0.02

_lock = threading.Lock()
_helpers: dict[Callable[..., Any], bool] = {}
"""The functions that kernels may call, and for each whether it is inlined."""
_registered: set[Callable[..., Any]] = set()
_kernels: list["Kernel[..., Any]"] = []


use_kernels: bool | None = False if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0" else None
"""True or False overrides every choice of route. Tests set it."""


if sys.platform != "win32":
    # A fork waits for a compile, as the child would inherit its locks but not its thread.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def load_all_kernels() -> None:
    for kernel in _kernels:
        kernel.load()


def kernel_inline(function: F) -> F:
    """Let kernels call `function`, and compile it into each place that does.

    Python can call it too.
    """
    _helpers[function] = True
    return function


def kernel_function(function: F) -> F:
    """Like `kernel_inline`, for a long function. It is compiled only once."""
    _helpers[function] = False
    return function


class Kernel(Generic[P, R]):
    """A loop over arrays, compiled on its first call for the one signature that it declares.

    The signature is read from the annotations' names, so the module needs `from __future__ import
    annotations`. A kernel cannot allocate: callers pass in its results and its scratch space.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        self._compiled: Callable[P, R] | None = None
        self._seconds_lost = 0.0
        _kernels.append(self)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return (self._compiled or self.load())(*args, **kwargs)

    def chosen_for(self, rows: float = 0, steps: float = 0) -> bool:
        """Whether to use the kernel for this much work. If not, the caller takes its plain route.

        The work is the `rows` that the plain route hands to NumPy or Polars, and the `steps` that
        it takes in a Python loop. Each call counts toward loading the kernel, so ask once for each
        job.
        """
        if use_kernels is not None:
            return use_kernels
        if self._compiled is not None:
            return True
        self._seconds_lost += rows * _SECONDS_A_ROW + steps * _SECONDS_A_STEP
        lost_by_all = sum(kernel._seconds_lost for kernel in _kernels)
        if self._seconds_lost < _SECONDS_TO_LOAD or lost_by_all < _SECONDS_TO_START:
            return False
        return self._seconds_lost >= self._seconds_to_get

    @cached
    def _seconds_to_get(self) -> float:
        """The estimated cost of loading the kernel, or of compiling it if it is not cached."""

        def is_cached() -> bool:
            with _lock:
                return _CacheEntry.is_usable(self._function)

        if run_to_the_end(is_cached):
            return _SECONDS_TO_LOAD
        codes = [each.__code__ for each in _helpers_of(self._function)]
        lines = sum(len({line for _, _, line in code.co_lines()}) for code in codes)
        return _SECONDS_TO_COMPILE_A_LINE * lines

    def or_interpreted(self, steps: float) -> Callable[P, R]:
        """The kernel if it is chosen for this many steps, or else its code as plain Python."""
        return self if self.chosen_for(steps=steps) else self._interpret

    def load(self) -> Callable[P, R]:
        # Numba does not recover from an interrupt while it imports or registers its parts.
        return self._compiled or run_to_the_end(self._load)

    def _load(self) -> Callable[P, R]:
        with _lock:
            self._compiled = self._compiled or _compile(self._function)
        return self._compiled

    def _interpret(self, *args: P.args, **kwargs: P.kwargs) -> R:
        views: Any = map(_viewed, args)
        return self._function(*views, **kwargs)


def _viewed(argument: Any) -> Any:
    """Swap arrays for memoryviews, whose items are Python's scalars and so much faster."""
    if isinstance(argument, tuple):
        return type(argument)(*map(_viewed, argument))
    return argument.data if isinstance(argument, np.ndarray) else argument


def _helpers_of(function: Callable[..., Any]) -> set[Callable[..., Any]]:
    """`function`, and the helpers that it calls, directly or not."""
    named = map(function.__globals__.get, function.__code__.co_names)
    called = [each for each in named if inspect.isfunction(each) and each in _helpers]
    return {function}.union(*map(_helpers_of, called))


def _compile(function: Callable[P, R]) -> Callable[P, R]:
    import numba
    from numba.extending import register_jitable

    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return partial(_run_uncompiled, function)

    for each in _helpers.keys() - _registered:
        register_jitable(forceinline=_helpers[each], **_OPTIONS)(each)
        _registered.add(each)

    def numba_type(name: str, module: str) -> Any:
        if name in _SCALAR_TYPES:
            return getattr(numba.types, _SCALAR_TYPES[name])
        if item := _ITEM_TYPES.get(name.removesuffix("Out")):
            readonly = not name.endswith("Out")
            return numba.types.Array(getattr(numba.types, item), 1, "C", readonly=readonly)
        record = getattr(sys.modules[module], name)
        hints = (getattr(hint, "__forward_arg__", hint) for hint in record.__annotations__.values())
        fields = [numba_type(hint, record.__module__) for hint in hints]
        return numba.types.BaseTuple.from_types(fields, record)

    parameters = inspect.signature(function).parameters.values()
    signature = tuple(numba_type(each.annotation, function.__module__) for each in parameters)
    try:
        kernel = _CacheEntry(function).compile(signature)
    except Exception:  # The cache only saves time. A fault of the kernel's own is raised again.
        kernel = numba.njit(function, nogil=True, **_OPTIONS)
        kernel.compile(signature)
    kernel.disable_compile()
    return kernel


def _run_uncompiled(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Run a kernel under NUMBA_DISABLE_JIT. Like compiled code, it overflows without a warning."""
    with np.errstate(all="ignore"):
        result = function(*args, **kwargs)
    if isinstance(result, tuple):
        return tuple(np.asarray(part).item() for part in result)
    return np.asarray(result).item()


class _CacheEntry:
    """One kernel's files in Numba's cache, guarded by a digest of our own.

    Numba does not check its files, and damaged machine code crashes the process. A disk that fills
    up can leave a new index that names old code. Numba also misses changes to a function that the
    kernel calls, if that lies in another file. So we use the files only while they and the sources
    match the digest.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        import numba

        self._dispatcher: Any = numba.njit(function, nogil=True, cache=True, **_OPTIONS)
        self._folder = Path(self._dispatcher.stats.cache_path)
        self._sources = sorted({__file__, *map(inspect.getfile, _helpers_of(function))})
        self._version = numba.__version__.encode()
        # Numba's names are like `walk.find_cuts-52.py311.nbi`. Each Python has files of its own.
        name = f"{Path(inspect.getfile(function)).stem}.{function.__qualname__}"
        python = f"py{sys.version_info.major}{sys.version_info.minor}"
        self._pattern = f"{name}-*.{python}*.nb[ic]"
        self._record = self._folder / f"{name}.{python}.sha256"

    @classmethod
    def is_usable(cls, function: Callable[..., Any]) -> bool:
        try:
            return cls(function)._is_intact()
        except (OSError, RuntimeError):  # Numba has found no folder that it may write to.
            return False

    def compile(self, signature: tuple[Any, ...]) -> Any:
        if not self._is_intact():
            for file in self._folder.glob(self._pattern):
                file.unlink(missing_ok=True)
        with suppress(OSError):  # Numba keeps the code that it compiled but could not save.
            self._dispatcher.compile(signature)
            if self._dispatcher.stats.cache_misses:
                self._record.write_bytes(self._digest())
        # This raises if the error came before the code was ready.
        self._dispatcher.compile(signature)
        return self._dispatcher

    def _is_intact(self) -> bool:
        return self._record.exists() and self._record.read_bytes() == self._digest()

    def _digest(self) -> bytes:
        files = [*sorted(self._folder.glob(self._pattern)), *map(Path, self._sources)]
        return hashlib.sha256(self._version + b"".join(map(Path.read_bytes, files))).digest()
