"""`Binner`: the fitted bins of a frame, and all that can be done with them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import polars as pl

from polars_lgbin.columns.inputs import read_typed, typed_series
from polars_lgbin.columns.kinds import check_typed, describe
from polars_lgbin.columns.lists import frame_of
from polars_lgbin.export import document
from polars_lgbin.export.forced_bins import write_forced_bins
from polars_lgbin.export.native import native_exprs
from polars_lgbin.expressions.callbacks import IntoColumn
from polars_lgbin.expressions.list_inputs import unwrap_fit
from polars_lgbin.fitting.plan import check_name
from polars_lgbin.frames.bins import NumberBins
from polars_lgbin.frames.fitted import Fitted, Frame, check_frame
from polars_lgbin.frames.transform import FrameOutput, Transform
from polars_lgbin.options import IndexType, Missing, check_choice
from polars_lgbin.reports.drift import drift_table
from polars_lgbin.reports.printing import summarise
from polars_lgbin.reports.table import bin_table
from polars_lgbin.rules.bounds import Bounds
from polars_lgbin.runtime.arrays import one_group
from polars_lgbin.runtime.files import write_whole

if TYPE_CHECKING:
    from polars_lgbin.reports.plot import Chart


class Binner:
    """The fitted bins of a frame's columns. It never changes, so threads may share it.

    Get one from `fit`, `Binner.load` or `Binner.from_bounds`.
    """

    def __init__(self, fitted: Fitted) -> None:
        if not isinstance(fitted, Fitted):
            raise TypeError("get a Binner from `fit`, `Binner.load` or `Binner.from_bounds`")
        self._fitted = fitted
        self._transforms: dict[tuple[Any, ...], Transform] = {}

    @classmethod
    def from_bounds(cls, bounds: Mapping[str, Iterable[Any]], *, missing: Missing = "auto") -> Self:
        """A Binner from bounds typed by hand.

        Examples
        --------
        >>> binner = Binner.from_bounds({"age": [18, 65]})
        >>> binner.transform(pl.DataFrame({"age": [40, None]})).rows()
        [(1,), (None,)]
        """
        check_choice("missing", missing, Missing)
        if not isinstance(bounds, Mapping) or not bounds:
            raise ValueError("`bounds` must be a dict with at least one column")
        typed = {name: _read_bounds(name, each) for name, each in bounds.items()}
        return cls(
            Fitted({name: NumberBins(dtype, missing, own) for name, (own, dtype) in typed.items()})
        )

    def with_bounds(self, column: str, bounds: Iterable[Any]) -> Self:
        """A copy in which a numeric column has these bounds, in every segment."""
        old = self._fitted.column(column)
        if not isinstance(old, NumberBins):
            raise TypeError(f"{describe(column)} is categorical, so it has no bounds")
        own, dtype = _read_bounds(column, bounds)
        check_typed(column, old.dtype, dtype, "`bounds`")
        new = replace(old, fitted=Bounds.concat([own] * old.fitted.groups))
        return type(self)(replace(self._fitted, bins=self._fitted.bins | {column: new}))

    @property
    def columns(self) -> list[str]:
        """The names of the binned columns."""
        return list(self._fitted.bins)

    @property
    def by(self) -> list[str]:
        """The names of the segments' keys."""
        return self._fitted.by

    def __getitem__(self, column: str) -> Any:
        """A column's `NumberBins` or `CategoryBins`."""
        bins = self._fitted.column(column)
        if self.by:
            raise ValueError(
                f"{describe(column)} has bins for each segment of {self.by};"
                " use `segment(key)[column]` for one, or `to_frame()` for all"
            )
        return bins

    def __iter__(self) -> Iterator[str]:
        return iter(self._fitted.bins)

    def __len__(self) -> int:
        return len(self._fitted.bins)

    def segment(self, *key: Any) -> Self:
        """The Binner of one segment, given a value for each of `by`."""
        segments = self._fitted.segments
        if segments is None or len(key) != len(self.by):
            raise ValueError(f"give one value for each key in {self.by}, not {len(key)}")
        group = int(segments.find([typed_series([value], "a key") for value in key])[0])
        if group >= segments.groups:
            raise KeyError(
                f"the segment {dict(zip(self.by, key, strict=True))} was not seen at fit"
            )
        return type(self)(
            Fitted({name: bins.only(group) for name, bins in self._fitted.bins.items()})
        )

    def to_frame(self) -> pl.DataFrame:
        """A row for each segment: its keys, and each column's bounds or categories as a list."""
        lists = [bins.listed().alias(name) for name, bins in self._fitted.bins.items()]
        if segments := self._fitted.segments:
            lists = [*segments.keys, *(each.head(len(segments)) for each in lists)]
        return frame_of(lists)

    def transform(
        self,
        frame: Frame,
        output: FrameOutput = "index",
        suffix: str | None = None,
        *,
        dtype: IndexType = pl.UInt32,
    ) -> Frame:
        """Bin the fitted columns. A LazyFrame stays lazy and streams.

        Parameters
        ----------
        output
            `"index"`, `"label"`, `"interval"`, or `"one_hot"` for a UInt8 column for each bin.
        suffix
            Keep the columns, and add their bins under names with this suffix.
        dtype
            The integer type of the bins.
        """
        transform = self._transform(output, suffix, dtype)
        if isinstance(frame, pl.LazyFrame):
            return transform.lazily(frame)
        return transform.eagerly(check_frame(frame))

    def exprs(
        self,
        native: bool = False,
        *,
        output: FrameOutput = "index",
        suffix: str | None = None,
        dtype: IndexType = pl.UInt32,
    ) -> list[pl.Expr]:
        """The transform as expressions. `native` ones are slower, but hold no Python function."""
        transform = self._transform(output, suffix, dtype)
        return native_exprs(transform) if native else transform.exprs()

    def table(
        self, frame: pl.DataFrame | pl.LazyFrame, target: IntoColumn | None = None
    ) -> pl.DataFrame:
        """A row for each bin of each column and segment, from one pass over `frame`.

        A `target` adds its `mean`, leaving out rows where it is null or NaN. A Boolean or 0/1 one
        also adds `events`, `non_events`, `woe` and `iv`, where
        `woe = ln(share of non-events / share of events)`. A bin with neither gets 0, and in a bin
        with only one kind the other counts as at most half a row.
        """
        return bin_table(self._fitted, frame, target)

    def drift(
        self,
        reference: pl.DataFrame | pl.LazyFrame,
        current: pl.DataFrame | pl.LazyFrame,
        *,
        detail: bool = False,
    ) -> pl.DataFrame:
        """The population stability index, `psi`, of each column and segment.

        With `detail`, there is a row for each bin. A bin that is empty on one side only counts
        as at most half a row there.
        """
        return drift_table(self._fitted, reference, current, detail)

    def plot(
        self,
        frame: pl.DataFrame | pl.LazyFrame,
        column: str,
        target: IntoColumn | None = None,
        *,
        compare: pl.DataFrame | pl.LazyFrame | None = None,
    ) -> "Chart":
        """An Altair chart of a column's bins, with the target's mean. It needs the `plot` extra.

        With `compare`, that frame's bars stand beside those of `frame`, as shares of each.
        """
        from polars_lgbin.reports.plot import bin_chart

        return bin_chart(self._fitted, frame, column, target, compare)

    def to_sql(
        self,
        table: str | Sequence[str],
        dialect: Literal["duckdb", "postgres", "postgresql", "sqlite"] = "duckdb",
        *,
        suffix: str | None = None,
        keep: Sequence[str] = (),
    ) -> str:
        """One SELECT that gives the bins of `transform`. It needs the `sql` extra.

        Parameters
        ----------
        table
            A name, or the parts of one such as `("schema", "table")`.
        suffix
            Select all of the table's columns, and add the bins under names with this suffix.
        keep
            Without a suffix, other columns to select before the keys and the bins.
        """
        from polars_lgbin.export.sql import select_bins

        return select_bins(self._fitted, table, dialect, suffix, keep)

    def save(self, path: str | Path) -> None:
        """Write JSON that every later release can load. A failure leaves an old file whole."""
        write_whole(path, self.to_json())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read what `save` wrote."""
        return cls(document.loads(Path(path).read_bytes(), str(path)))

    def to_json(self) -> str:
        """The text that `save` writes."""
        return document.dumps(self._fitted)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """The inverse of `to_json`."""
        return cls(document.loads(text, "the text"))

    def write_forced_bins(self, path: str | Path, features: Sequence[str] | None = None) -> int:
        """Write the bounds for LightGBM's `forcedbins_filename`; return the `max_bin` to use.

        The file names features by position, so pass the model's `features` unless they are
        exactly this Binner's columns.
        """
        return write_forced_bins(self._fitted, path, self.columns if features is None else features)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Binner) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_json, (self.to_json(),)

    def __repr__(self) -> str:
        return summarise(self._fitted)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def _transform(self, output: FrameOutput, suffix: str | None, dtype: IndexType) -> Transform:
        key = repr(output), repr(suffix), repr(dtype)
        if key not in self._transforms:
            self._transforms[key] = Transform(self._fitted, output, suffix, dtype)
        return self._transforms[key]


def _read_bounds(name: str, bounds: Iterable[Any]) -> tuple[Bounds, pl.DataType]:
    check_name(name)
    typed = read_typed(unwrap_fit(bounds, f"bounds[{name!r}]"), f"bounds[{name!r}]")
    parsed = Bounds.parse(
        typed.values, one_group(len(typed.values)), f"`bounds` for {describe(name)}"
    )
    return parsed, typed.dtype if typed.dtype.is_temporal() else pl.Float64()
