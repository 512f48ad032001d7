"""What is remembered of the categories within a rare bin, to tell a newcomer from them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from polars_lgbin.columns.floats import with_one_zero
from polars_lgbin.columns.kinds import as_plain_text
from polars_lgbin.columns.lookup import Lookup, pair_up
from polars_lgbin.columns.typed import concat_exactly
from polars_lgbin.runtime.arrays import (
    Flags,
    Floats,
    Ints,
    group_ids_of,
    items_of,
    joined_offsets,
    offsets_of,
)

FREQUENT = 0.01 * (1 - 1e-12)
"""The share of all rows that makes a category *frequent*. Exactly 1% counts, however rounded."""


@dataclass(frozen=True, eq=False)
class RareCategories:
    """Only the frequent ones are named, so there are at most 100 for each group."""

    values: pl.Series
    shares: Floats
    offsets: Ints
    ceilings: Floats
    """For each group, the largest share among the others."""

    @classmethod
    def of(cls, groups: Ints, values: pl.Series, shares: Floats, ceilings: Floats) -> Self:
        """From categories of any share, beside others up to `ceilings`."""
        ceilings, is_frequent = ceilings.copy(), shares >= FREQUENT
        np.maximum.at(ceilings, groups[~is_frequent], shares[~is_frequent])
        values = with_one_zero(as_plain_text(values.filter(is_frequent)))
        named = pl.DataFrame(
            {"group": groups[is_frequent], "value": values, "share": shares[is_frequent]}
        )
        named = named.sort("group", "value") if len(named) > 1 else named
        offsets = offsets_of(np.bincount(groups[is_frequent], minlength=len(ceilings)))
        return cls(named["value"], named["share"].to_numpy(), offsets, ceilings)

    @classmethod
    def none(cls, groups: int) -> Self:
        return cls(
            pl.Series(dtype=pl.Null), np.empty(0), np.zeros(groups + 1, np.int64), np.zeros(groups)
        )

    @classmethod
    def concat(cls, parts: list[Self]) -> Self:
        return cls(
            concat_exactly([part.values for part in parts], "categories"),
            np.concatenate([part.shares for part in parts]),
            joined_offsets([part.offsets for part in parts]),
            np.concatenate([part.ceilings for part in parts]),
        )

    def take(self, groups: Ints) -> Self:
        at, offsets = items_of(groups, self.offsets)
        return type(self)(self.values.gather(at), self.shares[at], offsets, self.ceilings[groups])

    def joined_by(self, groups: Ints, values: pl.Series, shares: Floats) -> Self:
        return self.of(
            np.append(group_ids_of(self.offsets), groups).astype(np.int64),
            concat_exactly([self.values, as_plain_text(values)], "categories"),
            np.append(self.shares, shares),
            self.ceilings,
        )

    def look_up(self, groups: Ints, values: pl.Series) -> tuple[Flags, Floats]:
        """Whether each category was frequent in its group, and the most that its share was."""
        if not len(self.values) or not len(values):
            return np.zeros(len(values), np.bool_), self.ceilings[groups]
        codes = Lookup(self.values.unique())
        known = pair_up(group_ids_of(self.offsets), codes.positions(self.values), codes.size)
        at = Lookup(known).positions(pair_up(groups, codes.positions(values), codes.size))
        is_known = at < len(known)
        return is_known, np.where(
            is_known, self.shares.take(at, mode="clip"), self.ceilings[groups]
        )
