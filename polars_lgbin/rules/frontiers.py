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
from polars_lgbin.runtime.jit import helper, routine

EVENNESS, INFORMATION, SQUARES = range(3)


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
    means: FloatsOut
    starts: IntsOut
    """The entries of a frontier are `starts[at]:stops[at]`, where `at` is `2 * cut + lane`."""
    stops: IntsOut
    keys: FloatsOut
    """Of each entry. They fall within a frontier."""
    gains: FloatsOut
    """For each entry, `slots` of them. Each is the best of all entries up to it."""
    offer: FloatsOut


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
    firsts, seconds, means, slots = room.firsts, room.seconds, room.means, goal.slots
    free = 2
    for cut in range(size - 1, -1, -1):
        nearest = size + 1
        if cut == 0 or is_allowed(goal, limits, firsts[cut], seconds[cut]):
            nearest = cut + 1
        while nearest <= size and not is_allowed(
            goal, limits, firsts[nearest] - firsts[cut], seconds[nearest] - seconds[cut]
        ):
            nearest += 1
        for end in range(nearest, size + 1):
            second = seconds[end] - seconds[cut]
            means[end] = second / weight_of(goal, firsts[end] - firsts[cut], second)
        for lane in range(goal.lanes):
            sign, start, floor = sign_of(goal, lane), free, -np.inf
            if cut and _has_one_way(goal, lane):
                floor = sign * seconds[cut] / weight_of(goal, firsts[cut], seconds[cut])
            # Longer bins tend to have higher keys, so in this order most entries go at the end.
            for end in range(size, nearest - 1, -1):
                key = sign * means[end]
                if not key > floor:
                    continue
                onward = entry_after(room, end, lane, key) * slots
                turned = entry_after(room, end, 0, -key) * slots if lane and goal.turns else 0
                if onward or turned:
                    first, second = firsts[end] - firsts[cut], seconds[end] - seconds[cut]
                    gain = gain_of(goal, limits, first, second)
                    for slot in range(1, slots):
                        rest = max(room.gains[onward + slot - 1], room.gains[turned + slot - 1])
                        room.offer[slot] = gain + rest
                    free = _insert(room, slots, start, free, key if sign else np.inf)
            room.starts[2 * cut + lane], room.stops[2 * cut + lane] = start, free


@helper
def _insert(room: Room, slots: int, start: int, stop: int, key: float) -> int:
    """Put the offer into the frontier `start:stop` if it betters that, and return the new stop."""
    keys, gains, offer = room.keys, room.gains, room.offer
    at = stop
    while at > start and keys[at - 1] < key:
        at -= 1
    above = (at - 1) * slots if at > start else 0
    is_better = False
    for slot in range(1, slots):
        is_better |= offer[slot] > gains[above + slot]
    if not is_better:
        return stop
    offer[0] = -np.inf
    for slot in range(1, slots):
        offer[slot] = max(offer[slot], gains[above + slot])
    kept, at = at, at - (at > start and keys[at - 1] == key)
    # The entries after it take over its gains, and those that add nothing to them go.
    for entry in range(kept, stop):
        adds = False
        for slot in range(1, slots):
            adds |= gains[entry * slots + slot] > offer[slot]
            gains[entry * slots + slot] = max(gains[entry * slots + slot], offer[slot])
        kept += not adds
    shift = at + 1 - kept
    for step in range(stop - kept if shift else 0):
        entry = stop - 1 - step if shift > 0 else kept + step
        keys[entry + shift] = keys[entry]
        for slot in range(slots):
            gains[(entry + shift) * slots + slot] = gains[entry * slots + slot]
    keys[at] = key
    for slot in range(slots):
        gains[at * slots + slot] = offer[slot]
    return stop + shift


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
