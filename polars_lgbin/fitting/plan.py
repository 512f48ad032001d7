"""Work out, from a schema and the user's options, how each column is to be fitted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from polars_lgbin.columns.floats import as_stored
from polars_lgbin.columns.inputs import read_typed
from polars_lgbin.columns.kinds import (
    check_number_column,
    check_typed,
    describe,
    is_number,
    is_text,
    kind_of,
)
from polars_lgbin.fitting.category_fit import check_category_column
from polars_lgbin.options import CategoryRule, Missing, NumberRule, check_choice, missing_after

Columns: TypeAlias = str | pl.Expr | Iterable[str | pl.Expr]
Unseen: TypeAlias = Literal["error", "null", "overall"]

MAX_SEGMENTS = 1_000_000

_SHARED = ("max_bin", "min_data_in_bin", "method", "weights", "missing", "categorical")
_FOR_NUMBERS = (*_SHARED, "forced_bounds", "special_values")
_FOR_CATEGORIES = (*_SHARED, "min_frequency", "max_cat_to_onehot")


@dataclass(frozen=True)
class ColumnPlan:
    name: str
    dtype: pl.DataType
    rule: NumberRule | CategoryRule
    weights: str | None
    missing: Missing
    special_values: tuple[float, ...] = ()

    @property
    def left_out(self) -> tuple[float, ...]:
        return as_stored(self.special_values, self.dtype)


@dataclass(frozen=True)
class Plan:
    columns: list[ColumnPlan]
    by: list[str]
    unseen: Unseen


def make_plan(
    schema: pl.Schema,
    columns: Columns | None,
    by: Columns | None,
    categorical: Columns | None,
    unseen: Unseen,
    settings: Mapping[str, Mapping[str, Any]],
    defaults: dict[str, Any],
) -> Plan:
    check_choice("unseen", unseen, Unseen)
    if not isinstance(settings, Mapping) or not all(
        isinstance(own, Mapping) for own in settings.values()
    ):
        raise TypeError("`settings` must map column names to dicts of options")
    keys = expand(schema, by, "by")
    for key in keys:
        check_category_column(key, schema[key])
    weights = [own.get("weights") for own in (defaults, *settings.values())]
    for name in weights:
        if name is not None and not isinstance(name, str):
            raise TypeError(
                "`weights` must be a column name; add an expression with `with_columns`"
            )
    taken = {*keys, *expand(schema, [name for name in weights if name is not None], "weights")}

    if columns is None:
        names = [name for name, dtype in schema.items() if is_number(dtype) or is_text(dtype)]
        names = [name for name in names if name not in taken]
    else:
        names = expand(schema, columns, "columns", passed_over=taken)
    if not names:
        raise ValueError("there is no column to bin")
    for key in set(keys) & set(names):
        raise ValueError(f"{describe(key)} is in `by`, so it cannot be binned too")

    for name in (*names, *taken):
        check_name(name)

    fitted = set(names)
    as_categories = expand(schema, categorical, "categorical", passed_over=set(schema) - fitted)
    for argument, named in (("settings", settings), ("categorical", as_categories)):
        for name in named:
            if name not in fitted:
                raise ValueError(
                    f"`{argument}` names {name!r}, which is not being binned{hint(name, names)}"
                )

    plans = []
    for name in names:
        own = {
            "categorical": name in as_categories or is_text(schema[name]),
            **settings.get(name, {}),
        }
        try:
            plans.append(_plan_column(name, schema[name], defaults, own))
        except (TypeError, ValueError) as error:
            if describe(name) in str(error):
                raise
            raise type(error)(f"{describe(name)}: {error}") from None
    kinds = {kind_of(plan.dtype) for plan in plans if isinstance(plan.rule, NumberRule)}
    for option in ("forced_bounds", "special_values"):
        values, dtype = defaults[option]
        if len(values) and kind_of(dtype) not in kinds:
            raise ValueError(
                f"`{option}` are for {kind_of(dtype)}, but no column is binned as such"
            )
    return Plan(plans, keys, unseen)


def expand(
    schema: pl.Schema, columns: Columns | None, argument: str, passed_over: Iterable[str] = ()
) -> list[str]:
    """The names that `columns` stands for. Selectors skip those in `passed_over`."""
    if columns is None:
        return []
    names: list[str] = []
    skipped = set(passed_over)
    single = isinstance(columns, str | pl.Expr) or not isinstance(columns, Iterable)
    for column in [columns] if single else columns:  # type: ignore[union-attr]
        if isinstance(column, pl.Expr) and column.meta.is_column():
            column = column.meta.output_name()
        if isinstance(column, str):
            if column not in schema:
                raise pl.exceptions.ColumnNotFoundError(
                    f"`{argument}` names {column!r}, which the frame lacks{hint(column, schema)}"
                )
            names.append(column)
        elif isinstance(column, pl.Expr) and column.meta.is_column_selection():
            matched = pl.selectors.expand_selector(schema, column, strict=False)
            names += [name for name in matched if name not in skipped]
        else:
            raise TypeError(f"`{argument}` takes column names and selectors, not {column!r}")
    return list(dict.fromkeys(names))


def check_name(name: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f"a column's name must be a string, not {name!r}")
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        raise ValueError(f"{describe(name)} has a name that Polars reads as a pattern; rename it")


def hint(name: Any, known: Iterable[str]) -> str:
    close = get_close_matches(str(name), list(known), 1)
    return f"; did you mean {close[0]!r}?" if close else ""


def _plan_column(
    name: str, dtype: pl.DataType, defaults: dict[str, Any], own: dict[str, Any]
) -> ColumnPlan:
    if not isinstance(own["categorical"], bool):
        raise TypeError(f"`categorical` must be True or False, not {own['categorical']!r}")
    allowed = _FOR_CATEGORIES if own["categorical"] else _FOR_NUMBERS
    for option in own:
        if option not in allowed:
            kind = "categories" if own["categorical"] else "numbers"
            raise ValueError(
                f"{option!r} is not an option for {kind}"
                + (hint(option, allowed) or f"; those are {', '.join(allowed)}")
            )
    options = defaults | own
    check_choice("missing", options["missing"], Missing)
    sizes = {option: options[option] for option in ("max_bin", "min_data_in_bin", "method")}
    rule: NumberRule | CategoryRule
    specials: list[float] = []
    if own["categorical"]:
        check_category_column(name, dtype)
        rule = CategoryRule.parse(
            options["min_frequency"], max_cat_to_onehot=options["max_cat_to_onehot"], **sizes
        )
    else:
        check_number_column(name, dtype)
        forced, specials = (
            _read_values(name, dtype, options[option], option, option in own)
            for option in ("forced_bounds", "special_values")
        )
        if specials and np.isnan(specials).any():
            raise ValueError("`special_values` must not hold NaN; see `missing`")
        rule = NumberRule.parse(forced=forced, **sizes)
    missing = missing_after(options["missing"], rule.lightgbm)
    return ColumnPlan(
        name, dtype, rule, options["weights"], missing, tuple(dict.fromkeys(specials))
    )


def _read_values(name: str, dtype: pl.DataType, values: Any, option: str, own: bool) -> list[float]:
    """Values given for the whole frame go to the columns of their kind."""
    typed = read_typed(values, option) if own else values
    if not len(typed.values):
        return []
    if not own and kind_of(typed.dtype) != kind_of(dtype):
        return []
    check_typed(name, dtype, typed.dtype, f"`{option}`")
    return typed.values.tolist()
