"""The `.lgbin` namespaces. Each method is the typed function of the same name."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import polars as pl

from polars_lgbin.expressions import categories, numbers

P = ParamSpec("P")
R = TypeVar("R")


class _Namespace:
    def __init__(self, subject: Any) -> None:
        self._subject = subject


def _method(function: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[_Namespace, P], R]:
    @wraps(function)
    def method(self: _Namespace, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return function(self._subject, *args, **kwargs)

    return method


@pl.api.register_expr_namespace("lgbin")
class ExprNamespace(_Namespace):
    fit_bounds = _method(numbers.fit_bounds)
    bucketize = _method(numbers.bucketize)
    bin = _method(numbers.bin)
    cat_bins = _method(categories.cat_bins)
    encode = _method(categories.encode)
    cat_splits = _method(categories.cat_splits)
