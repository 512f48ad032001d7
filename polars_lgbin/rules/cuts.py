"""The bounds that a rule gives, and the step from counts to them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from polars_lgbin.counts.value_counts import Counts
from polars_lgbin.counts.weights import Rounding
from polars_lgbin.options import NumberRule
from polars_lgbin.rules.greedy import ZERO, find_bounds, join_like_lightgbm
from polars_lgbin.runtime.arrays import (
    Flags,
    Floats,
    Ints,
    joined_offsets,
    reduce_groups,
    sizes_of,
)


@dataclass(frozen=True, eq=False)
class Cuts:
    """The upper bounds of many groups."""

    uppers: Floats
    """The bounds of each group ascend, and the last one is inf."""
    offsets: Ints
    has_missing_bin: Flags
    """For each group, whether LightGBM gives its missing rows a bin."""
    clearances: Floats
    """How far each greedy cut lies from the nearest value. NaN for a bound that was fixed."""

    @classmethod
    def concat(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.uppers for part in parts]),
            joined_offsets([part.offsets for part in parts]),
            np.concatenate([part.has_missing_bin for part in parts]),
            np.concatenate([part.clearances for part in parts]),
        )

    @property
    def groups(self) -> int:
        return len(self.offsets) - 1

    def only(self, group: int) -> Self:
        start, stop = self.offsets[group : group + 2]
        return type(self)(
            self.uppers[start:stop],
            np.array([0, stop - start]),
            self.has_missing_bin[group : group + 1],
            self.clearances[start:stop],
        )


class Outcome(NamedTuple):
    cuts: Cuts
    """Exact, unless a decisive entry is a range of values."""
    decisive: Flags
    overshoot: Floats
    """Of a range that a cut falls in, the share that probably lies past the cut."""


def apply_rule(counts: Counts, rule: NumberRule) -> Outcome:
    groups, entries = len(counts.offsets) - 1, len(counts.low)
    if counts.rounding is not None and counts.rounding.blurred.any():
        _check_rounding(counts, counts.rounding, rule)
    if rule.lightgbm is None:
        no_missing_bin = np.zeros(groups, np.bool_)
        return _find(counts, rule, no_missing_bin)

    has_missing_bin = (counts.missing > 0) & rule.lightgbm.separates_missing
    low, high, weights = np.empty((3, entries + groups))
    offsets = np.zeros(groups + 1, np.int64)
    destination = np.empty(entries, np.int64)
    join_like_lightgbm.for_size(entries)(
        counts.low, counts.high, counts.weights, counts.offsets,
        np.where(has_missing_bin, 0.0, counts.missing), low, high, weights, offsets, destination,
    )  # fmt: skip
    joined = Counts(low, high, weights, offsets, counts.missing, counts.units)
    bounds, decisive, overshoot = _find(joined, rule, has_missing_bin)
    if counts.low is counts.high:
        return Outcome(bounds, decisive[:entries], overshoot[:entries])  # No range is left to open.
    partly_zero = (counts.low <= ZERO) & (counts.high >= -ZERO)
    partly_zero &= (counts.low < -ZERO) | (counts.high > ZERO)
    return Outcome(
        bounds, (decisive & (low != 0))[destination] | partly_zero, overshoot[destination]
    )


def _check_rounding(counts: Counts, rounding: Rounding, rule: NumberRule) -> None:
    """A heavy value has its bin whatever it weighs, so the light ones decide."""
    sizes = sizes_of(counts.offsets)
    weights = counts.weights
    heavy = (reduce_groups(np.add, weights, counts.offsets) / rule.max_bin).repeat(sizes)
    is_light = (weights < heavy) | (counts.low < counts.high)
    rounding.check(reduce_groups(np.add, weights * is_light, counts.offsets), sizes > rule.max_bin)


def _find(counts: Counts, rule: NumberRule, has_missing_bin: Flags) -> Outcome:
    groups, entries = len(has_missing_bin), len(counts.low)
    fences = np.empty(len(rule.forced) + 3)
    room = min(groups * rule.max_bin, entries + groups * len(fences))
    uppers, clearances = np.empty(room), np.full(room, np.nan)
    offsets = np.zeros(groups + 1, np.int64)
    decisive, overshoot = np.zeros(entries, np.bool_), np.zeros(entries)
    find_bounds.for_size(entries + 8 * groups)(
        counts.low, counts.high, counts.weights, counts.offsets, counts.units,
        rule.max_bin - has_missing_bin.astype(np.int64), rule.min_data_in_bin,
        np.array(rule.forced, np.float64), rule.lightgbm is not None,
        fences, decisive, overshoot, uppers, clearances, offsets,
    )  # fmt: skip
    used = offsets[-1]
    bounds = Cuts(uppers[:used].copy(), offsets, has_missing_bin, clearances[:used])
    return Outcome(bounds, decisive, overshoot)
