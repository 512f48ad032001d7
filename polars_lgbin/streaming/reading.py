"""From a batch to the rows that take part in one column's fit."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from polars_lgbin.columns.floats import to_floats
from polars_lgbin.counts.grouping import RowGrouper
from polars_lgbin.counts.probes import Probe
from polars_lgbin.counts.value_counts import Rows
from polars_lgbin.counts.weights import rounded
from polars_lgbin.fitting.category_fit import first_codes
from polars_lgbin.fitting.plan import ColumnPlan
from polars_lgbin.fitting.recipes import CategoryRecipe
from polars_lgbin.fitting.rows import prepare_rows
from polars_lgbin.options import LightGBM
from polars_lgbin.rules.sample import sample_groups
from polars_lgbin.runtime.arrays import Floats, Indices, Ints, offsets_of, ranks_of, sizes_of
from polars_lgbin.streaming.checksum import checksum
from polars_lgbin.streaming.sources import Batch

CHANGED = (
    "the source gave other rows on a later pass, so {} cannot be fitted exactly. A changing file"
    " or a random step does that, and so does a sum or mean of floats, whose last digits differ"
    " from run to run; write the rows to a file first, or collect them"
)


class Part(NamedTuple):
    """Some rows of one column. Numbers are Float64, with NaN for missing."""

    column: pl.Series
    weights: Floats | None
    group_ids: Indices | None
    partition: int
    firsts: list[pl.DataFrame]
    """See `first_codes`."""

    def rows(self) -> Rows:
        return Rows(self.column.to_numpy(), self.weights, self.group_ids)

    def take(self, positions: Ints) -> Self:
        return self._replace(
            column=self.column.gather(positions),
            weights=None if self.weights is None else self.weights[positions],
            group_ids=None if self.group_ids is None else self.group_ids[positions],
        )


@dataclass(frozen=True, eq=False)
class Sample:
    """LightGBM's sample, as positions among all rows laid out group after group."""

    positions: Ints
    starts: dict[int, Ints]
    """Where each partition's rows of each group begin."""

    @classmethod
    def of(cls, sizes: dict[int, Ints], method: LightGBM) -> Self | None:
        """From the rows of each group in each partition. None where all rows are used."""
        offsets = offsets_of(np.sum(list(sizes.values()), axis=0))
        if sizes_of(offsets).max() <= method.bin_construct_sample_cnt:
            return None
        starts, start = {}, offsets[:-1]
        for partition in sorted(sizes):
            starts[partition], start = start, start + sizes[partition]
        size, seed = method.bin_construct_sample_cnt, method.data_random_seed
        return cls(sample_groups(offsets, size, seed)[0], starts)

    def take(self, part: Part, seen: Ints) -> Part:
        """`seen` counts the partition's rows of each group so far, and gains this part's."""
        order, offsets = None, np.array([0, len(part.column)])
        if part.group_ids is not None:
            grouper = RowGrouper(part.group_ids, len(seen))
            order, offsets = grouper.order, grouper.offsets
        start = self.starts[part.partition] + seen
        first, stop = self.positions.searchsorted([start, start + sizes_of(offsets)])
        seen += sizes_of(offsets)
        taken = stop - first
        at = self.positions[first.repeat(taken) + ranks_of(offsets_of(taken))]
        at -= (start - offsets[:-1]).repeat(taken)
        return part.take(at if order is None else order[at])


@dataclass
class Reading:
    """The result of a pass over one column."""

    found: Any
    seen: Ints
    digests: list[int] = field(default_factory=lambda: [0, 0])
    """Of all rows and of those sampled. Neither depends on the order of the rows."""
    blurred: Any = 0.0
    """For each group, how many weights rounding changed noticeably."""


@dataclass(frozen=True, eq=False)
class Reader:
    """Runs a probe on the rows of one column that take part in its fit."""

    plan: ColumnPlan
    groups: int
    probe: Probe[Part, Any]
    steps: Floats | None = None
    sample: Sample | None = None

    def start(self) -> Reading:
        return Reading(self.probe.start(), np.zeros(self.groups if self.sample else 0, np.int64))

    def add(self, state: Reading, batch: Batch, group_ids: Indices | None) -> Reading:
        part = self._read(batch, group_ids if self.groups > 1 else None)
        state.digests[0] += checksum(part.column, part.weights, part.group_ids)
        if self.sample:
            part = self.sample.take(part, state.seen)
            state.digests[1] += checksum(part.column, part.weights, part.group_ids)
        if part.weights is not None and self.steps is not None:
            steps = self.steps if part.group_ids is None else self.steps[part.group_ids]
            weights, blurred = rounded(part.weights, steps)
            part = part._replace(weights=weights)
            if blurred.any():
                groups = (
                    np.zeros(len(weights), np.uint32) if part.group_ids is None else part.group_ids
                )
                state.blurred = state.blurred + np.bincount(groups, blurred, self.groups)
        state.found = self.probe.add(state.found, part)
        return state

    def merge(self, state: Reading, other: Reading) -> Reading:
        digests = [a + b for a, b in zip(state.digests, other.digests, strict=True)]
        return Reading(
            self.probe.merge(state.found, other.found),
            state.seen,
            digests,
            state.blurred + other.blurred,
        )

    def _read(self, batch: Batch, group_ids: Indices | None) -> Part:
        plan, column = self.plan, batch.frame[self.plan.name]
        weight_column = None if plan.weights is None else batch.frame[plan.weights]
        rows = prepare_rows(plan.recipe, column, weight_column)
        column, group_ids, firsts = rows.column, rows.group_ids(group_ids), []
        if isinstance(plan.recipe, CategoryRecipe):
            firsts = first_codes(column, group_ids, plan.recipe)
        else:
            column = pl.Series(to_floats(column))
        return Part(column, rows.weights, group_ids, batch.partition, firsts)
