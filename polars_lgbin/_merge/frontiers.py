"""The best ways to join the bins from each cut to the end, as a dynamic programme.

A *lane* is a shape that the target's mean may take from a cut on: rising, falling, or either of
those and then the other. A joined bin's *key* is its mean, negated in the lanes that begin by
falling, so keys must rise from bin to bin. All that an earlier bin needs to know of what follows a
cut is then its *frontier*: for each key of the first bin, the most gain with at most `k` bins.

Frontiers are built from the last cut back to the first, by a kernel or else in NumPy.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from polars_lgbin._bins.totals import divergence
from polars_lgbin._core.arrays import FloatsOut, IntsOut
from polars_lgbin._core.kernels import kernel_function, kernel_inline, signed

EVENNESS, INFORMATION, SQUARES = range(3)
RISING, FALLING, PEAK, VALLEY = range(4)
SHAPES = 4

_ONE = np.uint64(1)  # Unsigned positions spare Numba a test for negative ones.


class Goal(NamedTuple):
    objective: int
    slots: int
    """One for each number of bins, from 0."""
    shapes: int
    """A bit for each lane that is searched."""
    has_trend: bool
    """Without one, the only lane is `RISING` with all keys equal, and any bin may follow any."""


class Limits(NamedTuple):
    """Of one group. The first seven are in its weights, and the last four are gains."""

    least_weight: float
    least_non_events: float
    least_events: float
    non_events: float
    events: float
    non_event_weight: float
    event_weight: float
    most_bins: float
    charge: float
    """For each cut."""
    clear_turn: float
    """What a turn must add, where it has to be clear. Elsewhere this is -inf."""
    rounding_error: float
    """The most that rounding alone could gain."""
    penalty: float
    """For breaking the trend at a forced cut. It is over twice any gain."""


class Workspace(NamedTuple):
    """Scratch space for one group after another."""

    weights: FloatsOut
    target_sums: FloatsOut
    non_events: FloatsOut
    next_forced: IntsOut
    """For each cut, the next forced cut or else the end."""
    ends: IntsOut
    """Of the bins that begin at one cut, in the order of their `means`."""
    means: FloatsOut
    bin_gains: FloatsOut
    """Of the bins that begin at one cut, by their end."""
    starts: IntsOut
    """With `stops`, where the tails of each frontier lie. The index is `SHAPES * cut + shape`."""
    stops: IntsOut
    keys: FloatsOut
    """Of each entry. They fall within a frontier."""
    gains: FloatsOut
    """For each entry, `slots` of them. Each is the best of all entries up to it."""
    answers: IntsOut
    """For each frontier, the entry that was last found in it."""
    earned: FloatsOut
    """For the walk forward: each lane's gain so far, and then with one more bin."""


@kernel_inline
def sign_of(goal: Goal, shape: int) -> float:
    return (-1.0 if shape & 1 else 1.0) if goal.has_trend else 0.0


@kernel_inline
def shape_after_turn(shape: int) -> int:
    """A peak turns into `FALLING` and a valley into `RISING`. It works backwards too."""
    return VALLEY - shape


@kernel_inline
def is_forced(work: Workspace, cut: int) -> bool:
    return cut > 0 and work.next_forced[cut - 1] == cut


@kernel_inline
def sums_between(work: Workspace, start: Any, end: Any) -> tuple[Any, Any, Any]:
    return (
        work.weights[end] - work.weights[start],
        work.target_sums[end] - work.target_sums[start],
        work.non_events[end] - work.non_events[start],
    )


@kernel_inline
def meets_limits(limits: Limits, sums: tuple[Any, Any, Any]) -> Any:
    weight, target_sum, non_events = sums
    is_heavy = weight >= limits.least_weight
    return is_heavy & (non_events >= limits.least_non_events) & (target_sum >= limits.least_events)


@kernel_inline
def mean_of(sums: tuple[Any, Any, Any]) -> Any:
    return sums[1] / sums[0]


@kernel_inline
def gain_of(goal: Goal, limits: Limits, sums: tuple[Any, Any, Any]) -> Any:
    weight, target_sum, non_events = sums
    if goal.objective == INFORMATION:
        return divergence(
            non_events,
            target_sum,
            limits.non_events,
            limits.events,
            limits.non_event_weight,
            limits.event_weight,
        )[1]
    return target_sum * target_sum / weight if goal.objective == SQUARES else -weight * weight


@kernel_inline
def tail_after(work: Workspace, cut: int, shape: int, key: float) -> int:
    """The best entry that may follow a bin with this key. Entry 0 stands for none."""
    low, high = work.starts[SHAPES * cut + shape], work.stops[SHAPES * cut + shape]
    if low == high or not work.keys[low] > key:
        return 0
    size = high - low
    while size > 1:
        half = size >> 1
        low += half * (work.keys[low + half] > key)
        size -= half
    return low


