"""The greedy rule, with forced bounds and LightGBM's bin for zero.

`tests/reference.py` has the same rule as a plain loop over distinct values. Read that first.

That loop visits every value. This one jumps from cut to cut instead. The *rank* of a value is the
total weight of the values below it, so the next cut is at a known rank, which a binary search of
the running totals finds. The walk needs single values only there, and where one may be *heavy*:
frequent enough for a bin of its own. Other values can stay counted together in cells.

The bounds are exact, unless the walk marks a cell as `undecided` because it could not look inside.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from polars_lgbin._core.arrays import FlagsOut, Floats, FloatsOut, Ints, IntsOut
from polars_lgbin._core.kernels import Kernel, kernel_function, kernel_inline
from polars_lgbin._greedy.cells import (
    Chains,
    CountedCells,
    adjacent,
    first_past,
    may_hold_several,
    step_up,
    value_at,
    weight_below,
)

ZERO = 1.0000000180025095e-35
"""1e-35 as a Float32. LightGBM takes anything this close to zero for zero."""

STEPS_A_CUT = 16
"""How long the interpreter takes for a cut, in the steps of `Kernel.chosen_for`."""
# With scaled weights, a total can fall a rounding error short of the rows that it stands for.
_ROUND_UP = 1 + 2.0**-50


class Walk(NamedTuple):
    """A rule's settings, and the arrays that its results are written to."""

    max_bin: int
    min_data: int
    lightgbm: bool
    separates_missing: bool
    """Whether missing rows take one of the `max_bin` bins, as they can in LightGBM."""
    forced: FloatsOut
    scratch: FloatsOut
    """Space for `len(forced) + 3` fixed bounds, and then for two ranks for each heavy value."""
    bounds: FloatsOut
    """The bounds of all groups. This and the next three fields become those of `Cuts`."""
    clearances: FloatsOut
    offsets: IntsOut
    has_missing: FlagsOut
    light: FloatsOut
    """Each group's weight outside its heavy values, to check the weights' rounding against.

    It has two numbers: from walks over more distinct values than bins, and from walks over fewer.
    It is empty if no weight was rounded noticeably.
    """


@Kernel
def find_cuts(
    counted: CountedCells,
    chains: Chains,
    offsets: Ints,
    missing: Floats,
    row_weights: Floats,
    walk: Walk,
) -> None:
    """Find the bounds of every group. `offsets` says which cells each group has."""
    for group in range(len(offsets) - 1):
        first, stop = offsets[group], offsets[group + 1]
        cut_group(counted, chains, first, stop, missing[group], row_weights[group], walk, group)


@kernel_function
def cut_group(
    counted: CountedCells,
    chains: Chains,
    first: int,
    stop: int,
    missing: float,
    row_weight: float,
    walk: Walk,
    group: int,
) -> None:
    """Append the bounds of one group, whose cells are `first:stop`.

    Some bounds are fixed in advance: the forced ones, LightGBM's two around zero, and the final
    inf. They cut the values into stretches. Each stretch gets a share of the bins by its weight,
    and one greedy walk.
    """
    walk.has_missing[group] = missing > 0
    has_missing_bin = walk.separates_missing and missing > 0
    bins, lightgbm = walk.max_bin - int(has_missing_bin), walk.lightgbm
    bounds, fixed = walk.bounds, walk.scratch
    first_bound = written = walk.offsets[group]
    start, total = 0.0, counted.cumulative[stop - 1] if stop > first else 0.0
    negative, not_positive = 0.0, total
    if lightgbm:
        negative = weight_below(counted, chains, first, stop, -ZERO)
        not_positive = weight_below(counted, chains, first, stop, step_up(ZERO))
    # Without forced bounds, LightGBM has two stretches: the negatives and the positives, with a bin
    # for zero between them.
    zero_bin = lightgbm and len(walk.forced) == 0
    stretches = 2
    if not zero_bin:
        stretches = _list_fixed_bounds(
            walk.forced, negative > 0, not_positive < total, bins, lightgbm, fixed
        )
    spare_bins = bins - stretches

    for stretch in range(stretches):
        # Find where the stretch ends, as a rank and as a bound.
        last = stretch == stretches - 1
        end, fixed_bound = total, math.inf
        if zero_bin and not last:
            if negative == 0 or bins == 1:
                continue
            end, fixed_bound = negative, -ZERO
        elif zero_bin:
            start = total
            if not_positive < total and written - first_bound < bins - 1:
                start = not_positive
                written = _insert(bounds, first_bound, written, ZERO)
        elif lightgbm or not last:
            fixed_bound = fixed[stretch]
            # LightGBM counts a value that equals a fixed bound above it, and the greedy rule counts
            # it below.
            end = weight_below(
                counted, chains, first, stop, fixed_bound if lightgbm else step_up(fixed_bound)
            )

        # The last stretch gets all bins that are left, and any other its share of them.
        budget = bins - (written - first_bound) - (stretches - 1 - stretch)
        if zero_bin and not last:
            budget = max(1, int(negative / (total - (not_positive - negative)) * (bins - 1)))
        elif not last:
            due = (end - start) * spare_bins / total if end > start else 0.0
            budget = min(budget, 1 + int(due) + int(due % 1 >= 0.5))

        cuts = written
        if budget > 1 and end > start:
            written = _greedy_cuts(
                counted, chains, first, stop, start, end, row_weight, budget, walk, group, written
            )
        if lightgbm:  # Its bounds can overflow to inf, so they are sorted in among the fixed ones.
            for at in range(cuts, written):
                _insert(bounds, first_bound, at, bounds[at])
        walk.clearances[written] = math.nan
        written = _insert(bounds, first_bound, written, fixed_bound)
        start = end
    walk.offsets[group + 1] = written


