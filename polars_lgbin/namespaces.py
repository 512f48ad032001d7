"""The `.lgbin` namespaces. Each method is the typed function of the same name."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import polars as pl

from polars_lgbin import api, expressions
from polars_lgbin.binner import Binner
from polars_lgbin.options import FrameOutput, IndexType

P = ParamSpec("P")
R = TypeVar("R")


class _Namespace:
    def __init__(self, subject: Any) -> None:
        self._subject = subject


def _method(
    function: Callable[Concatenate[Any, P], R], convert: Callable[[Any], Any] = lambda same: same
) -> Callable[Concatenate[_Namespace, P], R]:
    @wraps(function)
    def method(self: _Namespace, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return function(convert(self._subject), *args, **kwargs)

    return method


@pl.api.register_expr_namespace("lgbin")
class ExprNamespace(_Namespace):
    fit_bounds = _method(expressions.fit_bounds)
    bucketize = _method(expressions.bucketize)
    bin = _method(expressions.bin)
    cat_bins = _method(expressions.cat_bins)
    encode = _method(expressions.encode)
    cat_splits = _method(expressions.cat_splits)


@pl.api.register_dataframe_namespace("lgbin")
@pl.api.register_lazyframe_namespace("lgbin")
class FrameNamespace(_Namespace):
    fit = _method(api.fit)
    transform = _method(api.transform)
    bin = _method(api.bin_frame)


def _eager(
    function: Callable[Concatenate[Any, P], pl.Expr],
) -> Callable[Concatenate[_Namespace, P], pl.Series]:
    @wraps(function)
    def method(self: _Namespace, /, *args: P.args, **kwargs: P.kwargs) -> pl.Series:
        return self._subject.to_frame().select(function(pl.first(), *args, **kwargs)).to_series()

    return method


@pl.api.register_series_namespace("lgbin")
class SeriesNamespace(_Namespace):
    """The expressions, run at once. `weights` and `target` may be Series."""

    fit_bounds = _eager(expressions.fit_bounds)
    bucketize = _eager(expressions.bucketize)
    bin = _eager(expressions.bin)
    cat_bins = _eager(expressions.cat_bins)
    encode = _eager(expressions.encode)
    cat_splits = _eager(expressions.cat_splits)

    fit = _method(api.fit, pl.Series.to_frame)

    def transform(
        self, binner: Binner, output: FrameOutput = "index", *, dtype: IndexType = pl.UInt32
    ) -> pl.Series:
        """Apply a Binner of this one column.

        Parameters
        ----------
        binner
            The bins, under the name of this Series.
        output, dtype
            As in `Binner.transform`.

        Returns
        -------
        Series

        Examples
        --------
        >>> pl.Series("age", [40]).lgbin.transform(Binner.from_bounds({"age": [18]})).item()
        1
        """
        return api.transform(self._subject.to_frame(), binner, output, dtype=dtype).to_series()
