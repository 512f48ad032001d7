"""The dynamic programme of a merge: the best ways to join the prebins from each cut to the end.

A *tail* is one way to join all prebins after a cut. It has a *shape*: its means rise, fall, peak or
dip. A bin's *key* is its mean, negated in the shapes that begin by falling, so that a trend always
means rising keys.

A bin may come before a tail only if its key is below that of the tail's first bin. So an earlier
bin needs to know just one thing about a cut: for each key, the most that `k` bins can gain in a
tail that starts above it. That list is the cut's *frontier*. Frontiers are built from the last cut
back to the first.

It is written twice, as a kernel and in NumPy. The kernel's loops would take a short script seconds
in the interpreter.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from polars_lgbin._bins.totals import divergence
from polars_lgbin._core.arrays import FloatsOut, IntsOut
from polars_lgbin._core.kernels import kernel_function, kernel_inline

EVENNESS, INFORMATION, SQUARES = range(3)
"""What the search maximises: even shares, information value, or the fall in squared error."""
RISING, FALLING, PEAK, VALLEY = range(4)
SHAPES = 4

_ONE = np.uint64(1)  # Unsigned positions spare Numba a test for negative ones.


class Goal(NamedTuple):
    """What all groups of one search have in common."""

    objective: int
    slots: int
    """How many gains each tail has: one for each number of bins, from 0."""
    shapes: int
    """A bit for each shape that is searched."""
    has_trend: bool
    """If False, the only shape is `RISING` with all keys 0, and any bin may follow any other."""


class Limits(NamedTuple):
    """One group's limits and totals. The first seven are weights, and the last four are gains."""

    least_weight: float
    least_non_events: float
    least_events: float
    non_events: float
    events: float
    non_event_weight: float
    event_weight: float
    most_bins: float
    charge: float
    """What each cut must gain to be worth making."""
    clear_turn: float
    """What a peak or a valley must add under the trend "auto". Under any other it is -inf."""
    rounding_error: float
    """The most that rounding alone could gain."""
    penalty: float
    """The cost of breaking the trend at a forced cut.

    It is over twice any gain, so that is a last resort.
    """


class Workspace(NamedTuple):
    """Scratch space for one group after another. Cut `i` lies just before prebin `i`."""

    weights: FloatsOut
    target_sums: FloatsOut
    non_events: FloatsOut
    """With the two before it, the running sums of `Prebins` at each cut."""
    next_forced: IntsOut
    """For each cut, the next forced cut or else the end. No bin can reach past it."""
    ends: IntsOut
    """The ends of the bins that begin at the current cut, in the order of their `means`."""
    means: FloatsOut
    bin_gains: FloatsOut
    """The gain of each bin that begins at the current cut, by its end."""
    starts: IntsOut
    """With `stops`, where the tails of each frontier lie. The index is `SHAPES * cut + shape`."""
    stops: IntsOut
    keys: FloatsOut
    """For each tail, the key of its first bin. They descend within each frontier."""
    gains: FloatsOut
    """For each tail, `slots` gains.

    Each is the best of this tail and all before it in its frontier.

    Tail 0 stands for none, and tail 1 is the empty one at the end.
    """
    earned: FloatsOut
    """For the trace: each shape's gain up to the last cut taken, and then that with one more bin.
    """


@kernel_inline
def sign_of(goal: Goal, shape: int) -> float:
    """What to multiply a mean by to get its key."""
    return (-1.0 if shape & 1 else 1.0) if goal.has_trend else 0.0


@kernel_inline
def shape_after_turn(shape: int) -> int:
    """A peak turns into `FALLING`, and a valley into `RISING`. It maps those two back as well."""
    return VALLEY - shape


@kernel_inline
def is_forced(work: Workspace, cut: int) -> bool:
    return cut > 0 and work.next_forced[cut - 1] == cut


@kernel_inline
def sums_between(work: Workspace, start: Any, end: Any) -> tuple[Any, Any, Any]:
    """The weight, target sum and non-events of the bin between two cuts. Those may be arrays."""
    return (
        work.weights[end] - work.weights[start],
        work.target_sums[end] - work.target_sums[start],
        work.non_events[end] - work.non_events[start],
    )


@kernel_inline
def meets_limits(limits: Limits, sums: tuple[Any, Any, Any]) -> Any:
    weight, target_sum, non_events = sums
    is_large = weight >= limits.least_weight
    return is_large & (non_events >= limits.least_non_events) & (target_sum >= limits.least_events)


@kernel_inline
def mean_of(sums: tuple[Any, Any, Any]) -> Any:
    return sums[1] / sums[0]


@kernel_inline
def gain_of(goal: Goal, limits: Limits, sums: tuple[Any, Any, Any]) -> Any:
    """What a bin with these sums adds to the objective."""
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
    """The best tail at `cut` that may follow a bin with this key, or 0 if there is none."""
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
    """Whether the keys must rise all the way from the first bin to a tail of this shape.

    Then a tail's first key must exceed that of all earlier prebins taken together, which rules out
    half of them at once.
    """
    after_a_turn = shape < PEAK and goal.shapes >> shape_after_turn(shape) & 1 == 1
    return goal.has_trend and not after_a_turn and work.next_forced[0] == size


@kernel_inline
def _begin(goal: Goal, work: Workspace, size: int) -> None:
    """Set up tails 0 and 1. A peak or a valley has no tail at the end, as it must turn first."""
    for slot in range(goal.slots):
        work.gains[slot], work.gains[goal.slots + slot] = -np.inf, 0.0
    work.keys[1] = np.inf
    for shape in range(SHAPES):
        work.starts[SHAPES * size + shape] = 1
        work.stops[SHAPES * size + shape] = 2 if shape < PEAK else 1


