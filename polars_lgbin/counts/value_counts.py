"""What the rules read: each group's distinct values in order, with their counts."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from polars_lgbin.counts.weights import Rounding
from polars_lgbin.runtime.arrays import Floats, Indices, Ints


@dataclass(frozen=True, eq=False)
class Counts:
    low: Floats
    high: Floats
    """An entry with `low < high` is a range of values that were only counted together."""
    weights: Floats
    offsets: Ints
    missing: Floats
    """The weight of each group's null and NaN rows."""
    units: Floats
    """The weight that stands for one row, in each group."""
    rounding: Rounding | None = None

    def weighed(self, rounding: Rounding | None) -> "Counts":
        """These counts, as sums of weights that were rounded so."""
        return self if rounding is None else replace(self, units=rounding.units, rounding=rounding)


class Rows(NamedTuple):
    """A block of a column. NaN is missing; without `group_ids`, all rows are in group 0."""

    values: Floats
    weights: Floats | None = None
    group_ids: Indices | None = None
