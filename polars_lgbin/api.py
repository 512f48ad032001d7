"""The typed functions behind `DataFrame.lgbin` and `LazyFrame.lgbin`."""

from collections.abc import Iterable, Mapping
from typing import Any, overload

import polars as pl

from polars_lgbin.binner import Binner
from polars_lgbin.columns.inputs import read_typed
from polars_lgbin.expressions import number_exprs
from polars_lgbin.expressions.callbacks import IntoColumn
from polars_lgbin.fitting.in_memory import fit_in_memory
from polars_lgbin.fitting.plan import Columns, Unseen, make_plan
from polars_lgbin.frames.fitted import Frame, check_frame
from polars_lgbin.frames.transform import FrameOutput
from polars_lgbin.options import Counting, IndexType, Method, Missing, Output
from polars_lgbin.streaming.passes import fit_streamed
from polars_lgbin.streaming.sources import LazySource, Source


def fit(
    frame: pl.DataFrame | pl.LazyFrame | Source,
    columns: Columns | None = None,
    by: Columns | None = None,
    max_bin: int = 255,
    min_data_in_bin: int = 3,
    method: Method = "greedy",
    categorical: Columns | None = None,
    weights: str | None = None,
    missing: Missing = "auto",
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    *,
    min_frequency: float = 0.01,
    max_cat_to_onehot: int = 4,
    forced_bounds: Iterable[Any] = (),
    special_values: Iterable[Any] = (),
    unseen: Unseen = "error",
    progress: bool | None = None,
) -> Binner:
    """Fit bins for a frame's columns. A LazyFrame is streamed, and gives the same bins.

    `fit_bounds` and `cat_bins` explain the options that are not listed here.

    Parameters
    ----------
    columns
        Names or selectors. By default, every column that can be binned except `by` and `weights`.
    by
        Keys. Each of up to 1,000,000 segments gets bins of its own.
    categorical
        Columns to treat as categories, besides text.
    weights
        The name of a column of weights.
    missing
        Where null and NaN go; see `bucketize`.
    settings
        Options for single columns, as `{"age": {"max_bin": 8}}`.
    special_values
        Values such as -999, which stay out of the fit and get a bin each after the others.
    unseen
        What `transform` gives for a new segment: an `"error"`, `"null"`, or the `"overall"` bins.
    progress
        Whether a streamed fit shows a bar. By default, a slow one does on a terminal or in a
        notebook, if tqdm is installed.

    Examples
    --------
    >>> df = pl.DataFrame({"x": [1, 2, 8, 9, None], "city": ["b", "a", "b", None, "b"]})
    >>> binner = df.lgbin.fit(max_bin=3, min_data_in_bin=2)
    >>> binner["x"].bounds, binner["city"].category_to_bin
    ([5.0, inf], {'b': 1, 'a': 2})
    """
    defaults = {
        "max_bin": max_bin,
        "min_data_in_bin": min_data_in_bin,
        "method": method,
        "weights": weights,
        "missing": missing,
        "min_frequency": min_frequency,
        "max_cat_to_onehot": max_cat_to_onehot,
        "forced_bounds": read_typed(forced_bounds, "forced_bounds"),
        "special_values": read_typed(special_values, "special_values"),
    }
    if isinstance(frame, pl.LazyFrame):
        frame = LazySource(frame, progress)
    elif isinstance(frame, pl.DataFrame) or not isinstance(frame, Source):
        check_frame(frame)
    plan = make_plan(frame.schema, columns, by, categorical, unseen, settings or {}, defaults)
    if isinstance(frame, pl.DataFrame):
        return Binner(fit_in_memory(frame, plan))
    return Binner(fit_streamed(frame, plan))


def transform(
    frame: Frame,
    binner: Binner,
    output: FrameOutput = "index",
    suffix: str | None = None,
    *,
    dtype: IndexType = pl.UInt32,
) -> Frame:
    """The same as `binner.transform(frame)`."""
    if not isinstance(binner, Binner):
        raise TypeError(f"`binner` must be a Binner, not {type(binner).__name__}")
    return binner.transform(frame, output, suffix, dtype=dtype)


def bin_frame(
    frame: Frame,
    /,
    *args: Any,
    output: FrameOutput = "index",
    suffix: str | None = None,
    dtype: IndexType = pl.UInt32,
    **options: Any,
) -> Frame:
    """`fit` and then `transform`, with the options of both. A LazyFrame is fitted at once."""
    return fit(frame, *args, **options).transform(frame, output, suffix, dtype=dtype)


@overload
def bin(
    data: IntoColumn,
    /,
    max_bin: int = ...,
    min_data_in_bin: int = ...,
    *,
    method: Method = ...,
    weights: IntoColumn | None = ...,
    forced_bounds: Iterable[Any] = ...,
    counting: Counting = ...,
    missing: Missing = ...,
    output: Output = ...,
    dtype: IndexType = ...,
) -> pl.Expr: ...
@overload
def bin(data: Frame, /, *args: Any, **options: Any) -> Frame: ...
def bin(data: Any, /, *args: Any, **options: Any) -> Any:
    """Fit and apply in one step.

    For a column name or an expression, it takes the options of `fit_bounds` and `bucketize`; for a
    frame, those of `fit` and `transform`.
    """
    is_frame = isinstance(data, pl.DataFrame | pl.LazyFrame)
    return (
        bin_frame(data, *args, **options) if is_frame else number_exprs.bin(data, *args, **options)
    )
