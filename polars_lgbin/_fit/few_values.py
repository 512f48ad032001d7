"""Count a column of few distinct values in one pass, with a counter, or *slot*, for each value.

An integer of a narrow range is its own slot, and other values find theirs by hashing. Each row's
slot is kept, so its range is then one more look-up.
"""

from __future__ import annotations

from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from polars_lgbin._core.arrays import (
    BLOCK_ROWS,
    NO_RANGE,
    Floats,
    Indices,
    IndicesOut,
    Ints,
    IntsOut,
    blocks,
    large_empty,
    one_group,
)
from polars_lgbin._core.floats import float_reader, to_floats, viewed_as_floats
from polars_lgbin._core.grid import sample_places
from polars_lgbin._core.kernels import Kernel, kernel_function, signed
from polars_lgbin._core.series import is_present, physical
from polars_lgbin._core.threads import parallel_map, rows_per_thread
from polars_lgbin._greedy.counts import Block, Counts, count_rows

FEWEST_ROWS_TO_COUNT = 1 << 16
"""On a shorter column, a grid takes less time than the calls here do."""

_WHOLE_TYPES = {
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    *(pl.Boolean, pl.Date),
}
_WIDEST = 1 << 18
_MOST_HASHED = 1 << 14
"""The most distinct values to hash. A long tail fools the sample, and this ends the attempt early.
"""
_SAMPLE_ROWS = 1024
_SHARED_FROM = 1 << 20
_LANES = 4
"""Few slots get this many counts each, as adding to one twice in a row stalls a processor."""
_MOST_WITH_LANES = 1024
_NO_VALUE = -(2**63)
"""The key of an empty slot. These are the bits of -0.0, which no row has, as it is counted as 0.0.
"""
_SPREADS_BITS = np.uint64(0x9E3779B97F4A7C15)


class _Share(NamedTuple):
    """The rows that one thread has counted, and the slots that it numbered for them."""

    rows: slice
    size: int
    """How many slots it has."""
    filled: Ints
    """The slots that hold rows."""
    values: Floats
    """The value of each filled slot, with NaN for missing rows."""


class FewValues(NamedTuple):
    counts: Counts
    parts: list[_Share]

    def tables(self, bounds: Floats) -> list[Indices]:
        """For each thread's share, the range of each of its slots."""
        tables = []
        for _, size, filled, values in self.parts:
            tables.append(np.empty(size, np.uint32))
            tables[-1][filled] = np.where(np.isnan(values), NO_RANGE, bounds.searchsorted(values))
        return tables


