"""The greedy walk, and the rules that wrap it: forced bounds and LightGBM's zero bin.

The input is one entry per distinct value, with `low == high`. An entry may also stand for a range
of values that were only counted together. The rules then mark in `decisive` each entry whose
inside matters, and the bounds are exact if and only if no marked entry is a range. Where a
cut falls inside a range, `overshoot` guesses the share of it that lies past the cut.
"""

from __future__ import annotations

import math

from polars_lgbin.runtime.arrays import FlagsOut, Floats, FloatsOut, Ints, IntsOut
from polars_lgbin.runtime.jit import Kernel, helper

ZERO = 1.0000000180025095e-35
"""1e-35 as a float32. LightGBM takes anything this close to zero for zero."""

# Scaled weights make `total / unit` fall a rounding error short of the rows that it stands for.
_ROUND_UP = 1 + 2.0**-50


@helper
def _divide(rows: float, bins: int) -> float:
    """IEEE 754 division, which Python's own refuses."""
    return rows / bins if bins else rows * math.inf


@helper
def _step_up(value: float) -> float:
    return math.nextafter(value, math.inf)


@helper
def _adjacent(below: float, above: float) -> bool:
    """Whether `above` is at most one float step up."""
    # The first test only spares most values the second, which is slow.
    return not above > below + abs(below) * 1e-15 + 1e-300 and above <= _step_up(below)


@helper
def _bound_between(below: float, above: float, lightgbm: bool) -> float:
    middle = (below + above) / 2
    if lightgbm:
        return _step_up(middle)
    if math.isinf(middle):
        middle = below / 2 + above / 2
    return (middle if below <= middle < above else below) + 0.0


