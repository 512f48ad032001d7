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
from polars_lgbin._core.kernels import helper, routine, signed

EVENNESS, INFORMATION, SQUARES = range(3)
RISING, FALLING, PEAK, VALLEY = range(4)
LANES = 4

_ONE = np.uint64(1)  # Unsigned positions spare Numba a test for negative ones.


class Goal(NamedTuple):
    objective: int
    slots: int
    """One for each number of bins, from 0."""
    lanes: int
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
    rounding: float
    """The most that rounding alone could gain."""
    penalty: float
    """For breaking the trend at a forced cut. It is over twice any gain."""


class Room(NamedTuple):
    """Scratch space for one group after another."""

    firsts: FloatsOut
    """The running sum at each cut: of non-events for `INFORMATION`, and else of weights."""
    seconds: FloatsOut
    """The same of events, or of the target."""
    reaches: IntsOut
    """For each cut, the next forced cut or else the end."""
    ends: IntsOut
    """Of the bins that begin at one cut, in the order of their `means`."""
    means: FloatsOut
    bin_gains: FloatsOut
    """Of the bins that begin at one cut, by their end."""
    starts: IntsOut
    """The entries of a frontier are `starts[at]:stops[at]`, where `at` is `LANES * cut + lane`."""
    stops: IntsOut
    keys: FloatsOut
    """Of each entry. They fall within a frontier."""
    gains: FloatsOut
    """For each entry, `slots` of them. Each is the best of all entries up to it."""
    answers: IntsOut
    """For each frontier, the entry that was last found in it."""
    earned: FloatsOut
    """For the walk forward: each lane's gain so far, and then with one more bin."""


@helper
def sign_of(goal: Goal, lane: int) -> float:
    return (-1.0 if lane & 1 else 1.0) if goal.has_trend else 0.0


@helper
def lane_across(lane: int) -> int:
    """A peak turns into `FALLING` and a valley into `RISING`. It works backwards too."""
    return VALLEY - lane


@helper
def is_forced(room: Room, cut: int) -> bool:
    return cut > 0 and room.reaches[cut - 1] == cut


@helper
def weight_of(goal: Goal, first: Any, second: Any) -> Any:
    return first + second if goal.objective == INFORMATION else first


@helper
def meets_limits(goal: Goal, limits: Limits, first: Any, second: Any) -> Any:
    is_heavy = weight_of(goal, first, second) >= limits.least_weight
    return is_heavy & (first >= limits.least_non_events) & (second >= limits.least_events)


@helper
def gain_of(goal: Goal, limits: Limits, first: Any, second: Any) -> Any:
    if goal.objective == INFORMATION:
        return divergence(
            first,
            second,
            limits.non_events,
            limits.events,
            limits.non_event_weight,
            limits.event_weight,
        )[1]
    return second * second / first if goal.objective == SQUARES else -first * first


@helper
def entry_after(room: Room, cut: int, lane: int, key: float) -> int:
    """The best entry that may follow a bin with this key. Entry 0 stands for none."""
    low, high = room.starts[LANES * cut + lane], room.stops[LANES * cut + lane]
    if low == high or not room.keys[low] > key:
        return 0
    size = high - low
    while size > 1:
        half = size >> 1
        low += half * (room.keys[low + half] > key)
        size -= half
    return low


@helper
def _follows_one_run(goal: Goal, room: Room, lane: int, size: int) -> bool:
    """Whether the bins before one in this lane must all have lower keys.

    Then so has their union, which rules out half of all bins at a glance.
    """
    after_a_turn = lane < PEAK and goal.lanes >> lane_across(lane) & 1 == 1
    return goal.has_trend and not after_a_turn and room.reaches[0] == size


@helper
def _begin(goal: Goal, room: Room, size: int) -> None:
    """Entry 1 is the frontier at the end, which a peak or a valley reaches only by its turn."""
    for slot in range(goal.slots):
        room.gains[slot], room.gains[goal.slots + slot] = -np.inf, 0.0
    room.keys[1] = np.inf
    for lane in range(LANES):
        room.starts[LANES * size + lane] = 1
        room.stops[LANES * size + lane] = 2 if lane < PEAK else 1


@routine
def _allow_a_break(goal: Goal, limits: Limits, room: Room, start: int, stop: int) -> int:
    """Put an entry before a forced cut's frontier, by which any bin may come first at a penalty."""
    slots, gains = goal.slots, room.gains
    for slot in range(slots):
        broken = gains[(stop - 1) * slots + slot] - limits.penalty
        for entry in range(stop, start, -1):
            gains[entry * slots + slot] = max(gains[(entry - 1) * slots + slot], broken)
        gains[start * slots + slot] = broken
    for entry in range(stop, start, -1):
        room.keys[entry] = room.keys[entry - 1]
    room.keys[start] = np.inf
    return stop + 1


@routine
def build_frontiers(goal: Goal, limits: Limits, room: Room, size: int) -> None:
    _begin(goal, room, size)
    firsts, seconds, free, listed = room.firsts, room.seconds, 2, 0
    for cut in range(size - 1, -1, -1):
        reach, forced = room.reaches[cut], is_forced(room, cut)
        listed = 0 if reach == cut + 1 else listed
        # A bin that meets the limits still does when it begins earlier.
        while listed < reach - cut and meets_limits(
            goal,
            limits,
            firsts[reach - listed] - firsts[cut],
            seconds[reach - listed] - seconds[cut],
        ):
            room.ends[listed] = reach - listed
            listed += 1
        count = listed if meets_limits(goal, limits, firsts[cut], seconds[cut]) else 0
        if cut == 0 or forced:  # One bin from here to the next forced cut is always allowed.
            room.ends[0], count = room.ends[0] if listed else reach, max(listed, 1)
        _rate_bins(goal, limits, room, cut, count)
        for lane in range(LANES):
            start = free
            if goal.lanes >> lane & 1:
                free = _sweep(goal, room, size, cut, lane, count, start)
            if forced and goal.has_trend and free > start:
                free = _allow_a_break(goal, limits, room, start, free)
            room.starts[LANES * cut + lane], room.stops[LANES * cut + lane] = start, free


