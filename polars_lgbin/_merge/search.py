"""Find the best of all ways to join neighbouring prebins, exactly.

That holds for up to `_MOST_TO_SEARCH` of them. More are first pooled evenly into that many.

The first half turns columns' totals into the search's input and limits. The second runs the dynamic
programme in `frontiers`, picks the number of bins, and traces their cuts.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from polars_lgbin._bins.model import ColumnModel
from polars_lgbin._bins.outputs import JUST_UNDER
from polars_lgbin._bins.totals import Histogram, SectionStats, TargetKind, quotient
from polars_lgbin._core.arrays import (
    Flags,
    FlagsOut,
    Floats,
    FloatsOut,
    Ints,
    blocks,
    group_ids_of,
    offsets_after,
    offsets_of,
    reduce_groups,
    sizes_of,
)
from polars_lgbin._core.kernels import Kernel, kernel_function, kernel_inline
from polars_lgbin._core.threads import run_workers
from polars_lgbin._greedy.cuts import EVEN_BINS, MOST_UNPOOLED, even_pools
from polars_lgbin._merge.chance import (
    ChanceTest,
    beats_chance,
    explained_unit,
    information_unit,
    search_noise,
)
from polars_lgbin._merge.frontiers import (
    EVENNESS,
    FALLING,
    INFORMATION,
    PEAK,
    RISING,
    SHAPES,
    SQUARES,
    VALLEY,
    Goal,
    Limits,
    Workspace,
    build_frontiers,
    build_frontiers_in_numpy,
    gain_of,
    is_forced,
    mean_of,
    meets_limits,
    shape_after_turn,
    sign_of,
    sums_between,
    tail_after,
)
from polars_lgbin.options import MergeRule, Trend

_MOST_TO_SEARCH = 512
BINS_IN_A_BATCH = 1 << 16
_POOLING = MergeRule(EVEN_BINS, min_share=0, min_events=0, trend="any")
_OBJECTIVES = {"none": EVENNESS, "binary": INFORMATION, "number": SQUARES}
_CLEAR_TURN_UNITS = 12
_BEYOND_ANY_INFORMATION = 1000
"""The `Limits.penalty` of a 0/1 target. No information value comes near it."""
# Shares of a sum that rounding alone can account for.
_WEIGHT_TOLERANCE = 1e-15
_MEAN_TOLERANCE = 1e-15

# Gains that differ by less than this share count as equal, as rounding alone can part them.
_TIE = 1e-12
_CLEAR_TURN_SHARE = 0.1
_STEPS_A_PREBIN = 120
"""How long the search takes for a prebin in NumPy, in the steps of `Kernel.chosen_for`."""
_BINS_AT_ONCE = 256
_LIMITS = len(Limits._fields)
_MONOTONIC = 1 << RISING | 1 << FALLING
_SHAPES_OF: dict[Trend, int] = {
    "ascending": 1 << RISING,
    "descending": 1 << FALLING,
    "monotonic": _MONOTONIC,
    "peak": _MONOTONIC | 1 << PEAK,
    "valley": _MONOTONIC | 1 << VALLEY,
    "auto": _MONOTONIC | 1 << PEAK | 1 << VALLEY,
    "any": 1 << RISING,
}


class Task(NamedTuple):
    """The prebins of one column, or of several put end to end."""

    bins: Histogram
    ranked: Ints
    """The bin ids in the order in which they may join. In each group the free ones come first."""
    joinable: Flags
    """In that order, whether each prebin may join its neighbours. The others stay as they are."""
    forced: Flags
    """In that order, whether a forced bound lies just before each prebin."""
    chance_test: ChanceTest | None
    """The input of the test of chance, or None to skip that."""
    target: TargetKind
    rule: MergeRule
    are_sorted: bool
    """Whether the prebins are categories that were ranked by their target's mean."""


class Solution(NamedTuple):
    new_bins: Ints
    """The new bin of each prebin, by its bin id."""
    search_noise: Floats
    """For each group, the units that chance may have added. It is NaN if there was no search."""