@kernel_function
def _greedy_cuts(
    counted: CountedCells,
    chains: Chains,
    first: int,
    stop: int,
    start: float,
    end: float,
    row_weight: float,
    max_bin: int,
    walk: Walk,
    group: int,
    written: int,
) -> int:
    """Append the cuts among the values from rank `start` to `end`, and return the new `written`.

    With `few` distinct values, at most `max_bin`, a bin closes once it holds `min_data` rows. With
    more, each heavy value closes a bin, and the other, light values share the remaining bins
    evenly.
    """
    low, cumulative, bounds, lightgbm = counted.low, counted.cumulative, walk.bounds, walk.lightgbm
    cell = first_past(cumulative, first, stop, start, False)
    # Count the filled cells first, as that often shows that there are many values.
    filled = 1
    for at in range(cell + 1, first_past(cumulative, cell, stop, end, True) + 1):
        filled += cumulative[at] > cumulative[at - 1]
        if filled > max_bin:
            break
    few, rank, distinct = filled <= max_bin, start, 0
    while few and rank < end:  # One cell may hold many values, so count the values themselves.
        cell, _, rank, _, _ = _value_after(counted, chains, first, stop, cell, rank)
        distinct += 1
        few = distinct <= max_bin

    heavies = walk.scratch[len(walk.forced) + 3 :]
    heavy_count, light_bins, light_rows = 0, 0, end - start
    bin_weight = walk.min_data * row_weight
    if not few and walk.min_data > 0:
        max_bin = int(max(1.0, min(max_bin, light_rows / row_weight * _ROUND_UP // walk.min_data)))
    if not few or len(walk.light):
        heavy_count = _find_heavy(counted, chains, first, stop, start, end, max_bin, heavies)
        for at in range(heavy_count):
            light_rows -= heavies[2 * at + 1] - heavies[2 * at]
    if len(walk.light):
        walk.light[2 * group + int(few)] += light_rows
    if few:
        heavy_count = 0
    else:
        light_bins = max_bin - heavy_count
        bin_weight = _divide(light_rows, light_bins)

    first_bound, cuts_left, next_heavy, cell = written, max_bin - 1, 0, first
    bin_start = rank = start  # The open bin starts at `bin_start`, and no cut falls before `rank`.
    while cuts_left:
        heavy_start = heavies[2 * next_heavy] if next_heavy < heavy_count else end
        # The bin closes at the value that fills it, unless a heavy one comes first. The test has a
        # `not`, as `goal` is NaN once neither light bins nor light rows are left.
        goal, light = _reaching(bin_start, bin_weight), True
        if not goal <= heavy_start or rank == heavy_start:
            if next_heavy == heavy_count:
                break
            # Close it before the heavy value if it is half full, and otherwise after.
            goal, held = heavy_start, heavy_start - bin_start
            if held < row_weight or held < bin_weight / 2:
                goal, light = heavies[2 * next_heavy + 1], False
                next_heavy += 1
        cell, rank_before, rank, value, next_value = _next_value(
            counted, chains, first, stop, cell, rank, goal
        )
        if (
            light
            and rank_before >= bin_start
            and rank > goal > rank_before
            and _stays_closed(counted, cell)
        ):
            # The cut lies in a cell that only a later pass can open. Guess where, in whole rows, so
            # that the later cuts are guessed well too.
            guess = min(rank, bin_start - (-(goal - bin_start) // row_weight) * row_weight)
            counted.overshoot[cell] = (rank - guess) / (rank - rank_before)
            rank = guess
        if rank >= end:
            break
        if math.isnan(next_value):
            # LightGBM joins values that are one float step apart, so it needs the true next value.
            if lightgbm or chains.lanes:
                next_value = _value_after(counted, chains, first, stop, cell, rank)[3]
            else:
                next_value = low[cell + 1] if rank == cumulative[cell] else value

        bound = _bound_between(value, next_value, lightgbm)
        # LightGBM drops a bound that is one float step from the last. Among few values it then
        # keeps filling the same bin.
        if not (lightgbm and written > first_bound and adjacent(bounds[written - 1], bound)):
            bounds[written] = bound
            walk.clearances[written] = (
                0.0 if bound == value else min(bound - value, next_value - bound)
            )
            written += 1
        elif few:
            continue
        cuts_left -= 1
        light_rows -= (rank if light else heavy_start) - bin_start
        bin_start = rank
        if light and not few:
            light_bins -= 1
            bin_weight = _divide(light_rows, light_bins)
    return written


@kernel_inline
def _next_value(
    counted: CountedCells,
    chains: Chains,
    first: int,
    stop: int,
    cell: int,
    rank: float,
    goal: float,
) -> tuple[int, float, float, float, float]:
    """Find the first value past `rank` at which the running total reaches `goal`.

    Return its cell, followed by what `value_at` returns.
    """
    if goal <= rank:
        goal = step_up(rank)
    cell = first_past(counted.cumulative, cell, stop, goal, True)
    before = counted.cumulative[cell - 1] if cell > first else 0.0
    if may_hold_several(counted, cell):
        before, through, value, following = value_at(counted, chains, cell, before, goal)
        return cell, before, through, value, following
    return cell, before, counted.cumulative[cell], counted.high[cell], math.nan


@kernel_function
def _value_after(
    counted: CountedCells, chains: Chains, first: int, stop: int, cell: int, rank: float
) -> tuple[int, float, float, float, float]:
    return _next_value(counted, chains, first, stop, cell, rank, rank)


@kernel_inline
def _stays_closed(counted: CountedCells, cell: int) -> bool:
    return not counted.spans[2 * cell + 1] and may_hold_several(counted, cell)


@kernel_function
def _find_heavy(
    counted: CountedCells,
    chains: Chains,
    first: int,
    stop: int,
    rank: float,
    end: float,
    max_bin: int,
    heavies: FloatsOut,
) -> int:
    """Write the ranks at which each heavy value starts and ends, and return how many there are.

    A heavy value weighs at least `least`, so steps of that size cannot pass over one. It is enough
    to look where those steps land.
    """
    least, cumulative = (end - rank) / max_bin, counted.cumulative
    cell, count = first, 0
    goal = _reaching(rank, least)
    while goal <= end and counted.heaviest[0] >= least:
        cell = first_past(cumulative, cell, stop, goal, True)
        before, through = cumulative[cell - 1] if cell > first else 0.0, cumulative[cell]
        if through - before >= least and may_hold_several(counted, cell):
            before, through, _, _ = value_at(counted, chains, cell, before, goal)
        if through - before >= least:
            heavies[2 * count], heavies[2 * count + 1] = before, through
            count += 1
        goal = _reaching(through, least)
    return count


@kernel_inline
def _reaching(rank: float, weight: float) -> float:
    """`rank + weight`, rounded up so that a total which reaches it has all that weight."""
    goal = rank + weight
    return step_up(goal) if goal - rank < weight else goal


@kernel_inline
def _divide(rows: float, bins: int) -> float:
    """Divide as IEEE 754 does, to inf or NaN. The rule relies on that, and Python would raise."""
    return rows / bins if bins else rows * math.inf


@kernel_inline
def _bound_between(below: float, above: float, lightgbm: bool) -> float:
    """The bound of a cut: the midpoint, or `below` if rounding would take that up to `above`."""
    middle = (below + above) / 2
    if lightgbm:
        return step_up(middle)
    if math.isinf(middle):
        middle = below / 2 + above / 2
    return (middle if below <= middle < above else below) + 0.0


@kernel_function
def _insert(bounds: FloatsOut, start: int, stop: int, bound: float) -> int:
    """Insert `bound` into the ascending `bounds[start:stop]`, and return the new stop."""
    at = stop
    while at > start and bounds[at - 1] > bound:
        bounds[at] = bounds[at - 1]
        at -= 1
    bounds[at] = bound
    return stop + 1


@kernel_inline
def _list_fixed_bounds(
    forced: Floats, negatives: bool, positives: bool, bins: int, lightgbm: bool, fixed: FloatsOut
) -> int:
    """Write the bounds that are fixed before any walk, in ascending order. Return their number."""
    count = 0
    if lightgbm and bins >= 2:
        if negatives:
            count = _insert(fixed, 0, count, -ZERO)
        if (positives and bins > 2) or (bins == 2 and not negatives):
            count = _insert(fixed, 0, count, ZERO)
    for i in range(len(forced)):
        if count < bins - 1 and not (lightgbm and abs(forced[i]) <= ZERO):
            count = _insert(fixed, 0, count, forced[i])
    return _insert(fixed, 0, count, math.inf)