@helper
def _rate_bins(goal: Goal, limits: Limits, room: Room, cut: int, count: int) -> None:
    """Find their gains, and sort them by mean: by insertion, as the last cut's order is near."""
    ends, means = room.ends, room.means
    for i in range(count):
        end = np.uint64(ends[i])
        first, second = room.firsts[end] - room.firsts[cut], room.seconds[end] - room.seconds[cut]
        means[i] = second / weight_of(goal, first, second)
        room.bin_gains[end] = gain_of(goal, limits, first, second)
    for i in range(1, count if goal.has_trend else 0):
        own, mean, at = ends[i], means[i], np.uint64(i)
        while at and means[at - _ONE] > mean:
            ends[at], means[at] = ends[at - _ONE], means[at - _ONE]
            at -= _ONE
        ends[at], means[at] = own, mean


@helper
def _sweep(goal: Goal, room: Room, size: int, cut: int, lane: int, count: int, start: int) -> int:
    """Try the bins from `cut` by falling key, and keep each that betters those before it."""
    sign, floor, slots = sign_of(goal, lane), -np.inf, np.uint64(goal.slots)
    if cut and _follows_one_run(goal, room, lane, size):
        floor = sign * room.seconds[cut] / weight_of(goal, room.firsts[cut], room.seconds[cut])
    gains, free = room.gains, start
    for step in range(count):
        i = np.uint64(count - 1 - step if sign > 0 else step)
        end, key = room.ends[i], sign * room.means[i]
        if not key > floor:
            break
        onward, turned = _entry_near(room, LANES * end + lane, key), 0
        if lane >= PEAK and end < size:
            turned = _entry_near(room, LANES * end + lane_across(lane), -key)
        if onward == 0 and turned == 0:
            continue
        gain, above = room.bin_gains[np.uint64(end)], free - 1 if free > start else 0
        own = free if sign else start
        is_better = _offer(gains, slots, gain, onward or turned, above, own)
        if onward and turned:
            is_better |= _offer(gains, slots, gain, turned, own, own)
        room.keys[free if sign else start] = key if sign else np.inf
        free = free + is_better if sign else start + 1
    return free


@helper
def _offer(gains: FloatsOut, slots: Any, gain: float, rest: int, rival: int, into: int) -> bool:
    """Write the better of entry `rival` and a bin before entry `rest`. Say if the bin won."""
    after, old, new = np.uint64(rest) * slots, np.uint64(rival) * slots, np.uint64(into) * slots
    gains[new], wins = -np.inf, 0
    for slot in range(_ONE, slots):
        offered, held = gain + gains[after + slot - _ONE], gains[old + slot]
        gains[new + slot] = offered if offered > held else held
        wins += offered > held
    return wins > 0


@helper
def _entry_near(room: Room, at: int, key: float) -> int:
    """As `entry_after`, by a walk from the answer for the cut before, which is seldom far."""
    frontier = np.uint64(at)
    low, high = np.uint64(room.starts[frontier]), np.uint64(room.stops[frontier])
    if low == high or not room.keys[low] > key:
        return 0
    entry = min(max(np.uint64(room.answers[frontier]), low), high - _ONE)
    while entry + _ONE < high and room.keys[entry + _ONE] > key:
        entry += _ONE
    while not room.keys[entry] > key:
        entry -= _ONE
    room.answers[frontier] = entry
    return signed(entry)


def build_frontiers_in_numpy(goal: Goal, limits: Limits, room: Room, size: int) -> None:
    """As `build_frontiers`, with a matrix of all bins from one cut to another."""
    _begin(goal, room, size)
    firsts, seconds = room.firsts[: size + 1], room.seconds[: size + 1]
    first, second = firsts - firsts[:, None], seconds - seconds[:, None]
    means, gains = second / weight_of(goal, first, second), gain_of(goal, limits, first, second)
    allowed, reaches = meets_limits(goal, limits, first, second), room.reaches[:size]
    forced = np.unique(reaches[reaches < size]).tolist()
    may_begin = allowed[0].copy()
    may_begin[[0, *forced]] = True
    allowed[:size] &= may_begin[:size, None] & (np.arange(size + 1) <= reaches[:, None])
    allowed[[0, *forced], [*forced, size]] = True
    table, free = room.gains.reshape(-1, goal.slots), 2
    room.starts[: LANES * size] = room.stops[: LANES * size] = 0
    # For each lane and each bin, the best entry that may follow it.
    following = np.zeros((LANES, size + 1, size + 1), np.int32)
    for lane in range(LANES):
        if not goal.lanes >> lane & 1:
            continue
        keys, onward, open_to = sign_of(goal, lane) * means, following[lane], allowed.copy()
        turned = following[lane_across(lane)] if lane >= PEAK else None
        if turned is None:
            onward[:, size] = 1
        else:
            open_to[:, size] = False
        if _follows_one_run(goal, room, lane, size):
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
            room.keys[start:free] = own
            if goal.has_trend and cut in forced:
                free = _allow_a_break(goal, limits, room, start, free)
            lower = room.keys[start:free][::-1].searchsorted(keys[:cut, cut], side="right")
            onward[:cut, cut] = (free - 1 - lower) * (lower < free - start)
            room.starts[LANES * cut + lane], room.stops[LANES * cut + lane] = start, free
