"""Find the best of all ways to join neighbouring bins, exactly."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from polars_lgbin.options import Trend
from polars_lgbin.rules.frontiers import (
    Goal,
    Limits,
    Room,
    build_frontiers,
    build_frontiers_in_numpy,
    entry_after,
    gain_of,
    is_allowed,
    sign_of,
    weight_of,
)
from polars_lgbin.runtime.arrays import Flags, FlagsOut, Floats, Ints, blocks, sizes_of
from polars_lgbin.runtime.jit import Kernel, helper, routine
from polars_lgbin.runtime.memory import sparse_empty
from polars_lgbin.runtime.threads import run_workers

# Gains that differ by less than this share count as equal, as rounding alone can part them.
_TIE = 1e-12
_BINS_AT_ONCE = 512
_LANES: dict[str, tuple[int, float, bool]] = {
    "ascending": (1, 1.0, False),
    "descending": (1, -1.0, False),
    "auto": (2, 1.0, False),
    "peak": (2, -1.0, True),
    "valley": (2, 1.0, True),
    "any": (1, 0.0, False),
}


class Problem(NamedTuple):
    """The bins of many groups, with the two sums that `Room` describes."""

    objective: int
    firsts: Floats
    seconds: Floats
    offsets: Ints
    limits: Floats
    """For each group, the fields of `Limits` and then the largest gain that is only rounding."""


def best_joins(problem: Problem, max_bin: int, trend: Trend) -> Flags:
    """For each bin, whether a joined bin begins with it.

    Among equal gains, the fewest bins win, and then the lowest cuts.
    """
    objective, firsts, seconds, offsets, limits = problem
    begins, widest = np.zeros(len(firsts), np.bool_), int(sizes_of(offsets).max())
    goal = Goal(objective, min(max_bin, widest) + 1, *_LANES[trend])
    compiled = join_groups.chosen_for(len(firsts))

    def work(runs: Iterator[slice]) -> None:
        room = _room(goal, widest)
        for run in runs:
            if compiled:
                own = offsets[run.start : run.stop + 1]
                join_groups(goal, firsts, seconds, own, limits[run].ravel(), room, begins)
                continue
            for group in range(run.start, run.stop):
                bins, own_limits = slice(*offsets[group : group + 2]), Limits(*limits[group, :-1])
                size = _add_up(firsts[bins], seconds[bins], room)
                with np.errstate(all="ignore"):
                    build_frontiers_in_numpy(goal, own_limits, room, size)
                    _trace(goal, own_limits, limits[group, -1], room, begins[bins])

    size = max(1, _BINS_AT_ONCE // widest) if compiled else len(limits)
    run_workers(work, blocks(len(limits), size))
    return begins


def _room(goal: Goal, size: int) -> Room:
    """Frontiers are seldom long, so most of this memory is never touched."""
    entries = 3 + (goal.lanes * size * (size + 1) // 2 if goal.sign else size)
    firsts, seconds, means = np.empty((3, size + 1))
    ends, starts, stops, answers = np.zeros((4, 2 * size + 2), np.int64)
    keys, gains = sparse_empty(entries, float), sparse_empty(entries * goal.slots, float)
    return Room(firsts, seconds, ends, means, starts, stops, keys, gains, answers)


@Kernel
def join_groups(
    goal: Goal,
    firsts: Floats,
    seconds: Floats,
    offsets: Ints,
    limits: Floats,
    room: Room,
    begins: FlagsOut,
) -> None:
    for group in range(len(offsets) - 1):
        start, stop, row = offsets[group], offsets[group + 1], limits[5 * group :]
        own = Limits(row[0], row[1], row[2], row[3])
        build_frontiers(goal, own, room, _add_up(firsts[start:stop], seconds[start:stop], room))
        _trace(goal, own, row[4], room, begins[start:stop])


@helper
def _add_up(firsts: Floats, seconds: Floats, room: Room) -> int:
    room.firsts[0] = room.seconds[0] = 0.0
    for i in range(len(firsts)):
        room.firsts[i + 1] = room.firsts[i] + firsts[i]
        room.seconds[i + 1] = room.seconds[i] + seconds[i]
    return len(firsts)


@helper
def _best_after(goal: Goal, room: Room, cut: int, lane: int, mean: float, bins: int) -> float:
    """The most that `bins` bins from `cut` on can gain, after a bin with this mean."""
    key = sign_of(goal, lane) * mean
    onward = entry_after(room, cut, lane, key)
    turned = entry_after(room, cut, 0, -key) if lane and goal.turns else 0
    return max(room.gains[onward * goal.slots + bins], room.gains[turned * goal.slots + bins])


@helper
def _best_of_all(goal: Goal, room: Room, bins: int) -> float:
    best = -np.inf
    for lane in range(goal.lanes):
        best = max(best, room.gains[entry_after(room, 0, lane, -np.inf) * goal.slots + bins])
    return best


@routine
def _trace(goal: Goal, limits: Limits, rounding: float, room: Room, begins: FlagsOut) -> None:
    """Walk from the first bin on, and take each cut that still leads to the best gain."""
    begins[0] = True
    best = _best_of_all(goal, room, goal.slots - 1)
    if best == -np.inf:  # Not even a single bin meets the limits.
        return
    needed, bins = best - _TIE * abs(best) - rounding, 1
    while _best_of_all(goal, room, bins) < needed:
        bins += 1
    cut, before, open_lanes = 0, 0.0, 3
    for end in range(1, len(begins)):
        first, second = room.firsts[end] - room.firsts[cut], room.seconds[end] - room.seconds[cut]
        if bins == 1 or not is_allowed(goal, limits, first, second):
            continue
        mean, gain = second / weight_of(goal, first, second), gain_of(goal, limits, first, second)
        leading = 0
        for lane in range(goal.lanes):
            sign = sign_of(goal, lane)
            if open_lanes >> lane & 1 and (cut == 0 or sign == 0 or sign * mean > sign * before):
                rest = _best_after(goal, room, end, lane, mean, bins - 1)
                if gain + rest >= needed:
                    leading |= 1 << lane
        if leading:
            begins[end] = True
            open_lanes = leading | (leading >> 1 if goal.turns else 0)
            # The second term keeps the rounding of this step from shutting out the last bin.
            needed -= gain + 1e-3 * _TIE * abs(best)
            cut, before, bins = end, mean, bins - 1
