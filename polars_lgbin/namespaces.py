"""The `.lgbin` namespaces. Each method is a function that takes its subject first."""

import re
from collections.abc import Callable
from functools import wraps
from inspect import signature, unwrap
from types import FunctionType
from typing import Any, Concatenate, ParamSpec, TypeVar

import polars as pl

from polars_lgbin import api, expressions, frames
from polars_lgbin._fit.in_queries import Binning
from polars_lgbin.binner import Binner
from polars_lgbin.options import TEXT_OUTPUTS, FrameOutput, IndexType

P = ParamSpec("P")
R = TypeVar("R")


class _Namespace:
    def __init__(self, subject: Any) -> None:
        self._subject = subject


def _documented(method: Any, function: Callable[..., Any], returns: str | None = None) -> None:
    """Let `help` show a method's own parameters, without the subject and their long types."""
    original = unwrap(function)
    code, subject = original.__code__, original.__code__.co_varnames[0]
    bare = FunctionType(code.replace(co_varnames=("self", *code.co_varnames[1:])), {})
    bare.__defaults__, bare.__kwdefaults__ = original.__defaults__, original.__kwdefaults__
    # The subject has an entry of its own, or leads a list of names.
    text = re.sub(rf"(?m)(?<=-{{10}}\n)( *){subject}(\n\1 .*\n *|, )", r"\1", method.__doc__ or "")
    if returns:
        text = re.sub(r"(?m)(?<=-{7}\n)( *)Expr$", rf"\1{returns}", text)
    method.__wrapped__, method.__doc__ = bare, text
    method.__name__ = original.__name__.removesuffix("_frame")


def _method(
    function: Callable[Concatenate[Any, P], R], convert: Callable[[Any], Any] = lambda same: same
) -> Callable[Concatenate[_Namespace, P], R]:
    @wraps(function)
    def method(self: _Namespace, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return function(convert(self._subject), *args, **kwargs)

    _documented(method, function)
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
    fit_bounds = _method(frames.fit_bounds)
    bucketize = _method(frames.bucketize)
    cat_bins = _method(frames.cat_bins)
    encode = _method(frames.encode)
    fit = _method(api.fit)
    transform = _method(api.transform)
    bin = _method(api.bin_frame)


def _eager(
    function: Callable[Concatenate[Any, P], pl.Expr],
) -> Callable[Concatenate[_Namespace, P], pl.Series]:
    @wraps(function)
    def method(self: _Namespace, /, *args: P.args, **kwargs: P.kwargs) -> pl.Series:
        frame = self._subject.to_frame()
        if function is expressions.bin and kwargs.get("output") in TEXT_OUTPUTS:
            return _bin_as_enum(frame, args, kwargs)
        return frame.select(function(pl.first(), *args, **kwargs)).to_series()

    _documented(method, function, "Series")
    return method


def _bin_as_enum(frame: pl.DataFrame, args: Any, kwargs: Any) -> pl.Series:
    """Outside a query, the type of the labels need not be known before the fit."""
    options = signature(expressions.bin).bind(pl.first(), *args, **kwargs)
    options.apply_defaults()
    column = options.arguments.pop("column")
    binning = Binning(**options.arguments)
    inputs = [each.implode() for each in binning.inputs(column) if each is not None]
    lists = binning(*(frame.select(each).to_series() for each in inputs), as_enum=True)
    return lists[0].alias(lists.name)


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

    _documented(transform, transform)
