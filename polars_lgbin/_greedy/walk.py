"""The greedy walk, and the rules that wrap it: forced bounds and LightGBM's zero bin.

A place among a group's values is the total weight of the values before it. So the walk jumps from
cut to cut by binary search, and is quick in the interpreter too. Its bounds are exact unless it has
marked a range as decisive.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from polars_lgbin._core.arrays import FlagsOut, Floats, FloatsOut, Ints, IntsOut
from polars_lgbin._core.kernels import Kernel, helper, routine
from polars_lgbin._greedy.cells import (
    Chains,
    Entries,
    adjacent,
    first_past,
    may_be_range,
    step_up,
    value_at,
    weight_below,
)

ZERO = 1.0000000180025095e-35
"""1e-35 as a float32. LightGBM takes anything this close to zero for zero."""

STEPS_A_CUT = 16
"""How long the interpreter takes for a cut, in the steps of `Kernel.chosen_for`."""
# Scaled weights make `total / unit` fall a rounding error short of the rows that it stands for.
_ROUND_UP = 1 + 2.0**-50


class Walk(NamedTuple):
    """A rule's settings, and the room for its results."""

    max_bin: int
    min_data: int
    lightgbm: bool
    separates_missing: bool
    forced: FloatsOut
    scratch: FloatsOut
    """Room for `len(forced) + 3` fixed bounds, and then both ends of each heavy value."""
    bounds: FloatsOut
    clearances: FloatsOut
    offsets: IntsOut
    has_missing: FlagsOut
    light: FloatsOut
    """Unless empty, each group's light weight in walks of many values, and then in those of few."""


@Kernel
def find_cuts(
    entries: Entries, chains: Chains, offsets: Ints, missing: Floats, units: Floats, walk: Walk
) -> None:
    for group in range(len(offsets) - 1):
        first, stop = offsets[group], offsets[group + 1]
        cut_group(entries, chains, first, stop, missing[group], units[group], walk, group)


@routine
def cut_group(
    entries: Entries,
    chains: Chains,
    first: int,
    stop: int,
    missing: float,
    unit: float,
    walk: Walk,
    group: int,
) -> None:
    """Append the bounds of the group of entries `first:stop`, in which one row weighs `unit`.

    Fixed bounds, the *fences*, part its values into stretches, and each gets one greedy walk.
    """
    walk.has_missing[group] = missing > 0
    has_missing_bin = walk.separates_missing and missing > 0
    bins, lightgbm = walk.max_bin - int(has_missing_bin), walk.lightgbm
    bounds, fences = walk.bounds, walk.scratch
    opening = written = walk.offsets[group]
    start, total = 0.0, entries.ends[stop - 1] if stop > first else 0.0
    negative, not_positive = 0.0, total
    if lightgbm:
        negative = weight_below(entries, chains, first, stop, -ZERO)
        not_positive = weight_below(entries, chains, first, stop, step_up(ZERO))
    zero_bin = lightgbm and len(walk.forced) == 0
    stretches = 2
    if not zero_bin:
        stretches = _fences(walk.forced, negative > 0, not_positive < total, bins, lightgbm, fences)
    free = bins - stretches

    for stretch in range(stretches):
        last = stretch == stretches - 1
        end, fence = total, math.inf
        if zero_bin and not last:
            if negative == 0 or bins == 1:
                continue
            end, fence = negative, -ZERO
        elif zero_bin:
            start = total
            if not_positive < total and written - opening < bins - 1:
                start = not_positive
                written = _insert(bounds, opening, written, ZERO)
        elif lightgbm or not last:
            fence = fences[stretch]
            # LightGBM counts a value that equals a fence above it, and the greedy rule below.
            end = weight_below(entries, chains, first, stop, fence if lightgbm else step_up(fence))

        share = bins - (written - opening) - (stretches - 1 - stretch)
        if zero_bin and not last:
            share = max(1, int(negative / (total - (not_positive - negative)) * (bins - 1)))
        elif not last:
            due = (end - start) * free / total if end > start else 0.0
            share = min(share, 1 + int(due) + int(due % 1 >= 0.5))

        cuts = written
        if share > 1 and end > start:
            written = _walk(
                entries, chains, first, stop, start, end, unit, share, walk, group, written
            )
        if lightgbm:  # Its bounds can overflow, and so pass a fence.
            for at in range(cuts, written):
                _insert(bounds, opening, at, bounds[at])
        walk.clearances[written] = math.nan
        written = _insert(bounds, opening, written, fence)
        start = end
    walk.offsets[group + 1] = written


