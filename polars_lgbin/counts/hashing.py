"""Count a long column with few distinct values in one pass, through a hash table."""

from __future__ import annotations

import numpy as np

from polars_lgbin.counts.value_counts import Rows
from polars_lgbin.runtime.arrays import Floats, FloatsOut
from polars_lgbin.runtime.jit import Kernel

_NO_WEIGHTS = np.empty(0)
_SLOTS_PER_VALUE = 32  # A sparse table keeps the probing branch predictable.
_SLOTS_IN_CACHE = 60_000
_STRIDE = 1024
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class HashCounter:
    """A table of (value, weight) pairs that grows as needed. A weight of 0 marks a free slot."""

    def __init__(self, expected: int) -> None:
        wanted = max(4 * expected, min(_SLOTS_PER_VALUE * expected, _SLOTS_IN_CACHE), 1024)
        self._slots = np.zeros(2 << wanted.bit_length())
        self._used = 0

    def add(self, rows: Rows) -> None:
        values, weights = rows.values, _NO_WEIGHTS if rows.weights is None else rows.weights
        while len(values):
            room = len(self._slots) // 4 - self._used
            if room <= 0:
                held = self.rows()
                self._slots, self._used = np.zeros(4 * len(self._slots)), 0
                self.add(held)
                continue
            done, added = _insert(values, weights, self._slots, room)
            self._used += added
            values, weights = values[done:], weights[done:]

    def rows(self) -> Rows:
        """Values and their weights. Zero and NaN may repeat, once for each bit pattern."""
        used = 2 * np.flatnonzero(self._slots[1::2] > 0)
        return Rows(self._slots[used], self._slots[used + 1])


@Kernel
def _insert(values: Floats, weights: Floats, slots: FloatsOut, room: int) -> tuple[int, int]:
    """Stop once `room` new values are in; return how many rows were read and values added."""
    keys, bits = slots.view(np.uint64), values.view(np.uint64)
    one = np.uint64(1)
    mask = np.uint64(len(slots) - 2)
    shift = np.uint64(64 - int(np.log2(len(slots)) + 0.5))
    homes = np.empty(_STRIDE, np.uint32)
    added = 0
    for start in range(0, len(bits), _STRIDE):
        part = bits[start : start + _STRIDE]
        for i in range(len(part)):  # A loop of its own, so that it is vectorised.
            mixed = (part[i] ^ (part[i] >> np.uint64(32))) * _SPREAD
            homes[i] = (((mixed ^ (mixed >> np.uint64(29))) * _SPREAD) >> shift) & mask
        for i in range(len(part)):
            key, slot = part[i], np.uint64(homes[i])
            weight = weights[start + i] if len(weights) else 1.0
            while keys[slot] != key and keys[slot + one]:
                slot = (slot + one + one) & mask
            if not keys[slot + one]:
                if added == room:
                    return start + i, added
                keys[slot] = key
                added += int(weight > 0)
            slots[slot + one] += weight
    return len(bits), added