@kernel_inline
def _follows_one_run(goal: Goal, work: Workspace, shape: int, size: int) -> bool:
    """Whether the bins before one in this lane must all have lower keys.

    Then so has their union, which rules out half of all bins at a glance.
    """
    after_a_turn = shape < PEAK and goal.shapes >> shape_after_turn(shape) & 1 == 1
    return goal.has_trend and not after_a_turn and work.next_forced[0] == size


@kernel_inline
def _begin(goal: Goal, work: Workspace, size: int) -> None:
    """Entry 1 is the frontier at the end, which a peak or a valley reaches only by its turn."""
    for slot in range(goal.slots):
        work.gains[slot], work.gains[goal.slots + slot] = -np.inf, 0.0
    work.keys[1] = np.inf
    for shape in range(SHAPES):
        work.starts[SHAPES * size + shape] = 1
        work.stops[SHAPES * size + shape] = 2 if shape < PEAK else 1


@kernel_function
def _allow_a_break(goal: Goal, limits: Limits, work: Workspace, start: int, stop: int) -> int:
    """Put an entry before a forced cut's frontier, by which any bin may come first at a penalty."""
    slots, gains = goal.slots, work.gains
    for slot in range(slots):
        broken = gains[(stop - 1) * slots + slot] - limits.penalty
        for tail in range(stop, start, -1):
            gains[tail * slots + slot] = max(gains[(tail - 1) * slots + slot], broken)
        gains[start * slots + slot] = broken
    for tail in range(stop, start, -1):
        work.keys[tail] = work.keys[tail - 1]
    work.keys[start] = np.inf
    return stop + 1


@kernel_function
def build_frontiers(goal: Goal, limits: Limits, work: Workspace, size: int) -> None:
    _begin(goal, work, size)
    free, listed = 2, 0
    for cut in range(size - 1, -1, -1):
        reach, forced = work.next_forced[cut], is_forced(work, cut)
        listed = 0 if reach == cut + 1 else listed
        # A bin that meets the limits still does when it begins earlier.
        while listed < reach - cut and meets_limits(
            limits, sums_between(work, cut, reach - listed)
        ):
            work.ends[listed] = reach - listed
            listed += 1
        count = listed if meets_limits(limits, sums_between(work, 0, cut)) else 0
        if cut == 0 or forced:  # One bin from here to the next forced cut is always allowed.
            work.ends[0], count = work.ends[0] if listed else reach, max(listed, 1)
        _rate_bins(goal, limits, work, cut, count)
        for shape in range(SHAPES):
            start = free
            if goal.shapes >> shape & 1:
                free = _sweep(goal, work, size, cut, shape, count, start)
            if forced and goal.has_trend and free > start:
                free = _allow_a_break(goal, limits, work, start, free)
            work.starts[SHAPES * cut + shape], work.stops[SHAPES * cut + shape] = start, free


@kernel_inline
def _rate_bins(goal: Goal, limits: Limits, work: Workspace, cut: int, count: int) -> None:
    """Find their gains, and sort them by mean: by insertion, as the last cut's order is near."""
    ends, means = work.ends, work.means
    for i in range(count):
        end = np.uint64(ends[i])
        sums = sums_between(work, cut, end)
        means[i], work.bin_gains[end] = mean_of(sums), gain_of(goal, limits, sums)
    for i in range(1, count if goal.has_trend else 0):
        own, mean, at = ends[i], means[i], np.uint64(i)
        while at and means[at - _ONE] > mean:
            ends[at], means[at] = ends[at - _ONE], means[at - _ONE]
            at -= _ONE
        ends[at], means[at] = own, mean


@kernel_inline
def _sweep(
    goal: Goal, work: Workspace, size: int, cut: int, shape: int, count: int, start: int
) -> int:
    """Try the bins from `cut` by falling key, and keep each that betters those before it."""
    sign, floor, slots = sign_of(goal, shape), -np.inf, np.uint64(goal.slots)
    if cut and _follows_one_run(goal, work, shape, size):
        floor = sign * mean_of(sums_between(work, 0, cut))
    gains, free = work.gains, start
    for step in range(count):
        i = np.uint64(count - 1 - step if sign > 0 else step)
        end, key = work.ends[i], sign * work.means[i]
        if not key > floor:
            break
        onward, turned = _tail_near(work, SHAPES * end + shape, key), 0
        if shape >= PEAK and end < size:
            turned = _tail_near(work, SHAPES * end + shape_after_turn(shape), -key)
        if onward == 0 and turned == 0:
            continue
        gain, above = work.bin_gains[np.uint64(end)], free - 1 if free > start else 0
        own = free if sign else start
        is_better = _offer(gains, slots, gain, onward or turned, above, own)
        if onward and turned:
            is_better |= _offer(gains, slots, gain, turned, own, own)
        work.keys[free if sign else start] = key if sign else np.inf
        free = free + is_better if sign else start + 1
    return free


