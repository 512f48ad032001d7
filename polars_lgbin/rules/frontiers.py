"""The best ways to join the bins from each cut to the end, as a dynamic programme.

A *lane* is one direction of the target's mean. A joined bin's *key* is its mean times the lane's
sign, and keys must rise from bin to bin. So all that an earlier bin needs to know of what follows a
cut is its *frontier*: for each key of the first bin, the most gain with at most `k` bins.

Frontiers are built from the last cut back to the first, by a kernel or else in NumPy.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from polars_lgbin.counts.divergence import divergence
from polars_lgbin.runtime.arrays import FloatsOut, IntsOut
from polars_lgbin.runtime.jit import helper, routine, signed

EVENNESS, INFORMATION, SQUARES = range(3)

_ONE = np.uint64(1)  # Unsigned positions spare Numba a test for negative ones.


class Goal(NamedTuple):
    objective: int
    slots: int
    """One for each number of bins, from 0."""
    lanes: int
    sign: float
    """Of lane 0; lane 1 has the opposite. With 0, any bin may follow any other."""
    turns: bool
    """Whether a bin of lane 1 may be followed by those of lane 0."""


class Limits(NamedTuple):
    """Of one group, in rows."""

    least_weight: float
    least_events: float
    non_events: float
    events: float


class Room(NamedTuple):
    """Scratch space for one group after another."""

    firsts: FloatsOut
    """The running sum at each cut: of non-events for `INFORMATION`, and else of weights."""
    seconds: FloatsOut
    """The same of events, or of the target."""
    ends: IntsOut
    """Of the bins that begin at one cut, in the order of their `means`."""
    means: FloatsOut
    starts: IntsOut
    """The entries of a frontier are `starts[at]:stops[at]`, where `at` is `2 * cut + lane`."""
    stops: IntsOut
    keys: FloatsOut
    """Of each entry. They fall within a frontier."""
    gains: FloatsOut
    """For each entry, `slots` of them. Each is the best of all entries up to it."""
    answers: IntsOut
    """For each frontier, the entry that was last found in it."""


@helper
def sign_of(goal: Goal, lane: int) -> float:
    return -goal.sign if lane else goal.sign


@helper
def weight_of(goal: Goal, first: Any, second: Any) -> Any:
    return first + second if goal.objective == INFORMATION else first


@helper
def is_allowed(goal: Goal, limits: Limits, first: Any, second: Any) -> Any:
    is_heavy = weight_of(goal, first, second) >= limits.least_weight
    return is_heavy & (first >= limits.least_events) & (second >= limits.least_events)


@helper
def gain_of(goal: Goal, limits: Limits, first: Any, second: Any) -> Any:
    if goal.objective == INFORMATION:
        return divergence(first, second, limits.non_events, limits.events, 1.0, 1.0)[1]
    return second * second / first if goal.objective == SQUARES else -first * first


@helper
def entry_after(room: Room, cut: int, lane: int, key: float) -> int:
    """The best entry that may follow a bin with this key. Entry 0 stands for none."""
    low, high = room.starts[2 * cut + lane], room.stops[2 * cut + lane]
    if low == high or not room.keys[low] > key:
        return 0
    size = high - low
    while size > 1:
        half = size >> 1
        low += half * (room.keys[low + half] > key)
        size -= half
    return low


@helper
def _has_one_way(goal: Goal, lane: int) -> bool:
    """Whether all the bins before one in this lane have lower keys, and so has their union."""
    return goal.sign != 0 and (lane == 1 or not goal.turns)


@helper
def _begin(goal: Goal, room: Room, size: int) -> None:
    """Entry 1 is the frontier at the end, where nothing is left to gain."""
    for slot in range(goal.slots):
        room.gains[slot], room.gains[goal.slots + slot] = -np.inf, 0.0
    room.keys[1] = np.inf
    for lane in range(2):
        room.starts[2 * size + lane], room.stops[2 * size + lane] = 1, 2


@routine
def build_frontiers(goal: Goal, limits: Limits, room: Room, size: int) -> None:
    _begin(goal, room, size)
    firsts, seconds, free, listed = room.firsts, room.seconds, 2, 0
    for cut in range(size - 1, -1, -1):
        # A bin that meets the limits still does when it begins earlier.
        while listed < size - cut and is_allowed(
            goal, limits, firsts[size - listed] - firsts[cut], seconds[size - listed] - seconds[cut]
        ):
            room.ends[listed] = size - listed
            listed += 1
        count = listed if cut == 0 or is_allowed(goal, limits, firsts[cut], seconds[cut]) else 0
        if goal.sign:
            _sort_by_mean(goal, room, cut, count)
        for lane in range(goal.lanes):
            room.starts[2 * cut + lane] = free
            free = _sweep(goal, limits, room, cut, lane, count, free)
            room.stops[2 * cut + lane] = free


@helper
def _sort_by_mean(goal: Goal, room: Room, cut: int, count: int) -> None:
    """By insertion, as the order is nearly that of the cut before."""
    ends, means = room.ends, room.means
    for i in range(count):
        end = np.uint64(ends[i])
        second = room.seconds[end] - room.seconds[cut]
        means[i] = second / weight_of(goal, room.firsts[end] - room.firsts[cut], second)
    for i in range(1, count):
        own, mean, at = ends[i], means[i], np.uint64(i)
        while at and means[at - _ONE] > mean:
            ends[at], means[at] = ends[at - _ONE], means[at - _ONE]
            at -= _ONE
        ends[at], means[at] = own, mean


@helper
def _sweep(
    goal: Goal, limits: Limits, room: Room, cut: int, lane: int, count: int, free: int
) -> int:
    """Try the bins from `cut` by falling key, and keep each that betters those before it."""
    sign, floor, slots = sign_of(goal, lane), -np.inf, np.uint64(goal.slots)
    if cut and _has_one_way(goal, lane):
        floor = sign * room.seconds[cut] / weight_of(goal, room.firsts[cut], room.seconds[cut])
    gains, start = room.gains, free
    for step in range(count):
        i = np.uint64(count - 1 - step if sign > 0 else step)
        end, key = room.ends[i], sign * room.means[i] if sign else 0.0
        if not key > floor:
            break
        onward = _entry_near(room, 2 * end + lane, key)
        turned = entry_after(room, end, 0, -key) if lane and goal.turns else onward
        if onward == 0 and turned == 0:
            continue
        first, second = room.firsts[end] - room.firsts[cut], room.seconds[end] - room.seconds[cut]
        gain, is_better = gain_of(goal, limits, first, second), False
        above = np.uint64(free - 1 if free > start else 0) * slots
        own = np.uint64(free if sign else start) * slots
        gains[own] = -np.inf
        for slot in range(_ONE, slots):
            rest = max(
                gains[np.uint64(onward) * slots + slot - _ONE],
                gains[np.uint64(turned) * slots + slot - _ONE],
            )
            is_better |= gain + rest > gains[above + slot]
            gains[own + slot] = max(gain + rest, gains[above + slot])
        room.keys[free if sign else start] = key if sign else np.inf
        free = free + is_better if sign else start + 1
    return free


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
    allowed = is_allowed(goal, limits, first, second)
    allowed[1:] &= allowed[0, 1:, None].copy()
    table, free = room.gains.reshape(-1, goal.slots), 2
    following = np.zeros((goal.lanes, size + 1, size + 1), np.intp)
    following[:, :, size] = 1
    for lane in range(goal.lanes):
        keys, may_turn = sign_of(goal, lane) * means, lane and goal.turns
        open_to = allowed.copy()
        if _has_one_way(goal, lane):
            open_to[1:] &= keys[1:] > keys[0, 1:, None]
        room.starts[lane : 2 * size : 2] = room.stops[lane : 2 * size : 2] = 0
        for cut in range(size - 1, -1, -1):
            reach = following[lane, cut] | following[0, cut] if may_turn else following[lane, cut]
            ends = np.logical_and(reach, open_to[cut]).nonzero()[0]
            if not len(ends):
                continue
            if goal.sign:
                ends = ends[keys[cut, ends].argsort()[::-1]]
            offers = table.take(following[lane, cut].take(ends), axis=0)
            if may_turn:
                np.maximum(offers, table.take(following[0, cut].take(ends), axis=0), out=offers)
            offers += gains[cut].take(ends)[:, None]
            if goal.sign:
                offers, own = np.maximum.accumulate(offers), keys[cut].take(ends)
                above = len(own) - own[::-1].searchsorted(keys[:cut, cut], side="right")
                following[lane, :cut, cut] = (free - 1 + above) * (above > 0)
            else:
                offers, own = offers.max(axis=0, keepdims=True), np.full(1, np.inf)
                following[lane, :cut, cut] = free
            start, free = free, free + len(own)
            table[start:free, 0], table[start:free, 1:] = -np.inf, offers[:, :-1]
            room.keys[start:free] = own
            room.starts[2 * cut + lane], room.stops[2 * cut + lane] = start, free