def count_integers(column: pl.Series, slots: Indices | None, compiled: bool) -> FewValues | None:
    """Count integers of a narrow range, or return None for any other column.

    Each row's slot is written to `slots`, if that is given. Null takes the last.
    """
    if type(column.dtype) not in _WHOLE_TYPES:
        return None
    stored, widest = physical(column), min(_WIDEST, len(column) * 3 // 5)
    # The first rows often settle it.
    if _span(stored.head(1000), widest) is None or (span := _span(stored, widest)) is None:
        return None
    size, origin = len(span) + 1, span.start % 2**32
    lanes = _LANES if compiled and size <= _MOST_WITH_LANES else 1
    for_null = pl.Series([span.stop % 2**32], dtype=pl.UInt32)

    def count(part: slice) -> Ints:
        counts: Any = np.zeros(size * lanes, np.uint32 if compiled else np.int64)
        for rows in blocks(part.stop, 4 * BLOCK_ROWS, part.start):
            # The low 32 bits tell these apart, and Polars casts nulls and all in one pass.
            low = stored[rows].cast(pl.UInt32, wrap_numerical=True)
            bits = (low.zip_with(is_present(low), for_null) if low.has_nulls() else low).to_numpy()
            own = large_empty(len(bits), np.uint32) if slots is None else slots[rows]
            if compiled:
                count_slots(bits, origin, lanes, own, counts)
            else:
                counts += np.bincount(np.subtract(bits, np.uint32(origin), own), minlength=size)
        return counts.reshape(size, lanes).sum(axis=1, dtype=np.int64) if lanes > 1 else counts

    counts, *others = parallel_map(count, _parts(len(column)))
    counts = np.sum([counts, *others], axis=0) if others else counts
    filled = np.flatnonzero(counts[:-1] > 0)
    values = (filled + span.start).astype(np.float64)
    if column.dtype == pl.Date:
        values = to_floats(pl.Series(filled + span.start).cast(pl.Date))
    rows, missing = counts[filled].astype(np.float64), counts[-1:].astype(np.float64)
    whole = _Share(
        slice(0, len(column)), size, np.append(filled, size - 1), np.append(values, np.nan)
    )
    return FewValues(
        Counts(values, values, rows, one_group(len(rows)), missing, np.ones(1)), [whole]
    )


def _span(column: pl.Series, widest: int) -> range | None:
    lowest, highest = int(cast(int, column.min() or 0)), int(cast(int, column.max() or 0))
    is_narrow = highest - lowest < widest and abs(lowest) < 2**52
    return range(lowest, highest + 1) if is_narrow else None


def seems_tied(column: pl.Series) -> bool:
    """Whether a sample suggests few distinct values.

    This is Chao's estimate of the values that a sample missed, from those that it saw once and
    twice.
    """
    places, viewed = sample_places(len(column), _SAMPLE_ROWS), viewed_as_floats(column)
    sample = to_floats(column.gather(places)) if viewed is None else viewed.take(places)
    once, twice = _count_repeats(
        sample, *_empty_table(_SAMPLE_ROWS), np.empty(_SAMPLE_ROWS, np.uint32)
    )
    return once * (once - 4) <= twice * _most_hashed(len(column))


def count_hashed(column: pl.Series, slots: Indices | None) -> FewValues | None:
    """Count by hashing, or return None if there are too many values after all.

    It fills `slots` too.
    """
    most, floats = _most_hashed(len(column)), float_reader(column)

    def count(part: slice) -> tuple[_Share, Floats] | None:
        (table, keys), found = _empty_table(most), 0
        counts = np.zeros(_LANES * len(keys), np.uint32)
        for rows in blocks(part.stop, BLOCK_ROWS, part.start):
            own = large_empty(rows.stop - rows.start, np.uint32) if slots is None else slots[rows]
            if (found := _hash_values(floats(rows), table, keys, found, own)) > most:
                return None
            count_slots(own, 0, _LANES, own, counts)
        rows_of = counts.reshape(-1, _LANES)[1 : found + 1].sum(axis=1, dtype=float)
        return _Share(
            part, found + 1, np.arange(1, found + 1), keys[1 : found + 1].view(float)
        ), rows_of

    results = parallel_map(count, _parts(len(column)))
    if len(found := [each for each in results if each is not None]) < len(results):
        return None
    parts, counts = zip(*found, strict=True)
    rows = Block(np.concatenate([part.values for part in parts]), np.concatenate(counts))
    return FewValues(count_rows(rows, 1), list(parts))


def _most_hashed(length: int) -> int:
    """How many distinct values hashing still pays for.

    Sorting one costs about 32 rows on a grid.
    """
    return min(_MOST_HASHED, length // 32)


def _empty_table(most: int) -> tuple[Indices, Ints]:
    """Return a hash table of slot numbers, and each slot's value as bits.

    Slot 0 stands for empty.
    """
    keys = np.empty(most + 2, np.int64)
    keys[0] = _NO_VALUE
    return np.zeros(4 << most.bit_length(), np.uint32), keys


def _parts(length: int) -> list[slice]:
    """Each thread's rows. A share is short enough to be counted in 32 bits."""
    return blocks(length, min(max(_SHARED_FROM // 2, rows_per_thread(length)), 2**32 - 1))


@Kernel
def count_slots(
    bits: Indices, origin: int, lanes: int, slots: IndicesOut, counts: IndicesOut
) -> None:
    """Write each row's slot, and count it.

    Each slot has `lanes` counts, which rows take in turn.
    """
    width, turns = np.uint64(lanes), np.uint64(lanes - 1)
    for i in range(len(bits)):
        row = np.uint64(i)
        slots[row] = slot = np.uint32(bits[row] - origin)
        counts[slot * width + (row & turns)] += 1


@kernel_function
def hash_values(
    values: Floats, table: IndicesOut, keys: IntsOut, found: int, slots: IndicesOut
) -> int:
    """Write each row's slot, and give new values new slots.

    `found` values are known so far, and the result is the new number. It stops early if `keys` is
    full.
    """
    mask, half = np.uint64(len(table) - 1), np.uint64(32)
    for row in range(len(values)):
        bits = np.float64(values[row] + 0.0).view(np.uint64)
        for _ in range(2):  # One round leaves evenly spaced values in clusters.
            bits = (bits ^ bits >> half) * _SPREADS_BITS
        slots[row] = bits >> half & mask
    for row in range(len(values)):
        key, at = np.float64(values[row] + 0.0).view(np.int64), np.uint64(slots[row])
        while keys[table[at]] != key:
            if table[at]:
                at = (at + np.uint64(1)) & mask
                continue
            found += 1
            table[at], keys[found] = found, key
            if found == len(keys) - 1:
                return found
        slots[row] = table[at]
    return found


@Kernel
def _count_repeats(
    sample: Floats, table: IndicesOut, keys: IntsOut, slots: IndicesOut
) -> tuple[int, int]:
    """Count the values that occur once in the sample, and those that occur twice."""
    counts = keys[1 : 1 + hash_values(sample, table, keys, signed(0), slots)]
    for slot in range(len(counts)):
        counts[slot] = 0
    for slot in slots:
        counts[slot - 1] += 1
    once = twice = 0
    for count in counts:
        once, twice = once + (count == 1), twice + (count == 2)
    return once, twice


_hash_values = Kernel(hash_values)