@kernel_function
def _allow_a_break(goal: Goal, limits: Limits, work: Workspace, start: int, stop: int) -> int:
    """Let any bin come before a forced cut, at a penalty, by a first tail with an infinite key.

    The frontier is `start:stop`, and the result is its new stop.
    """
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
    """Build the frontiers of a group of `size` prebins."""
    _begin(goal, work, size)
    next_tail, listed = 2, 0
    for cut in range(size - 1, -1, -1):
        reach, forced = work.next_forced[cut], is_forced(work, cut)
        listed = 0 if reach == cut + 1 else listed
        # A bin that meets the limits still does when it begins earlier.
        while listed < reach - cut and meets_limits(
            limits, sums_between(work, cut, reach - listed)
        ):
            work.ends[listed] = reach - listed
            listed += 1
        # No bin can begin here if all the prebins before it together fail the limits.
        count = listed if meets_limits(limits, sums_between(work, 0, cut)) else 0
        if cut == 0 or forced:  # One bin from here to the next forced cut is always allowed.
            work.ends[0], count = work.ends[0] if listed else reach, max(listed, 1)
        _rate_bins(goal, limits, work, cut, count)
        for shape in range(SHAPES):
            start = next_tail
            if goal.shapes >> shape & 1:
                next_tail = _sweep(goal, work, size, cut, shape, count, start)
            if forced and goal.has_trend and next_tail > start:
                next_tail = _allow_a_break(goal, limits, work, start, next_tail)
            work.starts[SHAPES * cut + shape], work.stops[SHAPES * cut + shape] = start, next_tail


@kernel_inline
def _rate_bins(goal: Goal, limits: Limits, work: Workspace, cut: int, count: int) -> None:
    """Work out the gains of the bins that begin at `cut`, and sort those bins by their mean.

    Insertion sort is fast here, as the order at the last cut was nearly the same.
    """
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
    """Build one frontier from `start` on, and return its stop.

    It tries the bins that begin at `cut` by falling key, each before the best tail that may follow
    it. One is kept only if it beats all with higher keys, for some number of bins.
    """
    sign, floor, slots = sign_of(goal, shape), -np.inf, np.uint64(goal.slots)
    if cut and _follows_one_run(goal, work, shape, size):
        floor = sign * mean_of(sums_between(work, 0, cut))
    gains, next_tail = work.gains, start
    for step in range(count):
        i = np.uint64(count - 1 - step if sign > 0 else step)
        end, key = work.ends[i], sign * work.means[i]
        if not key > floor:
            break
        onward, turned = tail_after(work, end, shape, key), 0
        if shape >= PEAK and end < size:
            turned = tail_after(work, end, shape_after_turn(shape), -key)
        if onward == 0 and turned == 0:
            continue
        gain, above = work.bin_gains[np.uint64(end)], next_tail - 1 if next_tail > start else 0
        # Without a trend all keys are equal, so the frontier is one tail that is updated in place.
        own = next_tail if sign else start
        is_better = _offer(gains, slots, gain, onward or turned, above, own)
        if onward and turned:
            is_better |= _offer(gains, slots, gain, turned, own, own)
        work.keys[next_tail if sign else start] = key if sign else np.inf
        next_tail = next_tail + is_better if sign else start + 1
    return next_tail


@kernel_inline
def _offer(gains: FloatsOut, slots: Any, gain: float, rest: int, rival: int, into: int) -> bool:
    """Write to tail `into` the better of tail `rival` and a bin with `gain` before `rest`.

    Return whether the second won for any number of bins.
    """
    after, old, new = np.uint64(rest) * slots, np.uint64(rival) * slots, np.uint64(into) * slots
    gains[new], wins = -np.inf, 0
    for slot in range(_ONE, slots):
        offered, held = gain + gains[after + slot - _ONE], gains[old + slot]
        gains[new + slot] = offered if offered > held else held
        wins += offered > held
    return wins > 0


def build_frontiers_in_numpy(goal: Goal, limits: Limits, work: Workspace, size: int) -> None:
    """Like `build_frontiers`, on matrices that hold every bin from one cut to another."""
    _begin(goal, work, size)
    sums = sums_between(work, np.arange(size + 1)[:, None], slice(size + 1))
    means, gains = mean_of(sums), gain_of(goal, limits, sums)
    allowed, next_forced = meets_limits(limits, sums), work.next_forced[:size]
    forced = np.unique(next_forced[next_forced < size]).tolist()
    may_begin = allowed[0].copy()
    may_begin[[0, *forced]] = True
    allowed[:size] &= may_begin[:size, None] & (np.arange(size + 1) <= next_forced[:, None])
    allowed[[0, *forced], [*forced, size]] = True
    table, next_tail = work.gains.reshape(-1, goal.slots), 2
    work.starts[: SHAPES * size] = work.stops[: SHAPES * size] = 0
    # For each shape and each bin, the best tail that may follow it.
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
            start, next_tail = next_tail, next_tail + len(own)
            table[start:next_tail, 0], table[start:next_tail, 1:] = -np.inf, offers[:, :-1]
            work.keys[start:next_tail] = own
            if goal.has_trend and cut in forced:
                next_tail = _allow_a_break(goal, limits, work, start, next_tail)
            lower = work.keys[start:next_tail][::-1].searchsorted(keys[:cut, cut], side="right")
            onward[:cut, cut] = (next_tail - 1 - lower) * (lower < next_tail - start)
            work.starts[SHAPES * cut + shape], work.stops[SHAPES * cut + shape] = start, next_tail
