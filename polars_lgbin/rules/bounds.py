"""Fitted bounds, and the step from counts to them."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from polars_lgbin.counts.value_counts import Counts
from polars_lgbin.options import NumberRule
from polars_lgbin.rules.greedy import ZERO, find_bounds, join_like_lightgbm
from polars_lgbin.runtime.arrays import Flags, Floats, Ints, group_ids_of, offsets_of, sizes_of
from polars_lgbin.runtime.caching import cached


@dataclass(frozen=True, eq=False)
class Bounds:
    """The upper bounds of many groups."""

    uppers: Floats
    """Each group's ascend and end in inf."""
    offsets: Ints
    has_missing_bin: Flags
    """Whether a group's bounds, as users see them, go on with a NaN."""
    leeway: Floats
    """How far each bound lies from the nearest fitted value, for labels. NaN where unknown."""

    @classmethod
    def concat(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.uppers for part in parts]),
            offsets_of(np.concatenate([sizes_of(part.offsets) for part in parts])),
            np.concatenate([part.has_missing_bin for part in parts]),
            np.concatenate([part.leeway for part in parts]),
        )

    @classmethod
    def parse(cls, listed: Floats, offsets: Ints, subject: str) -> Self:
        """Check bounds as users write them."""
        ends = offsets[1:] - 1
        marked = sizes_of(offsets) > 0
        marked[marked] = np.isnan(listed[ends[marked]])
        if marked.any():
            listed = np.delete(listed, ends[marked])
            offsets = offsets - offsets_of(marked)
        if np.isnan(listed).any():
            raise ValueError(f"{subject} hold a NaN before their end")
        falls = np.zeros(len(listed) + 1, np.bool_)
        np.less(listed[1:], listed[:-1], out=falls[1:-1])
        falls[offsets] = False
        if falls.any():
            at = falls.argmax()
            raise ValueError(
                f"{subject} must be sorted in ascending order,"
                f" but {listed[at]} follows {listed[at - 1]}"
            )
        filled = sizes_of(offsets) > 0
        open_ended = ~filled
        open_ended[filled] = listed[offsets[1:][filled] - 1] != np.inf
        if open_ended.any():
            listed = np.insert(listed, offsets[1:][open_ended], np.inf)
            offsets = offsets + offsets_of(open_ended)
        return cls(listed, offsets, marked, np.broadcast_to(np.nan, len(listed)))

    @property
    def groups(self) -> int:
        return len(self.offsets) - 1

    @cached
    def listed_sizes(self) -> Ints:
        """The length of each group's bounds as users see them. Special values' bins start there."""
        return sizes_of(self.offsets) + self.has_missing_bin

    def listed(self) -> tuple[Floats, Ints]:
        """The bounds as users see them, and their offsets."""
        if not self.has_missing_bin.any():
            return self.uppers, self.offsets
        ends = self.offsets[1:][self.has_missing_bin]
        return np.insert(self.uppers, ends, np.nan), self.offsets + offsets_of(self.has_missing_bin)

    def only(self, group: int) -> Self:
        start, stop = self.offsets[group : group + 2]
        return type(self)(
            self.uppers[start:stop],
            np.array([0, stop - start]),
            self.has_missing_bin[group : group + 1],
            self.leeway[start:stop],
        )

    def of_a_sample(self) -> Self:
        """Rows outside a sample may lie closer to a bound than any inside it."""
        return replace(self, leeway=self.leeway * np.nan)

    def zero_bins(self) -> Ints:
        """The bin that holds 0, in each group."""
        return np.bincount(group_ids_of(self.offsets)[self.uppers < 0], minlength=self.groups)


class Outcome(NamedTuple):
    bounds: Bounds
    """Exact, unless a decisive entry is a range of values."""
    decisive: Flags
    overshoot: Floats
    """Of a range that a cut falls in, the share that probably lies past the cut."""


def apply_rule(counts: Counts, rule: NumberRule) -> Outcome:
    groups, entries = len(counts.offsets) - 1, len(counts.low)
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


def _find(counts: Counts, rule: NumberRule, has_missing_bin: Flags) -> Outcome:
    groups, entries = len(has_missing_bin), len(counts.low)
    fences = np.empty(len(rule.forced) + 3)
    room = min(groups * rule.max_bin, entries + groups * len(fences))
    uppers, leeway = np.empty(room), np.zeros(room)
    offsets = np.zeros(groups + 1, np.int64)
    decisive, overshoot = np.zeros(entries, np.bool_), np.zeros(entries)
    find_bounds.for_size(entries + 8 * groups)(
        counts.low, counts.high, counts.weights, counts.offsets, counts.units,
        rule.max_bin - has_missing_bin.astype(np.int64), rule.min_data_in_bin,
        np.array(rule.forced, np.float64), rule.lightgbm is not None,
        fences, decisive, overshoot, uppers, leeway, offsets,
    )  # fmt: skip
    used = offsets[-1]
    leeway = np.fmax(leeway[:used], 0)  # Beside an infinite value, it may be NaN.
    bounds = Bounds(uppers[:used].copy(), offsets, has_missing_bin, leeway)
    return Outcome(bounds, decisive, overshoot)