@helper
def _walk(
    low: Floats,
    high: Floats,
    counts: Floats,
    start: int,
    stop: int,
    total: float,
    unit: float,
    max_bin: int,
    min_data: int,
    lightgbm: bool,
    decisive: FlagsOut,
    overshoot: FloatsOut,
    bounds: FloatsOut,
    clearances: FloatsOut,
    written: int,
) -> int:
    """Append the cuts among entries `start:stop` to `bounds[:written]`; return the new length.

    `total` is the sum of their counts, and `unit` what one row counts.
    """
    few = stop - start <= max_bin
    if few:
        heavy = math.inf
        target = min_data * unit
        light_bins = 0
        light_rows = 0.0
        for i in range(start, stop):
            decisive[i] = True
    else:
        if min_data > 0:
            max_bin = int(max(1.0, min(max_bin, total / unit * _ROUND_UP // min_data)))
        heavy = total / max_bin
        light_bins = max_bin
        light_rows = total
        for i in range(start, stop):
            if counts[i] >= heavy:
                light_bins -= 1
                light_rows -= counts[i]
                decisive[i] = True
        decisive[stop - 1] = True
        target = _divide(light_rows, light_bins)

    first = written
    cuts_left = max_bin - 1
    held = 0.0
    for i in range(start, stop - 1 if cuts_left else start):
        held += counts[i]
        light = counts[i] < heavy
        if light:
            if not held >= target and (counts[i + 1] < heavy or held < unit or held < target / 2):
                continue
            light_rows -= held
        else:
            light_rows -= held - counts[i]
        decisive[i] = True
        if lightgbm:
            decisive[i + 1] = True
        bound = _bound_between(high[i], low[i + 1], lightgbm)
        if not (lightgbm and written > first and _adjacent(bounds[written - 1], bound)):
            bounds[written] = bound
            clearances[written] = (
                0.0 if bound == high[i] else min(bound - high[i], low[i + 1] - bound)
            )
            written += 1
        elif few:
            continue
        cuts_left -= 1
        if cuts_left == 0:
            break
        if light and low[i] < high[i] and 0 < target < held:
            # The true cut lies inside this range. Guess it, so that later guesses are close too.
            held = max(0.0, held + (-target // unit) * unit)
            light_rows += held
            overshoot[i] = held / counts[i]
        else:
            held = 0.0
        if light and not few:
            light_bins -= 1
            target = _divide(light_rows, light_bins)
    return written


@helper
def _sum(counts: Floats, start: int, stop: int) -> float:
    total = 0.0
    for i in range(start, stop):
        total += counts[i]
    return total


@helper
def _first_from(values: Floats, start: int, stop: int, threshold: float) -> int:
    """The first of the ascending `values[start:stop]` that is at least `threshold`."""
    while start < stop:
        middle = (start + stop) // 2
        if values[middle] < threshold:
            start = middle + 1
        else:
            stop = middle
    return start


@helper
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


@Kernel
def find_bounds(
    low: Floats,
    high: Floats,
    counts: Floats,
    offsets: Ints,
    units: Floats,
    max_bins: Ints,
    min_data: int,
    forced: Floats,
    lightgbm: bool,
    fences: FloatsOut,
    decisive: FlagsOut,
    overshoot: FloatsOut,
    bounds: FloatsOut,
    clearances: FloatsOut,
    bound_offsets: IntsOut,
) -> None:
    """Write each group's bounds. `clearances` starts as NaNs, and gains those of the cuts.

    Fixed bounds, the *fences*, part a group's values into stretches, and each stretch gets one
    greedy walk. `fences` is scratch space for `len(forced) + 3` of them.
    """
    written = 0
    for group in range(len(offsets) - 1):
        start, end, bins = offsets[group], offsets[group + 1], max_bins[group]
        first = written
        total = _sum(counts, start, end)
        zero, positive = start, end
        if lightgbm:
            zero = _first_from(low, start, end, -ZERO)
            positive = _first_from(low, zero, end, ZERO)
        zero_bin = lightgbm and len(forced) == 0
        stretches = 2
        if not zero_bin:
            stretches = _fences(forced, zero > start, positive < end, bins, lightgbm, fences)
        free = bins - stretches

        for stretch in range(stretches):
            last = stretch == stretches - 1
            fence = math.inf
            if zero_bin and not last:
                if zero == start or bins == 1:
                    continue
                stop, fence = zero, -ZERO
            elif zero_bin:
                start = stop = end
                if positive < end and written - first < bins - 1:
                    start = positive
                    written = _insert(bounds, first, written, ZERO)
            else:
                fence = fences[stretch]
                # LightGBM counts a value that equals a fence above it, and the greedy rule below.
                beyond = fence if lightgbm else _step_up(fence)
                stop = end if last and not lightgbm else _first_from(low, start, end, beyond)
                if stop > start and high[stop - 1] >= beyond:
                    decisive[stop - 1] = True
            rows = total if stop - start == end - offsets[group] else _sum(counts, start, stop)

            share = bins - (written - first) - (stretches - 1 - stretch)
            if zero_bin and not last:
                share = max(1, int(rows / (total - _sum(counts, zero, positive)) * (bins - 1)))
            elif not last:
                due = rows * free / total if rows else 0.0
                share = min(share, 1 + int(due) + int(due % 1 >= 0.5))

            cuts = written
            written = _walk(
                low, high, counts, start, stop, rows, units[group], share, min_data, lightgbm,
                decisive, overshoot, bounds, clearances, written,
            )  # fmt: skip
            if lightgbm:  # Its bounds can overflow, and so pass a fence.
                for at in range(cuts, written):
                    _insert(bounds, first, at, bounds[at])
            written = _insert(bounds, first, written, fence)
            start = stop
        bound_offsets[group + 1] = written


@Kernel
def join_like_lightgbm(
    low: Floats,
    high: Floats,
    counts: Floats,
    offsets: Ints,
    extra_zeros: Floats,
    new_low: FloatsOut,
    new_high: FloatsOut,
    new_counts: FloatsOut,
    new_offsets: IntsOut,
    destination: IntsOut,
) -> None:
    """Rewrite the entries as LightGBM sees them, and note each one's `destination`.

    Tiny values become zero, and values one float step apart become the larger. Zero gets an entry,
    even an empty one, between negatives and positives. `extra_zeros` adds to each group's zeros.
    """
    written = 0
    for group in range(len(offsets) - 1):
        start, end = offsets[group], offsets[group + 1]
        zero = _first_from(high, start, end, -ZERO)
        positive = _first_from(low, zero, end, _step_up(ZERO))
        zeros = extra_zeros[group] + _sum(counts, zero, positive)
        for side in range(2):
            begin, stop = (positive, end) if side else (start, zero)
            if side and (zeros > 0 or start < zero < end):
                for i in range(zero, positive):
                    destination[i] = written
                new_low[written] = new_high[written] = 0.0
                new_counts[written] = zeros
                written += 1
            for i in range(begin, stop):
                if i > begin and _adjacent(high[i - 1], low[i]):
                    written -= 1
                    if new_low[written] == new_high[written] and low[i] == high[i]:
                        new_low[written] = low[i]
                    new_counts[written] += counts[i]
                else:
                    new_low[written] = low[i]
                    new_counts[written] = counts[i]
                new_high[written] = high[i]
                destination[i] = written
                written += 1
        new_offsets[group + 1] = written
