"""`Binner`: the fitted bins of a frame, and all that can be done with them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import polars as pl

from polars_lgbin.apply.frame_applier import FrameApplier
from polars_lgbin.column_bins import CategoryBins, NumberBins
from polars_lgbin.columns.callbacks import IntoColumn
from polars_lgbin.columns.kinds import describe, errors_about, kind_of
from polars_lgbin.columns.lists import frame_of
from polars_lgbin.columns.names import Columns, check_name, expand
from polars_lgbin.columns.typed import by_kind, read_typed
from polars_lgbin.export import document
from polars_lgbin.export.forced_bins import write_forced_bins
from polars_lgbin.expressions.list_inputs import unwrap_fit
from polars_lgbin.model import edits
from polars_lgbin.model.column_model import ColumnModel
from polars_lgbin.model.frame_model import Frame, FrameModel, check_frame
from polars_lgbin.model.intervals import Intervals
from polars_lgbin.model.number_input import read_bounds, read_specials, typed_model
from polars_lgbin.options import FrameOutput, IndexType, Missing
from polars_lgbin.reports.drift import drift_table
from polars_lgbin.reports.printing import summarise
from polars_lgbin.reports.table import bin_table
from polars_lgbin.runtime.arrays import one_group
from polars_lgbin.runtime.files import write_whole

if TYPE_CHECKING:
    from polars_lgbin.reports.plot import Chart


class Binner:
    """The fitted bins of a frame's columns. It never changes, so threads may share it.

    Get one from `fit`, `Binner.load` or `Binner.from_bounds`. `binner[column]` gives a column's
    `NumberBins` or `CategoryBins`, and `binner | other` the columns of both; the right one wins.

    Examples
    --------
    >>> pl.DataFrame({"x": [1, 2, 8, 9], "city": list("aabb")}).lgbin.fit(min_data_in_bin=2)
    Binner of 2 columns
      x     numbers     2 bins  (-inf, 5]  (5, inf]
      city  categories  3 bins  (other)  a  b
    """

    def __init__(self, model: FrameModel) -> None:
        if not isinstance(model, FrameModel):
            raise TypeError("get a Binner from `fit`, `Binner.load` or `Binner.from_bounds`")
        self._model = model
        self._appliers: dict[tuple[Any, ...], FrameApplier] = {}

    @classmethod
    def from_bounds(
        cls,
        bounds: Mapping[str, Iterable[Any]],
        *,
        left_closed: bool = False,
        special_values: Iterable[Any] = (),
        missing: Missing = "auto",
    ) -> Self:
        """Make a Binner from bounds typed by hand.

        Parameters
        ----------
        bounds
            Ascending bounds for each column. On a temporal column, plain numbers count seconds.
        left_closed, missing
            As in `bucketize`.
        special_values
            Values that get a bin each, in the columns whose bounds are of their kind.

        Returns
        -------
        Binner

        Examples
        --------
        >>> binner = Binner.from_bounds({"age": [18, 65]}, left_closed=True, special_values=[-1])
        >>> binner["age"].labels
        ['[-inf, 18)', '[18, 65)', '[65, inf)', '-1']
        """
        if not isinstance(bounds, Mapping) or not bounds:
            raise ValueError("`bounds` must be a dict with at least one column")
        specials, columns = by_kind(special_values, "special_values"), {}
        for name, own in bounds.items():
            check_name(name)
            typed = read_typed(unwrap_fit(own, f"bounds[{name!r}]"), f"bounds[{name!r}]")
            intervals = read_bounds(
                typed,
                one_group(len(typed.values)),
                f"`bounds` for {describe(name)}",
                read_specials(specials.get(kind_of(typed.dtype), ())),
                left_closed,
            )
            columns[name] = typed_model(intervals, missing)
        for kind in specials.keys() - {kind_of(column.dtype) for column in columns.values()}:
            raise ValueError(f"`special_values` are for {kind}, but no column's bounds are")
        return cls(FrameModel(columns))

    def with_bounds(
        self,
        column: str,
        bounds: Iterable[Any],
        *,
        left_closed: bool | None = None,
        segment: Any = ...,
    ) -> Self:
        """Give a numeric column other bounds.

        Special values and missing rows keep their bins, after the new ranges. The column's joins
        and labels are undone, as they were for other bins.

        Parameters
        ----------
        column
            Its name.
        bounds
            Ascending bounds.
        left_closed
            As in `bucketize`. By default, as the column is now.
        segment
            A key, or a tuple of keys, to edit one segment alone. By default, all.

        Returns
        -------
        Binner
            A new one.

        Examples
        --------
        >>> Binner.from_bounds({"age": [18]}).with_bounds("age", [21])["age"].labels
        ['(-inf, 21]', '(21, inf]']
        """
        old = self._model.column(column).matcher
        if not isinstance(old, Intervals):
            raise TypeError(f"{describe(column)} is categorical, so it has no bounds")
        closed = old.left_closed if left_closed is None else left_closed
        if closed != old.left_closed and segment is not ...:
            raise ValueError(f"`left_closed` holds for all segments of {describe(column)}, not one")

        def edit(model: ColumnModel) -> ColumnModel:
            typed = read_typed(unwrap_fit(bounds, "bounds"), "bounds")
            new = read_bounds(typed, one_group(len(typed.values)), "`bounds`", old.specials, closed)
            return edits.with_bounds(model, column, new)

        return self._edited(column, segment, edit)

    def with_groups(
        self, column: str, groups: Iterable[Iterable[Any]], *, segment: Any = ...
    ) -> Self:
        """Choose a categorical column's bins.

        Parameters
        ----------
        column
            Its name.
        groups
            The categories of bins 1, 2 and so on. Special values that are left out keep a bin
            each, and all else is bin 0.
        segment
            A key, or a tuple of keys, to edit one segment alone. By default, all.

        Returns
        -------
        Binner
            A new one.

        Examples
        --------
        >>> binner = pl.DataFrame({"city": list("ABCD")}).lgbin.fit()
        >>> binner.with_groups("city", [["A", "B"], ["C"]])["city"].labels
        ['(other)', 'A, B', 'C']
        """
        if isinstance(self._model.column(column).matcher, Intervals):
            raise TypeError(
                f"{describe(column)} is binned as numbers, so it has no categories to group;"
                " use `with_merged`, or fit it as `categorical`"
            )
        return self._edited(column, segment, lambda model: edits.with_groups(model, column, groups))

    def with_merged(self, column: str, bins: Iterable[int | None], *, segment: Any = ...) -> Self:
        """Join bins into one. The bins are then numbered from 0 again, with no gaps.

        Parameters
        ----------
        column
            Its name.
        bins
            The numbers of neighbouring ranges or of any categories, along with those of any
            special values. None stands for the missing rows.
        segment
            A key, or a tuple of keys, to edit one segment alone. By default, all.

        Returns
        -------
        Binner
            A new one.

        Examples
        --------
        >>> Binner.from_bounds({"age": [18, 65]}).with_merged("age", [1, 2, None])["age"].labels
        ['(-inf, 18]', '(18, inf] or missing']
        """
        return self._edited(column, segment, lambda model: edits.with_merged(model, bins))

    def with_labels(self, column: str, labels: Iterable[str], *, segment: Any = ...) -> Self:
        """Name a column's bins.

        Parameters
        ----------
        column
            Its name.
        labels
            A different text for each bin, from bin 0. The last bins, those of special values and
            missing rows, may be left out.
        segment
            A key, or a tuple of keys, to edit one segment alone. By default, all.

        Returns
        -------
        Binner
            A new one.

        Examples
        --------
        >>> binner = Binner.from_bounds({"age": [18]}).with_labels("age", ["child", "adult"])
        >>> binner.transform(pl.DataFrame({"age": [40]}), "label").item()
        'adult'
        """
        return self._edited(column, segment, lambda model: edits.with_labels(model, labels))

    def select(self, *columns: Columns) -> Self:
        """Keep only some columns.

        Parameters
        ----------
        *columns
            Names or selectors. Selectors see the types that were fitted.

        Returns
        -------
        Binner
            A new one, with the columns in the order given.

        Examples
        --------
        >>> Binner.from_bounds({"age": [18], "pay": [0]}).select("pay").columns
        ['pay']
        """
        schema = pl.Schema({name: model.dtype for name, model in self._model.columns.items()})
        names = [name for each in columns for name in expand(schema, each, "select", (), "Binner")]
        if not names:
            raise ValueError("`select` matches none of the Binner's columns")
        chosen = {name: self._model.columns[name] for name in names}
        return type(self)(replace(self._model, columns=chosen))

    def __or__(self, other: "Binner") -> Self:
        if not isinstance(other, Binner):
            return NotImplemented
        return type(self)(self._model.union(other._model))

    @property
    def columns(self) -> list[str]:
        """The names of the binned columns."""
        return list(self._model.columns)

    @property
    def by(self) -> list[str]:
        """The names of the segments' keys."""
        return self._model.by

    def __getitem__(self, column: str) -> Any:
        """A column's `NumberBins` or `CategoryBins`."""
        model = self._model.column(column)
        if self.by:
            raise ValueError(
                f"{describe(column)} has bins for each segment of {self.by};"
                " use `segment(key)[column]` for one, or `to_frame()` for all"
            )
        return NumberBins(model) if isinstance(model.matcher, Intervals) else CategoryBins(model)

    def __iter__(self) -> Iterator[str]:
        return iter(self._model.columns)

    def __len__(self) -> int:
        return len(self._model.columns)

    def segment(self, *key: Any) -> Self:
        """Take one segment's bins.

        Parameters
        ----------
        *key
            A value for each of `by`.

        Returns
        -------
        Binner
            One without segments.

        Examples
        --------
        >>> df = pl.DataFrame({"g": list("aabb"), "x": [1, 2, 8, 9]})
        >>> df.lgbin.fit(by="g", min_data_in_bin=1).segment("b")["x"].bounds
        [8.5, inf]
        """
        if self._model.segments is None:
            raise ValueError("the Binner has no segments; fit it with `by`")
        group = np.array([self._model.segments.group_of(key, or_overall=True)])
        columns = {name: model.take(group) for name, model in self._model.columns.items()}
        return type(self)(FrameModel(columns))

    def to_frame(self) -> pl.DataFrame:
        """List every segment's bounds and categories. `table` says which bin each is in.

        Returns
        -------
        DataFrame
            A row for each segment: its keys, and a list for each column.

        Examples
        --------
        >>> Binner.from_bounds({"age": [18]}).to_frame().rows()
        [([18.0, inf],)]
        """
        lists = [
            model.matcher.to_lists(model.layout).alias(name)
            for name, model in self._model.columns.items()
        ]
        if segments := self._model.segments:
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
        """Bin the fitted columns.

        Parameters
        ----------
        frame
            It must hold the fitted columns and keys.
        output
            `"index"`, `"label"`, `"interval"`, or `"one_hot"` for a UInt8 column for each bin.
        suffix
            Keep the columns, and add their bins under names with this suffix.
        dtype
            The integer type of the bins.

        Returns
        -------
        DataFrame or LazyFrame
            As `frame` is. A LazyFrame stays lazy and streams.

        Examples
        --------
        >>> binner = Binner.from_bounds({"age": [18, 65]})
        >>> binner.transform(pl.DataFrame({"age": [40, None]})).rows()
        [(1,), (None,)]
        """
        applier = self._applier(output, suffix, dtype)
        if isinstance(frame, pl.LazyFrame):
            return applier.lazily(frame)
        return applier.eagerly(check_frame(frame))

    def exprs(
        self,
        native: bool = False,
        *,
        output: FrameOutput = "index",
        suffix: str | None = None,
        dtype: IndexType = pl.UInt32,
    ) -> list[pl.Expr]:
        """Write the transform as expressions.

        Parameters
        ----------
        native
            Use only Polars' own functions. They are slower, but run without this package.
        output, suffix, dtype
            As in `transform`.

        Returns
        -------
        list of Expr
            One for each result column.

        Examples
        --------
        >>> pl.DataFrame({"age": [40]}).select(Binner.from_bounds({"age": [18]}).exprs()).item()
        1
        """
        from polars_lgbin.export.native import native_exprs

        applier = self._applier(output, suffix, dtype)
        return native_exprs(applier) if native else applier.exprs()

    def table(
        self, frame: pl.DataFrame | pl.LazyFrame, target: IntoColumn | None = None
    ) -> pl.DataFrame:
        """Count the rows of each bin, in one pass.

        Parameters
        ----------
        frame
            It must hold the fitted columns and keys.
        target
            Adds its `mean`, leaving out rows where it is null or NaN. A Boolean or 0/1 one also
            adds `events`, `non_events`, `woe` and `iv`, where
            `woe = ln(share of non-events / share of events)`. A bin with neither gets 0, and in a
            bin with only one kind the other counts as at most half a row.

        Returns
        -------
        DataFrame
            A row for each bin of each column and segment.

        Examples
        --------
        >>> table = Binner.from_bounds({"age": [18]}).table(pl.DataFrame({"age": [40, 50, None]}))
        >>> table.select("label", "count").rows()
        [('(-inf, 18]', 0), ('(18, inf]', 2), ('missing', 1)]
        """
        return bin_table(self._model, frame, target)

    def drift(
        self,
        reference: pl.DataFrame | pl.LazyFrame,
        current: pl.DataFrame | pl.LazyFrame,
        *,
        detail: bool = False,
    ) -> pl.DataFrame:
        """Measure how far rows have moved between bins.

        Parameters
        ----------
        reference, current
            The two frames. A bin that is empty in only one counts as at most half a row there.
        detail
            Give a row for each bin.

        Returns
        -------
        DataFrame
            The population stability index, `psi`, of each column and segment.

        Examples
        --------
        >>> df = pl.DataFrame({"age": [10, 40]})
        >>> Binner.from_bounds({"age": [18]}).drift(df, df).rows()
        [('age', 0.0)]
        """
        return drift_table(self._model, reference, current, detail)

    def plot(
        self,
        frame: pl.DataFrame | pl.LazyFrame,
        column: str,
        target: IntoColumn | None = None,
        *,
        compare: pl.DataFrame | pl.LazyFrame | None = None,
    ) -> "Chart":
        """Draw a column's bins. It needs the `plot` extra.

        Parameters
        ----------
        frame
            The rows to count.
        column
            Its name.
        target
            Adds its mean over the bars.
        compare
            A frame whose bars stand beside those of `frame`, as shares of each.

        Returns
        -------
        An Altair chart

        Examples
        --------
        >>> chart = Binner.from_bounds({"age": [18]}).plot(pl.DataFrame({"age": [10, 40]}), "age")
        """
        from polars_lgbin.reports.plot import bin_chart

        return bin_chart(self._model, frame, column, target, compare)

    def to_sql(
        self,
        table: str | Sequence[str],
        dialect: Literal["duckdb", "postgres", "postgresql", "sqlite"] = "duckdb",
        *,
        output: Literal["index", "label"] = "index",
        suffix: str | None = None,
        keep: Sequence[str] = (),
    ) -> str:
        """Write the transform as SQL. It needs the `sql` extra.

        Parameters
        ----------
        table
            A name, or the parts of one such as `("schema", "table")`.
        dialect
            The engine that will run it.
        output
            `"index"` or `"label"`.
        suffix
            Select all of the table's columns, and add the bins under names with this suffix.
        keep
            Without a suffix, other columns to select before the keys and the bins.

        Returns
        -------
        str
            One SELECT. It gives the bins of `transform` on the table as Polars reads it, or fails.

        Examples
        --------
        >>> query = Binner.from_bounds({"age": [18]}).to_sql("people", "sqlite", keep=["id"])
        """
        from polars_lgbin.export.sql import select_bins

        return select_bins(self._applier(output, suffix, pl.UInt32), table, dialect, keep)

    def save(self, path: str | Path) -> None:
        """Write JSON that every later release can load.

        Parameters
        ----------
        path
            The file. A failure leaves an old one whole.

        Examples
        --------
        >>> Binner.from_bounds({"age": [18]}).save("bins.json")
        """
        write_whole(path, self.to_json())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read what `save` wrote, in this release or any before it.

        Parameters
        ----------
        path
            The file.

        Returns
        -------
        Binner

        Examples
        --------
        >>> Binner.from_bounds({"age": [18]}).save("bins.json")
        >>> Binner.load("bins.json").columns
        ['age']
        """
        return cls(document.loads(Path(path).read_bytes(), str(path)))

    def to_json(self) -> str:
        """Write the Binner as text.

        Returns
        -------
        str
            What `save` writes.

        Examples
        --------
        >>> '"bounds": [[18.0, "inf"]]' in Binner.from_bounds({"age": [18]}).to_json()
        True
        """
        return document.dumps(self._model)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` wrote.

        Parameters
        ----------
        text
            The JSON.

        Returns
        -------
        Binner

        Examples
        --------
        >>> binner = Binner.from_bounds({"age": [18]})
        >>> Binner.from_json(binner.to_json()) == binner
        True
        """
        return cls(document.loads(text, "the text"))

    def write_forced_bins(self, path: str | Path, features: Sequence[str] | None = None) -> int:
        """Write the bounds for LightGBM's `forcedbins_filename`.

        Parameters
        ----------
        path
            The file.
        features
            The model's features, as the file names them by position. By default, `columns`.

        Returns
        -------
        int
            The `max_bin` with which LightGBM keeps every bound.

        Examples
        --------
        >>> Binner.from_bounds({"age": [18, 65]}).write_forced_bins("forced.json")
        6
        """
        return write_forced_bins(self._model, path, self.columns if features is None else features)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Binner) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_json, (self.to_json(),)

    def __repr__(self) -> str:
        return summarise(self._model)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def _applier(self, output: FrameOutput, suffix: str | None, dtype: IndexType) -> FrameApplier:
        key = repr(output), repr(suffix), repr(dtype)
        if key not in self._appliers:
            self._appliers[key] = FrameApplier(self._model, output, suffix, dtype)
        return self._appliers[key]

    def _edited(
        self, column: str, segment: Any, edit: Callable[[ColumnModel], ColumnModel]
    ) -> Self:
        model, segments = self._model.column(column), self._model.segments
        with errors_about(column):
            if segment is ...:
                model = edit(model)
            elif segments is None:
                raise ValueError("the Binner has no segments, so leave out `segment`")
            else:
                key = tuple(segment) if isinstance(segment, tuple | list) else (segment,)
                model = edits.in_one_group(model, segments.group_of(key, or_overall=False), edit)
        return type(self)(replace(self._model, columns=self._model.columns | {column: model}))