@kernel_inline
def _offer(gains: FloatsOut, slots: Any, gain: float, rest: int, rival: int, into: int) -> bool:
    """Write the better of entry `rival` and a bin before entry `rest`. Say if the bin won."""
    after, old, new = np.uint64(rest) * slots, np.uint64(rival) * slots, np.uint64(into) * slots
    gains[new], wins = -np.inf, 0
    for slot in range(_ONE, slots):
        offered, held = gain + gains[after + slot - _ONE], gains[old + slot]
        gains[new + slot] = offered if offered > held else held
        wins += offered > held
    return wins > 0


@kernel_inline
def _tail_near(work: Workspace, at: int, key: float) -> int:
    """As `tail_after`, by a walk from the answer for the cut before, which is seldom far."""
    frontier = np.uint64(at)
    low, high = np.uint64(work.starts[frontier]), np.uint64(work.stops[frontier])
    if low == high or not work.keys[low] > key:
        return 0
    tail = min(max(np.uint64(work.answers[frontier]), low), high - _ONE)
    while tail + _ONE < high and work.keys[tail + _ONE] > key:
        tail += _ONE
    while not work.keys[tail] > key:
        tail -= _ONE
    work.answers[frontier] = tail
    return signed(tail)


def build_frontiers_in_numpy(goal: Goal, limits: Limits, work: Workspace, size: int) -> None:
    """As `build_frontiers`, with a matrix of all bins from one cut to another."""
    _begin(goal, work, size)
    sums = sums_between(work, np.arange(size + 1)[:, None], slice(size + 1))
    means, gains = mean_of(sums), gain_of(goal, limits, sums)
    allowed, next_forced = meets_limits(limits, sums), work.next_forced[:size]
    forced = np.unique(next_forced[next_forced < size]).tolist()
    may_begin = allowed[0].copy()
    may_begin[[0, *forced]] = True
    allowed[:size] &= may_begin[:size, None] & (np.arange(size + 1) <= next_forced[:, None])
    allowed[[0, *forced], [*forced, size]] = True
    table, free = work.gains.reshape(-1, goal.slots), 2
    work.starts[: SHAPES * size] = work.stops[: SHAPES * size] = 0
    # For each lane and each bin, the best entry that may follow it.
    following = np.zeros((SHAPES, size + 1, size + 1), np.int32)
    for shape in range(SHAPES):
        if not goal.shapes >> shape & 1:
            continue
        keys, onward, open_to = sign_of(goal, shape) * means, following[shape], allowed.copy()
        turned = following[shape_after_turn(shape)] if shape >= PEAK else None
        if turned is None:
            onward[:, size] = 1
        else:
            open_to[:, size] = False
        if _follows_one_run(goal, work, shape, size):
            open_to[1:] &= keys[1:] > keys[0, 1:, None]
        for cut in range(size - 1, -1, -1):
            leads_on = onward[cut] if turned is None else onward[cut] | turned[cut]
            ends = np.logical_and(leads_on, open_to[cut]).nonzero()[0]
            if not len(ends):
                continue
            if goal.has_trend:
                ends = ends[keys[cut].take(ends).argsort()[::-1]]
            offers = table.take(onward[cut].take(ends), axis=0)
            if turned is not None:
                np.maximum(offers, table.take(turned[cut].take(ends), axis=0), out=offers)
            offers += gains[cut].take(ends)[:, None]
            if goal.has_trend:
                offers, own = np.maximum.accumulate(offers), keys[cut].take(ends)
            else:
                offers, own = offers.max(axis=0, keepdims=True), np.full(1, np.inf)
            start, free = free, free + len(own)
            table[start:free, 0], table[start:free, 1:] = -np.inf, offers[:, :-1]
            work.keys[start:free] = own
            if goal.has_trend and cut in forced:
                free = _allow_a_break(goal, limits, work, start, free)
            lower = work.keys[start:free][::-1].searchsorted(keys[:cut, cut], side="right")
            onward[:cut, cut] = (free - 1 - lower) * (lower < free - start)
            work.starts[SHAPES * cut + shape], work.stops[SHAPES * cut + shape] = start, free
