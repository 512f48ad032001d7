"""Large arrays whose pages are mapped already. Faulting in new ones takes as long as binning."""

import mmap
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

MOST_KEPT = 100 * 10**6
"""The bytes of dead arrays that are kept for the next call."""

_SMALLEST = 1 << 17
_HUGE_PAGE = 1 << 21
_free: dict[int, memoryview] = {}
"""By their ids, oldest first. Threads share it, and own what they manage to pop."""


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
