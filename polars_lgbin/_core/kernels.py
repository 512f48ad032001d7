"""How kernels are compiled. This is the only module that imports Numba."""

import hashlib
import inspect
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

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
"""`int` for kernels, where that would leave an unsigned number unsigned."""

_lock = threading.Lock()
_helpers: dict[Callable[..., Any], bool] = {}
"""Whether each is inlined."""
_registered: set[Callable[..., Any]] = set()
_kernels: list["Kernel[..., Any]"] = []

_SECONDS_TO_IMPORT = 0.45
_SECONDS_TO_LOAD = 0.02

use_kernels: bool | None = False if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0" else None
"""One answer for every call, in place of the accounts."""

_saved: Counter[str] = Counter()

if sys.platform != "win32":
    # A fork waits for a compile, as the child would inherit its locks but not its thread.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def load_all_kernels() -> None:
    for kernel in _kernels:
        kernel.load()


def helper(function: F) -> F:
    """Let kernels call `function`, which is compiled into each place that calls it."""
    _helpers[function] = True
    return function


def routine(function: F) -> F:
    """As `helper`, for a function too long to repeat. It is compiled once."""
    _helpers[function] = False
    return function


class Kernel(Generic[P, R]):
    """A loop over arrays, compiled on its first call for the one signature that it declares.

    Its module needs `from __future__ import annotations`, as the signature is read by name. It
    cannot allocate, so callers pass it the room that it needs.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = function
        self._compiled: Callable[P, R] | None = None
        _kernels.append(self)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return (self._compiled or self.load())(*args, **kwargs)

    def chosen_for(self, work: float) -> bool:
        """Offer the kernel some work, in the unit that `TERMS` has for it.

        False means that it has not paid off yet, and that the caller takes the other route.
        """
        if use_kernels is not None:
            return use_kernels
        if self._compiled is not None:
            return True
        return credit(self._function.__name__, work, lambda: self._is_cached)

    def or_interpreted(self, work: float) -> Callable[P, R]:
        """The kernel if it is `chosen_for` the work, or else its code in the interpreter."""
        return self if self.chosen_for(work) else self._interpret

    def load(self) -> Callable[P, R]:
        # Numba does not recover from an interrupt while it imports or registers its parts.
        return self._compiled or run_to_the_end(self._load)

    @cached
    def _is_cached(self) -> bool:
        return seems_cached(self._function)

    def _load(self) -> Callable[P, R]:
        with _lock:
            self._compiled = self._compiled or _compile(self._function)
        return self._compiled

    def _interpret(self, *args: P.args, **kwargs: P.kwargs) -> R:
        views: Any = map(_viewed, args)
        return self._function(*views, **kwargs)


def _viewed(argument: Any) -> Any:
    """A memoryview hands out Python scalars, which are much faster than NumPy's."""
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
    sources = sorted({__file__, *map(inspect.getfile, _helpers_of(function))})
    make: Any = partial(numba.njit, function, nogil=True, **_OPTIONS)
    try:
        kernel = compile_through_cache(make(cache=True), signature, sources)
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


class _Terms(NamedTuple):
    nanoseconds_saved: float
    """For each unit of work, against the route without the kernel."""
    seconds_to_compile: float


# A kernel that is not listed has no other route. It serves a listed one, or data too large to hold.
TERMS = {
    "fit_groups": _Terms(18, 12.0),  # A row. `CUT_IN_ROWS` counts the walk.
    "link_rows": _Terms(18, 12.0),  # The same, with all that a long column needs.
    "find_cuts": _Terms(5000, 8.0),  # A cut.
    "find_edges": _Terms(8, 2.0),  # A row.
    "find_in_groups": _Terms(50, 0.5),  # A row.
    "round_cuts": _Terms(1500, 0.3),  # A cut.
    "place_rows": _Terms(12, 0.3),  # A row.
    "scatter_rows": _Terms(3, 0.2),  # A row.
    "fill_seconds": _Terms(8, 0.2),  # A row.
    "place_hashes": _Terms(300, 0.2),  # A known value.
    "probe_hashes": _Terms(8, 0.2),  # A row.
    "draw_in_order": _Terms(200, 0.2),  # A row.
    "draw_at_random": _Terms(500, 0.2),  # A sampled row.
    "scan_splits": _Terms(2000, 0.5),  # A category.
    "add_to_cells": _Terms(4, 0.2),  # A row.
    "join_groups": _Terms(35_000, 4.0),  # A bin.
    "add_up_rows": _Terms(4, 0.3),  # A row.
}
CUT_IN_ROWS = TERMS["find_cuts"].nanoseconds_saved / TERMS["fit_groups"].nanoseconds_saved


def credit(kernel: str, work: float, is_cached: Callable[[], bool]) -> bool:
    """Note what `kernel` would save on this much work, and say whether it has now paid off."""
    terms = TERMS[kernel]
    _saved[kernel] += int(work * terms.nanoseconds_saved)
    own, together = _saved[kernel] / 1e9, sum(list(_saved.values())) / 1e9
    shared_cost = 0 if "numba" in sys.modules else _SECONDS_TO_IMPORT
    if own < _SECONDS_TO_LOAD or together < shared_cost:
        return False
    compiling = terms.seconds_to_compile
    return (own >= compiling and together >= compiling + shared_cost) or is_cached()


def compile_through_cache(dispatcher: Any, signature: tuple[Any, ...], sources: list[str]) -> Any:
    """Compile or load `signature`. Files that do not match their recorded digest are replaced."""
    function, folder = dispatcher.py_func, Path(dispatcher.stats.cache_path)
    name = _name(function)
    record = folder / f"{name}.sha256"

    def files() -> list[Path]:
        return sorted(folder.glob(f"{name}-*.nb[ic]"))

    def digest() -> bytes:
        return hashlib.sha256(
            b"".join(file.read_bytes() for file in (*files(), *map(Path, sources)))
        ).digest()

    if not record.exists() or record.read_bytes() != digest():
        for file in files():
            file.unlink(missing_ok=True)
    with suppress(OSError):  # Numba keeps the code that it compiled but could not save.
        dispatcher.compile(signature)
        if dispatcher.stats.cache_misses:
            record.write_bytes(digest())
    dispatcher.compile(signature)  # This raises if the error came before the code was ready.
    return dispatcher


def seems_cached(function: Callable[..., Any]) -> bool:
    """Whether a kernel was saved since its file changed, in a folder where Numba will look.

    Asking Numba would mean importing it. A wrong answer costs only time.
    """
    source, record = Path(inspect.getfile(function)), f"{_name(function)}.sha256"
    with suppress(OSError, RuntimeError):
        if chosen := os.environ.get("NUMBA_CACHE_DIR"):
            records = list(Path(chosen).glob(f"*/{record}"))
        else:
            home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
            records = [
                *source.parent.glob(f"__pycache__/{record}"),
                *home.glob(f"numba/*/{record}"),
            ]
        return any(each.stat().st_mtime >= source.stat().st_mtime for each in records)
    return False


def _name(function: Callable[..., Any]) -> str:
    return f"{Path(inspect.getfile(function)).stem}.{function.__qualname__}"
