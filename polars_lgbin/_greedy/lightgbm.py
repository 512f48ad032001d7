"""What the LightGBM library does before the greedy rule: sample rows, and join close values."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from polars_lgbin._core.arrays import (
    SCATTER,
    Flags,
    Ints,
    IntsOut,
    offsets_after,
    offsets_of,
    one_group,
    sizes_of,
)
from polars_lgbin._core.kernels import Kernel, kernel_inline
from polars_lgbin._greedy.counts import Counts
from polars_lgbin._greedy.walk import ZERO
from polars_lgbin.options import LightGBM


def as_lightgbm_sees(counts: Counts, method: LightGBM) -> tuple[Counts, Ints, Flags]:
    """Turn tiny values into zero, and join values that are one float step apart into the larger.

    Missing rows become zeros too, if the method says so. The result is the new counts, the new
    position of each old cell, and which cells hold both zeros and other values.
    """
    is_zero = (counts.high >= -ZERO) & (counts.low <= ZERO)
    straddles_zero = is_zero & ((counts.low < -ZERO) | (counts.high > ZERO))
    low, high = np.where(is_zero, 0.0, counts.low), np.where(is_zero, 0.0, counts.high)
    weights, offsets, given = counts.weights, counts.offsets, np.ones(len(low), np.bool_)
    if not method.separates_missing and (adds := counts.missing > 0).any():
        places = (offsets[:-1] + sizes_of(offsets_after(high < 0, offsets)))[adds]
        low, high = np.insert(low, places, 0.0), np.insert(high, places, 0.0)
        weights = np.insert(weights, places, counts.missing[adds])
        given, offsets = np.insert(given, places, False), offsets + offsets_of(adds)

    opens = np.ones(len(low) + 1, np.bool_)
    with np.errstate(over="ignore"):
        np.greater(low[1:], np.nextafter(high[:-1], np.inf), out=opens[1:-1])
    opens[offsets] = True
    firsts, lasts = np.flatnonzero(opens[:-1]), np.flatnonzero(opens[1:])
    has_range = np.logical_or.reduceat(low < high, firsts)
    joined = replace(
        counts,
        low=np.where(has_range, low[firsts], high[lasts]),
        high=high[lasts],
        weights=np.add.reduceat(weights, firsts),
        offsets=offsets_after(opens[:-1], offsets),
    )
    return joined, (opens[:-1].cumsum() - 1)[given], straddles_zero


@kernel_inline
def _advance(state: int) -> int:
    """The next state of LightGBM's random number generator."""
    return (214013 * state + 2531011) & 0xFFFFFFFF


def data_seed_from(seed: int) -> int:
    """The `data_random_seed` that LightGBM derives from its `seed`."""
    return ((_advance(seed) >> 16) & 0x7FFF) % 32767


@Kernel
def draw_in_order(rows: int, state: int, chosen: IntsOut) -> None:
    """LightGBM's way to draw a large share of the rows: it decides for one row after another."""
    taken = 0
    for row in range(rows):
        state = _advance(state)
        if ((state >> 16) & 0x7FFF) / 32768 < (len(chosen) - taken) / (rows - row):
            chosen[taken] = row
            taken += 1


@Kernel
def draw_at_random(rows: int, size: int, state: int, slots: IntsOut) -> None:
    """LightGBM's way to draw a small share, which is Floyd's algorithm.

    The rows go into the hash set `slots`, which must start as all -1 and have a power of two as its
    length.
    """
    mask = len(slots) - 1
    for last in range(rows - size, rows):
        state = _advance(state)
        row = (state & 0x7FFFFFFF) % (last + 1)
        slot = (row * SCATTER) & mask
        while slots[slot] >= 0:
            if slots[slot] == row:
                row = last
                slot = (row * SCATTER) & mask
            else:
                slot = (slot + 1) & mask
        slots[slot] = row


@lru_cache(maxsize=4)  # Every column of a frame asks for the same rows.
def sample_rows(rows: int, size: int, seed: int) -> Ints:
    """The ascending positions of the `size` rows that LightGBM draws out of `rows`."""
    if size > 1 and size > rows / math.log2(size):
        chosen = np.empty(size, np.int64)
        draw_in_order.or_interpreted(rows)(rows, seed, chosen)
    else:
        slots = np.full(2 << size.bit_length(), -1, np.int64)
        draw_at_random.or_interpreted(size)(rows, size, seed, slots)
        chosen = np.sort(slots[slots >= 0])
    chosen.flags.writeable = False
    return chosen


def sample_groups(offsets: Ints, size: int, seed: int) -> tuple[Ints, Ints]:
    """Sample each group that is longer than `size`, of which there must be one.

    Return the positions of all rows that remain, and the offsets of the groups among them.
    """
    sizes = sizes_of(offsets)
    if len(sizes) == 1:
        return sample_rows(int(sizes[0]), size, seed), one_group(size)
    parts, done = [], 0
    for group in np.flatnonzero(sizes > size):
        start = offsets[group]
        chosen = sample_rows(int(sizes[group]), size, seed)
        parts += [np.arange(done, start), start + chosen]
        done = offsets[group + 1]
    parts.append(np.arange(done, offsets[-1]))
    return np.concatenate(parts), offsets_of(np.minimum(sizes, size))