@routine
def _walk(
    entries: Entries,
    chains: Chains,
    first: int,
    stop: int,
    start: float,
    end: float,
    unit: float,
    max_bin: int,
    walk: Walk,
    group: int,
    written: int,
) -> int:
    """Append the cuts among the values from place `start` to `end`; return the new `written`."""
    low, ends, bounds, lightgbm = entries.low, entries.ends, walk.bounds, walk.lightgbm
    entry = first_past(ends, first, stop, start, False)
    filled = 1
    for at in range(entry + 1, first_past(ends, entry, stop, end, True) + 1):
        filled += ends[at] > ends[at - 1]
        if filled > max_bin:
            break
    few, place, distinct = filled <= max_bin, start, 0
    while few and place < end:  # A range may hold any number of values.
        entry, _, place, _, _ = _value_after(entries, chains, first, stop, entry, place)
        distinct += 1
        few = distinct <= max_bin

    heavies = walk.scratch[len(walk.forced) + 3 :]
    heavy_count, light_bins, light_rows = 0, 0, end - start
    target = walk.min_data * unit
    if not few and walk.min_data > 0:
        max_bin = int(max(1.0, min(max_bin, light_rows / unit * _ROUND_UP // walk.min_data)))
    if not few or len(walk.light):
        heavy_count = _find_heavy(entries, chains, first, stop, start, end, max_bin, heavies)
        for at in range(heavy_count):
            light_rows -= heavies[2 * at + 1] - heavies[2 * at]
    if len(walk.light):
        walk.light[2 * group + int(few)] += light_rows
    if few:
        heavy_count = 0
    else:
        light_bins = max_bin - heavy_count
        target = _divide(light_rows, light_bins)

    opening, cuts_left, next_heavy, entry = written, max_bin - 1, 0, first
    opened = place = start  # The open bin starts at `opened`, and no cut falls before `place`.
    while cuts_left:
        heavy_start = heavies[2 * next_heavy] if next_heavy < heavy_count else end
        goal, light = _reaching(opened, target), True
        if not goal <= heavy_start or place == heavy_start:
            if next_heavy == heavy_count:
                break
            goal, held = heavy_start, heavy_start - opened
            if held < unit or held < target / 2:
                goal, light = heavies[2 * next_heavy + 1], False
                next_heavy += 1
        entry, before, place, below, above = _next_value(
            entries, chains, first, stop, entry, place, goal
        )
        if light and before >= opened and place > goal > before and _stays_closed(entries, entry):
            # The cut lies inside this range. Guess where, so that later guesses are close too.
            guess = min(place, opened - (-(goal - opened) // unit) * unit)
            entries.overshoot[entry] = (place - guess) / (place - before)
            place = guess
        if place >= end:
            break
        if math.isnan(above):
            # LightGBM counts values one float step apart as the larger, so it must look inside.
            if lightgbm or chains.lanes:
                above = _value_after(entries, chains, first, stop, entry, place)[3]
            else:
                above = low[entry + 1] if place == ends[entry] else below

        bound = _bound_between(below, above, lightgbm)
        if not (lightgbm and written > opening and adjacent(bounds[written - 1], bound)):
            bounds[written] = bound
            walk.clearances[written] = 0.0 if bound == below else min(bound - below, above - bound)
            written += 1
        elif few:
            continue
        cuts_left -= 1
        light_rows -= (place if light else heavy_start) - opened
        opened = place
        if light and not few:
            light_bins -= 1
            target = _divide(light_rows, light_bins)
    return written


@helper
def _next_value(
    entries: Entries, chains: Chains, first: int, stop: int, entry: int, place: float, goal: float
) -> tuple[int, float, float, float, float]:
    """The first value past `place` whose total reaches `goal`: its entry, then as `value_at`."""
    if goal <= place:
        goal = step_up(place)
    entry = first_past(entries.ends, entry, stop, goal, True)
    before = entries.ends[entry - 1] if entry > first else 0.0
    if may_be_range(entries, entry):
        before, through, value, following = value_at(entries, chains, entry, before, goal)
        return entry, before, through, value, following
    return entry, before, entries.ends[entry], entries.high[entry], math.nan


@routine
def _value_after(
    entries: Entries, chains: Chains, first: int, stop: int, entry: int, place: float
) -> tuple[int, float, float, float, float]:
    return _next_value(entries, chains, first, stop, entry, place, place)


@helper
def _stays_closed(entries: Entries, entry: int) -> bool:
    return not entries.spans[2 * entry + 1] and may_be_range(entries, entry)


@routine
def _find_heavy(
    entries: Entries,
    chains: Chains,
    first: int,
    stop: int,
    place: float,
    end: float,
    max_bin: int,
    heavies: FloatsOut,
) -> int:
    """Write where each heavy value starts and ends, and return how many there are.

    A step of the least heavy weight cannot pass over one, so it looks only where such steps land.
    """
    least, ends = (end - place) / max_bin, entries.ends
    entry, count = first, 0
    goal = _reaching(place, least)
    while goal <= end and entries.heaviest[0] >= least:
        entry = first_past(ends, entry, stop, goal, True)
        before, through = ends[entry - 1] if entry > first else 0.0, ends[entry]
        if through - before >= least and may_be_range(entries, entry):
            before, through, _, _ = value_at(entries, chains, entry, before, goal)
        if through - before >= least:
            heavies[2 * count], heavies[2 * count + 1] = before, through
            count += 1
        goal = _reaching(through, least)
    return count


@helper
def _reaching(place: float, weight: float) -> float:
    """The least total that lies `weight` past `place`. Their sum may have been rounded down."""
    goal = place + weight
    return step_up(goal) if goal - place < weight else goal


@helper
def _divide(rows: float, bins: int) -> float:
    """IEEE 754 division, which Python's own refuses."""
    return rows / bins if bins else rows * math.inf


@helper
def _bound_between(below: float, above: float, lightgbm: bool) -> float:
    middle = (below + above) / 2
    if lightgbm:
        return step_up(middle)
    if math.isinf(middle):
        middle = below / 2 + above / 2
    return (middle if below <= middle < above else below) + 0.0


@routine
def _insert(bounds: FloatsOut, start: int, stop: int, bound: float) -> int:
    """Add `bound` to the ascending `bounds[start:stop]`; return the new stop."""
    at = stop
    while at > start and bounds[at - 1] > bound:
        bounds[at] = bounds[at - 1]
        at -= 1
    bounds[at] = bound
    return stop + 1


@helper
def _fences(
    forced: Floats, negatives: bool, positives: bool, bins: int, lightgbm: bool, fences: FloatsOut
) -> int:
    """Fill `fences` with the bounds that are fixed before any walk; return how many."""
    count = 0
    if lightgbm and bins >= 2:
        if negatives:
            count = _insert(fences, 0, count, -ZERO)
        if (positives and bins > 2) or (bins == 2 and not negatives):
            count = _insert(fences, 0, count, ZERO)
    for i in range(len(forced)):
        if count < bins - 1 and not (lightgbm and abs(forced[i]) <= ZERO):
            count = _insert(fences, 0, count, forced[i])
    return _insert(fences, 0, count, math.inf)
