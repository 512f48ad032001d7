"""Array types, and arithmetic on offsets.

Many groups share one flat array: group `g` is `flat[offsets[g]:offsets[g + 1]]`. A whole column
is the case of one group.
"""

import math
import mmap
import weakref
from collections.abc import Callable
from itertools import pairwise
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Indices: TypeAlias = NDArray[np.uint32]
Flags: TypeAlias = NDArray[np.bool_]
BigInts: TypeAlias = NDArray[np.object_]
"""Python's integers, of any size, and the two infinities."""

# In a kernel's signature, these mark the arrays that it may write to. In a named tuple, any other
# array must be `read_only`, as Numba converts only those that are passed by themselves.
FloatsOut: TypeAlias = Floats
IntsOut: TypeAlias = Ints
IndicesOut: TypeAlias = Indices
FlagsOut: TypeAlias = Flags

NO_FLOATS = np.empty(0)
NO_INTS = np.empty(0, np.int64)
NO_INDICES = np.empty(0, np.uint32)
NO_FLAGS = np.empty(0, np.bool_)


NO_RANGE = 2**32 - 1
"""The range that a fit gives a missing row. Special values get those just below, in order."""

BLOCK_ROWS = 1 << 17
"""Rows worked on at once: enough to hide Python's overhead, few enough to stay in cache."""

MOST_KEPT = 100 * 10**6
"""The bytes of dead arrays that are kept for the next call."""

_SMALLEST = 1 << 17
_HUGE_PAGE = 1 << 21
_free: dict[int, memoryview] = {}
"""By their ids, oldest first. Threads share it, and own what they manage to pop."""

T = TypeVar("T")


def read_only(array: Floats) -> Floats:
    view = array.view()
    view.flags.writeable = False
    return view


def one_group(length: int) -> Ints:
    return np.array([0, length], np.int64)


def offsets_of(sizes: NDArray[Any]) -> Ints:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def sizes_of(offsets: Ints) -> Ints:
    return offsets[1:] - offsets[:-1]


def group_ids_of(offsets: Ints) -> Indices:
    """The group of each item."""
    return np.arange(len(offsets) - 1, dtype=np.uint32).repeat(sizes_of(offsets))


def ranks_of(offsets: Ints) -> Ints:
    """The position of each item within its group."""
    return np.arange(offsets[-1]) - offsets[:-1].repeat(sizes_of(offsets))


def items_of(groups: Ints, offsets: Ints) -> tuple[Ints, Ints]:
    """The positions of the items of some groups, in the order given, and their new offsets."""
    sizes = offsets[groups + 1] - offsets[groups]
    new_offsets = offsets_of(sizes)
    return offsets[groups].repeat(sizes) + ranks_of(new_offsets), new_offsets


def joined_offsets(parts: list[Ints]) -> Ints:
    """The offsets once the items of several arrays are put end to end."""
    return offsets_of(np.concatenate([sizes_of(part) for part in parts]))


def offsets_after(keep: Flags, offsets: Ints) -> Ints:
    """The offsets once only the items marked in `keep` remain."""
    return offsets_of(keep)[offsets]


def reduce_groups(ufunc: np.ufunc, items: NDArray[Any], offsets: Ints) -> NDArray[Any]:
    """One result for each group, and 0 for an empty one."""
    filled = sizes_of(offsets) > 0
    result = np.zeros(len(filled), items.dtype)
    result[filled] = ufunc.reduceat(items, offsets[:-1][filled])
    return result


def sum_by(items: Floats, destinations: Ints | Indices, size: int) -> Floats:
    """Add up along the last axis, into `size` places."""
    rows = math.prod(items.shape[:-1])
    places = (np.arange(rows)[:, None] * size + destinations).ravel()
    sums = np.bincount(places, items.ravel(), rows * size).astype(np.float64, copy=False)
    return sums.reshape(*items.shape[:-1], size)


def blocks(length: int, size: int = BLOCK_ROWS, start: int = 0) -> list[slice]:
    return [slice(at, min(at + size, length)) for at in range(start, length, size)]


def group_runs(offsets: Ints) -> list[tuple[int, int]]:
    """Split the groups into runs `first:stop` of about a block each. A long group runs alone."""
    groups = len(offsets) - 1
    if groups <= 1 or offsets[-1] <= BLOCK_ROWS:
        return [(0, groups)]
    long = np.flatnonzero(sizes_of(offsets) >= BLOCK_ROWS)
    starts = offsets.searchsorted(np.arange(BLOCK_ROWS, offsets[-1], BLOCK_ROWS))
    return list(pairwise(np.unique(np.concatenate([[0, groups], starts, long, long + 1])).tolist()))


def large_empty(length: int, dtype: DTypeLike) -> NDArray[Any]:
    """As `np.empty`, but in the memory of a dead array of about its size, if there is one."""
    size = length * np.dtype(dtype).itemsize
    if size < _SMALLEST:
        return np.empty(length, dtype)
    step = min(1 << (size.bit_length() - 4), _HUGE_PAGE)
    size = -(-size // step) * step
    memory = _reuse(size) or _allocate(size)
    # Every view of this array keeps it alive, so once it dies nothing can reach the memory.
    array = np.frombuffer(memory, dtype, length)
    weakref.finalize(array, _keep, memory).atexit = False
    return array


def sparse_empty(length: int, dtype: DTypeLike) -> NDArray[Any]:
    """For room that is seldom used beyond its start. NumPy would ask for huge pages."""
    size = length * np.dtype(dtype).itemsize
    return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype)


def _reuse(size: int) -> memoryview | None:
    for key, memory in reversed(_free.copy().items()):
        if len(memory) == size and _free.pop(key, None) is not None:
            return memory
    return None


def _allocate(size: int) -> memoryview:
    """NumPy asks for huge pages only from 4 MiB, and does not align to them."""
    if size < _HUGE_PAGE:
        return np.empty(size, np.uint8).data
    raw = np.empty(size + _HUGE_PAGE + min(size // 8, _HUGE_PAGE), np.uint8)
    start = -raw.ctypes.data % _HUGE_PAGE
    return raw[start : start + size].data


def _keep(memory: memoryview) -> None:
    if len(memory) > MOST_KEPT:
        return
    _free[id(memory)] = memory
    kept = _free.copy()
    excess = sum(map(len, kept.values())) - MOST_KEPT
    for key, oldest in kept.items():
        if excess <= 0:
            break
        _free.pop(key, None)
        excess -= len(oldest)


class cached(Generic[T]):
    """As `functools.cached_property` from Python 3.12 on: two threads may both compute it.

    In 3.11 that holds a lock, and one held around a call to Polars can deadlock Polars' threads.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        return instance.__dict__.setdefault(self._compute.__name__, self._compute(instance))
