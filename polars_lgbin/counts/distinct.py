"""Sort the few rows of one cell into their distinct values, with running totals."""

from __future__ import annotations

import numpy as np

from polars_lgbin.runtime.arrays import FloatsOut, IndicesOut
from polars_lgbin.runtime.jit import helper, signed

SPARE_ROOM = 48
"""The most rows that are ranked at once. The arrays need this much room after the rows."""


@helper
def _rank_rows(
    values: FloatsOut,
    weights: FloatsOut,
    low: int,
    high: int,
    spare: int,
    total: float,
    written: int,
) -> int:
    """Append the distinct values of rows `low:high` to the first `written`; return the new number.

    Equal values get one rank, so this sorts and counts without a branch to mispredict.
    """
    first, size, room = np.uint64(low), np.uint64(high - low), np.uint64(spare)
    for i in range(size):
        weights[room + i] = 0.0
    for i in range(size):
        value, rank = values[first + i], room
        for j in range(size):
            rank += np.uint64(values[first + j] < value)
        values[rank] = value
        weights[rank] += weights[first + i]
    at = np.uint64(written)
    for i in range(size):
        weight = weights[room + i]
        total += weight
        values[at], weights[at] = values[room + i], total
        at += np.uint64(weight > 0)
    return signed(at)


@helper
def sort_rows(
    values: FloatsOut, weights: FloatsOut, count: int, total: float, stack: IndicesOut
) -> int:
    """Turn the first `count` rows into distinct values and their totals, which go on from `total`.

    Returns how many values there are. It is quicksort, down to parts that can be ranked.
    """
    low, high, depth, written = signed(0), count, 0, signed(0)
    while low < count:
        if high - low > SPARE_ROOM:
            pivot = values[low + ((low + 3 * high) * 40503 & 0xFFFF) * (high - low) // 0x10000]
            middle = _partition(values, weights, low, high, pivot, False)
            if middle > low:
                stack[depth], high = high, middle
                depth += 1
                continue
            middle = _partition(values, weights, low, high, pivot, True)
            for i in range(low, middle):
                total += weights[i]
            values[written], weights[written] = pivot, total
            low, written = middle, written + 1
        else:
            low, written = high, _rank_rows(values, weights, low, high, count, total, written)
            total = weights[written - 1]
        if low == high and depth:
            depth -= 1
            high = signed(stack[depth])
    return written


@helper
def _partition(
    values: FloatsOut, weights: FloatsOut, low: int, high: int, pivot: float, or_equal: bool
) -> int:
    """Move the values below `pivot` to the front of `low:high`; return where the others start."""
    front = np.uint64(low)
    for at in range(low, high):
        i = np.uint64(at)
        value, weight = values[i], weights[i]
        values[i], weights[i] = values[front], weights[front]
        values[front], weights[front] = value, weight
        front += np.uint64(value <= pivot if or_equal else value < pivot)
    return signed(front)
