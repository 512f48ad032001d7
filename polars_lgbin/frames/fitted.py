"""All the bins of a frame."""

from dataclasses import dataclass
from typing import TypeVar

import polars as pl

from polars_lgbin.fitting.plan import hint
from polars_lgbin.frames.bins import CategoryBins, NumberBins
from polars_lgbin.frames.segments import Segments

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


@dataclass(frozen=True, eq=False)
class Fitted:
    bins: dict[str, NumberBins | CategoryBins]
    segments: Segments | None = None

    @property
    def by(self) -> list[str]:
        return [] if self.segments is None else self.segments.keys.columns

    def column(self, name: str) -> NumberBins | CategoryBins:
        if name not in self.bins:
            raise KeyError(f"the Binner has no column {name!r}{hint(name, self.bins)}")
        return self.bins[name]

    def check(self, schema: pl.Schema) -> None:
        """Refuse a frame that lacks a fitted column or key, or holds another kind of data in it."""
        for name in (*self.bins, *self.by):
            if name not in schema:
                raise pl.exceptions.ColumnNotFoundError(
                    f"the frame lacks column {name!r}, which the Binner needs{hint(name, schema)}"
                )
            owner = self.bins.get(name, self.segments)
            assert owner is not None
            owner.check(name, schema[name])


def check_frame(frame: Frame) -> Frame:
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        kind = type(frame)
        raise TypeError(
            f"a Polars DataFrame or LazyFrame is needed, not {kind.__module__}.{kind.__name__}"
        )
    return frame