def best_bins(tasks: dict[str, Task]) -> dict[str, Solution]:
    """Solve the tasks of many columns.

    Small ones with the same rule go together, which spares calls.
    """
    batches: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    sizes = offsets_of(np.array([len(task.joinable) for task in tasks.values()]))
    for (name, task), before in zip(tasks.items(), sizes, strict=False):
        kind = task.target, task.rule, task.are_sorted
        batches[kind, before // BINS_IN_A_BATCH].append(name)
    solutions: dict[str, Solution] = {}
    for names in batches.values():
        alike = [tasks[name] for name in names]
        starts = offsets_of(np.array([len(task.joinable) for task in alike]))
        chance_tests = [task.chance_test for task in alike if task.chance_test]
        joint = alike[0]._replace(
            bins=Histogram.concat([task.bins for task in alike]),
            ranked=np.concatenate(
                [task.ranked + at for task, at in zip(alike, starts, strict=False)]
            ),
            joinable=np.concatenate([task.joinable for task in alike]),
            forced=np.concatenate([task.forced for task in alike]),
            chance_test=ChanceTest.concat(chance_tests) if chance_tests else None,
        )
        new_bins, noise = _solve(joint)
        each = map(Solution, np.split(new_bins, starts[1:-1]), np.split(noise, len(names)))
        solutions.update(zip(names, each, strict=True))
    return solutions


def pooling(model: ColumnModel) -> Task | None:
    """A task that pools many ranges into the most even few, for reports.

    It is None if all are few.
    """
    if not model.has_ranges:
        return None
    layout, joinable = model.layout, model.ordinary_bins()
    is_fine = reduce_groups(np.add, joinable.astype(np.int64), layout.bin_offsets) > MOST_UNPOOLED
    if not is_fine.any():
        return None
    weights = layout.sum_by_bin(model.measured.sums[0].sum(axis=0))
    stats = SectionStats(*np.ones((len(SectionStats._fields), layout.groups)))
    bins = Histogram.without_target(weights, layout.bin_offsets, stats)
    ranked = np.lexsort((model.places(), group_ids_of(layout.bin_offsets)))
    joinable = joinable[ranked] & bins.spread(is_fine)
    return Task(bins, ranked, joinable, np.zeros_like(joinable), None, "none", _POOLING, False)


def _solve(task: Task) -> Solution:
    """Search each group that has signal.

    In the others, all free prebins between forced bounds join.
    """
    bins, ranked = task.bins, task.ranked
    begins = task.forced | ~task.joinable
    begins[bins.offsets[:-1]] = True
    # Empty prebins take no part. Each goes with the next one, as the lowest of equal cuts wins.
    shares = quotient(bins.known[ranked], bins.spread(bins.sum(bins.known)))
    searched = task.joinable & (shares > _WEIGHT_TOLERANCE)
    sizes = sizes_of(offsets_after(searched, bins.offsets))
    is_searched = (sizes > 1) & (task.rule.max_bin > 1) & _has_signal(task)
    noise = np.full(len(sizes), np.nan)
    if is_searched.any():
        at = np.flatnonzero(searched & bins.spread(is_searched))
        # A *stretch* runs from one forced bound to the next.
        opens_stretch = np.diff(begins.cumsum()[at], prepend=0) > 0
        cuts = _search(task, at, opens_stretch, offsets_of(sizes[is_searched]), is_searched)
        begins[at[np.flatnonzero(cuts & ~opens_stretch) - 1] + 1] = True
        if task.target != "none":
            units = search_noise(bins, np.where(searched, shares, 0), task.rule, task.are_sorted)
            noise[is_searched] = units[is_searched].round(1)
    counted, new_bins = begins.cumsum(), np.empty(len(ranked), np.int64)
    new_bins[ranked] = counted - bins.spread(counted[bins.offsets[:-1]])
    return Solution(new_bins, noise)


def _has_signal(task: Task) -> Flags:
    """For each group, whether its target varies, and differs between bins by more than chance."""
    bins, significance = task.bins, task.rule.significance
    if task.target == "none":
        return np.ones(len(bins.offsets) - 1, np.bool_)
    varies = information_unit(bins.stats) > 0 if task.target == "binary" else _varies(bins)
    if task.chance_test is None or significance is None or significance == 1:
        return varies
    return varies & beats_chance(task.chance_test, task.target, significance)


def _varies(bins: Histogram) -> Flags:
    """Whether each group's target differs by more than its last bit."""
    variation, known = bins.stats.variation, bins.sum(bins.known)
    size = known * bins.overall_means() ** 2
    varies = variation > np.finfo(float).eps ** 2 * size
    if (varies & (_MEAN_TOLERANCE**2 * size > variation * explained_unit(bins.stats))).any():
        raise ValueError(
            "`target` varies so little beside its size that rounding would hide how the bins"
            " differ; subtract its mean first"
        )
    return varies


def _search(task: Task, at: Ints, opens_stretch: Flags, offsets: Ints, groups: Flags) -> Flags:
    """Mark which of the prebins `at` begin a joined bin. They belong to the marked `groups`."""
    bins, rule, bin_ids = task.bins, task.rule, task.ranked[at]
    pools = even_pools(bins.known[bin_ids], offsets, _MOST_TO_SEARCH) | opens_stretch
    known, total = np.add.reduceat(
        [bins.known[bin_ids], bins.target_sum[bin_ids]], np.flatnonzero(pools), axis=1
    )
    forced, offsets = opens_stretch[pools], offsets_after(pools, offsets)
    non_events = np.maximum(known - total, 0) * (task.target == "binary")
    if task.target == "number":
        mean = quotient(*(reduce_groups(np.add, each, offsets) for each in (total, known)))
        total = total - known * mean.repeat(sizes_of(offsets))

    # Each stretch is at least one bin, even past `max_bin`. An empty one counts toward that limit
    # too.
    stretches = sizes_of(offsets_after(forced, offsets))
    empty = 1 + sizes_of(offsets_after(task.forced, bins.offsets))[groups] - stretches
    fitting = stretches - 1 + int(1 / max(rule.min_share, 1 / _MOST_TO_SEARCH) + 1e-6)
    most_bins = np.minimum(np.minimum(rule.max_bin - empty, fitting), sizes_of(offsets))
    limits = _limits(task)[groups]
    limits[:, Limits._fields.index("most_bins")] = np.maximum(most_bins, stretches)
    prebins = Prebins(known, total, non_events, forced)
    trend = "any" if task.target == "none" else rule.trend
    pools[pools] = best_joins(prebins, offsets, limits, _OBJECTIVES[task.target], trend)
    return pools


def _limits(task: Task) -> Floats:
    """Of shape (groups, fields of `Limits`). The caller fills in `most_bins`."""
    bins, stats, rule = task.bins, task.bins.stats, task.rule
    known, total = bins.sum(bins.known), bins.sum(bins.target_sum)
    fields: dict[str, Any] = {
        "least_weight": np.maximum(JUST_UNDER * rule.min_share, _WEIGHT_TOLERANCE / 2) * known,
        "least_events": -np.inf,
        "clear_turn": -np.inf,
    }
    unit: Any = 0
    if task.target == "binary":
        unit, least = information_unit(stats), (1 - 1e-9) * rule.min_events
        fields |= {
            "least_non_events": least * stats.non_event_weight,
            "least_events": least * stats.event_weight,
            "non_events": known - total,
            "events": total,
            "non_event_weight": stats.non_event_weight,
            "event_weight": stats.event_weight,
            "penalty": _BEYOND_ANY_INFORMATION,
        }
    elif task.target == "number":
        unit = stats.variation * explained_unit(stats)
        rounding = _MEAN_TOLERANCE**2 * total * bins.overall_means()
        fields |= {"rounding_error": rounding, "penalty": 4 * stats.variation}
    if task.target != "none" and rule.trend == "auto":
        fields["clear_turn"] = _CLEAR_TURN_UNITS * unit
    fields["charge"] = rule.min_z**2 * unit
    columns = [np.broadcast_to(fields.get(name, 0), len(known)) for name in Limits._fields]
    return np.column_stack(columns)


class Prebins(NamedTuple):
    """The sums of the prebins of many groups, in the order in which they may join.

    None is empty.
    """

    weights: FloatsOut
    target_sums: FloatsOut
    """The events of a 0/1 target. Any other target is summed about its mean."""
    non_events: FloatsOut
    """They are all 0 unless the target is 0/1."""
    forced: FlagsOut
    """Whether a joined bin must begin with each."""


def best_joins(
    prebins: Prebins, offsets: Ints, limits: Floats, objective: int, trend: Trend
) -> Flags:
    """Mark the prebins that begin a joined bin. `limits` has a row for each group.

    Among equal gains, the fewest bins win, and then the lowest cuts.
    """
    begins, widest = np.zeros(offsets[-1], np.bool_), int(sizes_of(offsets).max())
    most_bins = int(Limits(*limits.T).most_bins.max())  # type: ignore[attr-defined]
    goal = Goal(objective, most_bins + 1, _SHAPES_OF[trend], trend != "any")
    compiled = join_groups.chosen_for(steps=_STEPS_A_PREBIN * len(begins))

    def search_some(runs: Iterator[slice]) -> None:
        work = _workspace(goal, widest)
        for run in runs:
            if compiled:
                own = offsets[run.start : run.stop + 1]
                join_groups(goal, prebins, own, limits[run].ravel(), work, begins)
                continue
            for group in range(run.start, run.stop):
                (start, stop), own_limits = offsets[group : group + 2], Limits(*limits[group])
                size = _add_up(prebins, start, stop, work)
                with np.errstate(all="ignore"):
                    build_frontiers_in_numpy(goal, own_limits, work, size)
                    _trace(goal, own_limits, work, begins[start:stop])

    size = max(1, _BINS_AT_ONCE // widest) if compiled else len(limits)
    run_workers(search_some, blocks(len(limits), size))
    return begins


def _workspace(goal: Goal, size: int) -> Workspace:
    """Allocate for groups of up to `size` prebins.

    Frontiers are seldom long, so most stays untouched.
    """
    tails = 3 + (goal.shapes.bit_count() * size * (size + 3) // 2 if goal.has_trend else size)
    weights, target_sums, non_events, means, bin_gains = np.empty((5, size + 1))
    next_forced, ends, starts, stops = np.zeros((4, SHAPES * (size + 1)), np.int64)
    keys, gains = np.empty(tails), np.empty(tails * goal.slots)
    earned = np.empty(2 * SHAPES)
    return Workspace(
        weights, target_sums, non_events, next_forced, ends, means, bin_gains, starts, stops, keys,
        gains, earned,
    )  # fmt: skip


@Kernel
def join_groups(
    goal: Goal, prebins: Prebins, offsets: Ints, limits: Floats, work: Workspace, begins: FlagsOut
) -> None:
    for group in range(len(offsets) - 1):
        start, stop, x = offsets[group], offsets[group + 1], limits[_LIMITS * group :]
        own = Limits(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8], x[9], x[10], x[11])
        size = _add_up(prebins, start, stop, work)
        build_frontiers(goal, own, work, size)
        _trace(goal, own, work, begins[start:stop])


@kernel_inline
def _add_up(prebins: Prebins, start: int, stop: int, work: Workspace) -> int:
    """Put the running sums of the prebins `start:stop` into `work`. Return their number."""
    work.weights[0] = work.target_sums[0] = work.non_events[0] = 0.0
    size = reach = stop - start
    for i in range(size):
        work.weights[i + 1] = work.weights[i] + prebins.weights[start + i]
        work.target_sums[i + 1] = work.target_sums[i] + prebins.target_sums[start + i]
        work.non_events[i + 1] = work.non_events[i] + prebins.non_events[start + i]
    for cut in range(size - 1, -1, -1):
        work.next_forced[cut] = reach
        reach = cut if prebins.forced[start + cut] else reach
    return size


@kernel_function
def _best_of_all(goal: Goal, work: Workspace, shapes: int, bins: int) -> float:
    """The most that up to `bins` bins can gain over all prebins, in any of these shapes."""
    best = -np.inf
    for shape in range(SHAPES):
        if shapes >> shape & 1:
            best = max(best, work.gains[tail_after(work, 0, shape, -np.inf) * goal.slots + bins])
    return best


@kernel_function
def _best_after_charges(
    goal: Goal, limits: Limits, work: Workspace, shapes: int
) -> tuple[int, float]:
    """Return the best number of bins once cuts are charged for, and its uncharged gain."""
    chosen, best = 1, _best_of_all(goal, work, shapes, 1)
    for bins in range(2, int(limits.most_bins) + 1):
        gain = _best_of_all(goal, work, shapes, bins)
        if gain - limits.charge * (bins - chosen) - _slack(limits, gain) > best:
            chosen, best = bins, gain
    return chosen, best


@kernel_inline
def _slack(limits: Limits, gain: float) -> float:
    """How far two gains may differ by rounding alone."""
    return _TIE * abs(gain) + limits.rounding_error


@kernel_inline
def _turn_is_clear(goal: Goal, limits: Limits, work: Workspace, size: int) -> bool:
    """Whether a peak or a valley gains enough over a monotonic trend for "auto" to take it."""
    one_bin = gain_of(goal, limits, sums_between(work, 0, size))
    straight = _without_penalties(limits, _best_after_charges(goal, limits, work, _MONOTONIC)[1])
    turned = _without_penalties(limits, _best_after_charges(goal, limits, work, goal.shapes)[1])
    return turned - straight > max(limits.clear_turn, _CLEAR_TURN_SHARE * (straight - one_bin))


@kernel_inline
def _without_penalties(limits: Limits, gain: float) -> float:
    # A penalty dwarfs any gain, so rounding shows how many were paid.
    return gain - limits.penalty * np.rint(gain / limits.penalty)


@kernel_function
def _trace(goal: Goal, limits: Limits, work: Workspace, begins: FlagsOut) -> None:
    """Mark the best cuts: go forward, and take each that can still reach the best gain.

    It applies the rules of `build_frontiers` in the other direction, so the two must agree.
    """
    size, shapes, earned = len(begins), goal.shapes, work.earned
    if limits.clear_turn > -np.inf and not _turn_is_clear(goal, limits, work, size):
        shapes = _MONOTONIC
    bins, best = _best_after_charges(goal, limits, work, shapes)
    needed, cut, before = best - _slack(limits, best), 0, 0.0
    begins[0] = True
    for shape in range(SHAPES):
        earned[shape] = 0.0 if shapes >> shape & 1 else -np.inf
    for end in range(1, size):
        if bins == 1:
            break
        sums = sums_between(work, cut, end)
        is_whole_stretch = end == work.next_forced[cut] and (cut == 0 or is_forced(work, cut))
        if not (is_whole_stretch or meets_limits(limits, sums)):
            continue
        mean, gain = mean_of(sums), gain_of(goal, limits, sums)
        reached = -np.inf
        for shape in range(SHAPES):
            so_far, sign = earned[shape], sign_of(goal, shape)
            if cut and shape < PEAK:
                so_far = max(so_far, earned[shape_after_turn(shape)])
            if cut and sign and not sign * mean > sign * before:
                so_far = so_far - limits.penalty if is_forced(work, cut) else -np.inf
            earned[SHAPES + shape] = so_far + gain
            if so_far > -np.inf:
                rest = _best_after(goal, work, end, shape, sign * mean, bins - 1)
                reached = max(reached, so_far + gain + rest)
        if reached >= needed:
            begins[end] = True
            for shape in range(SHAPES):
                earned[shape] = earned[SHAPES + shape]
            # This keeps the rounding of one step from shutting out the next.
            needed -= 1e-3 * _TIE * abs(best)
            cut, before, bins = end, mean, bins - 1


@kernel_inline
def _best_after(goal: Goal, work: Workspace, cut: int, shape: int, key: float, bins: int) -> float:
    """The most that up to `bins` bins can gain from `cut` on, after a bin with this key."""
    onward = tail_after(work, cut, shape, key)
    turned = tail_after(work, cut, shape_after_turn(shape), -key) if shape >= PEAK else 0
    return max(work.gains[onward * goal.slots + bins], work.gains[turned * goal.slots + bins])
