"""The rows that LightGBM samples before it bins."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from polars_lgbin.runtime.arrays import Ints, IntsOut, offsets_of, one_group, sizes_of
from polars_lgbin.runtime.jit import Kernel, helper


@helper
def _advance(state: int) -> int:
    return (214013 * state + 2531011) & 0xFFFFFFFF


def data_seed_from(seed: int) -> int:
    """The `data_random_seed` that LightGBM derives from its `seed`."""
    return ((_advance(seed) >> 16) & 0x7FFF) % 32767


@Kernel
def draw_in_order(rows: int, state: int, chosen: IntsOut) -> None:
    taken = 0
    for row in range(rows):
        state = _advance(state)
        if ((state >> 16) & 0x7FFF) / 32768 < (len(chosen) - taken) / (rows - row):
            chosen[taken] = row
            taken += 1


@Kernel
def draw_at_random(rows: int, size: int, state: int, slots: IntsOut) -> None:
    """Floyd's algorithm, into a hash set. `slots` starts as -1s; its length is a power of two."""
    mask = len(slots) - 1
    for last in range(rows - size, rows):
        state = _advance(state)
        row = (state & 0x7FFFFFFF) % (last + 1)
        slot = (row * 40503) & mask
        while slots[slot] >= 0:
            if slots[slot] == row:
                row = last
                slot = (row * 40503) & mask
            else:
                slot = (slot + 1) & mask
        slots[slot] = row


@lru_cache(maxsize=4)  # Every column of a frame asks for the same rows.
def sample_rows(rows: int, size: int, seed: int) -> Ints:
    """The ascending positions of `size` out of `rows` rows."""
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
    """The positions of each group's sample, and the offsets of the groups among them.

    Some group must be longer than `size`.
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
