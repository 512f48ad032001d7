"""Work out, from a schema and the user's options, how each column is to be fitted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import polars as pl

from polars_lgbin.columns.kinds import (
    check_category_column,
    describe,
    errors_about,
    is_number,
    is_text,
    kind_of,
)
from polars_lgbin.columns.names import Columns, check_name, check_options, expand, hint
from polars_lgbin.columns.typed import by_kind
from polars_lgbin.fitting.recipes import CategoryRecipe, NumberRecipe
from polars_lgbin.options import CategoryRule, Unseen, check_choice, check_flag, check_settings

_SIZES = ("max_bin", "min_data_in_bin", "method")
_SHARED = (*_SIZES, "weights", "missing", "categorical", "special_values")
_FOR_NUMBERS = (*_SHARED, "forced_bounds", "round_bounds")
_FOR_CATEGORIES = (*_SHARED, "min_frequency", "max_cat_to_onehot")
_GIVEN_BY_KIND = ("forced_bounds", "special_values")


class ColumnPlan(NamedTuple):
    name: str
    dtype: pl.DataType
    recipe: NumberRecipe | CategoryRecipe
    weights: str | None


@dataclass(frozen=True)
class Plan:
    columns: list[ColumnPlan]
    by: list[str]
    unseen: Unseen

    @property
    def needed(self) -> list[str]:
        """The columns that the fit reads."""
        named = (name for column in self.columns for name in (column.name, column.weights))
        return [name for name in dict.fromkeys([*named, *self.by]) if name is not None]


def make_plan(
    schema: Mapping[str, pl.DataType],
    columns: Columns | None,
    by: Columns | None,
    categorical: Columns | None,
    unseen: Unseen,
    settings: Mapping[str, Mapping[str, Any]] | None,
    **defaults: Any,
) -> Plan:
    """`defaults` are the options that `settings` may override."""
    check_choice("unseen", unseen, Unseen)
    settings = check_settings(settings)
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

    # An option that no column reads must be valid all the same.
    CategoryRule.parse(defaults["min_frequency"], None, defaults["max_cat_to_onehot"], 1, "greedy")
    check_flag("round_bounds", defaults["round_bounds"])
    defaults = defaults | {option: by_kind(defaults[option], option) for option in _GIVEN_BY_KIND}
    is_plain = not any(defaults[option] for option in _GIVEN_BY_KIND)
    plans = []
    shared: dict[Any, NumberRecipe | CategoryRecipe] = {}
    for name in names:
        dtype, own = schema[name], settings.get(name)
        is_categorical = name in as_categories or is_text(dtype)
        # With nothing typed, one recipe suits all the columns of a sort that can be binned.
        sort = is_categorical, is_text(dtype) or is_number(dtype), None if is_plain else dtype
        if own or sort not in shared:
            with errors_about(name):
                recipe = _recipe(
                    name, dtype, defaults, {"categorical": is_categorical, **(own or {})}
                )
            if not own:
                shared[sort] = recipe
        else:
            recipe = shared[sort]
        plans.append(
            ColumnPlan(name, dtype, recipe, (own or {}).get("weights", defaults["weights"]))
        )
    for option in _GIVEN_BY_KIND:
        for kind in defaults[option]:
            takers = (plan for plan in plans if kind_of(plan.dtype) == kind)
            if not any(
                option == "special_values" or isinstance(plan.recipe, NumberRecipe)
                for plan in takers
            ):
                raise ValueError(f"`{option}` are for {kind}, but no column is binned as such")
    return Plan(plans, keys, unseen)


def _recipe(
    name: str, dtype: pl.DataType, defaults: dict[str, Any], own: dict[str, Any]
) -> NumberRecipe | CategoryRecipe:
    is_categorical = check_flag("categorical", own["categorical"])
    allowed = _FOR_CATEGORIES if is_categorical else _FOR_NUMBERS
    check_options(own, allowed, "for categories" if is_categorical else "for numbers")
    of_its_kind = {option: defaults[option].get(kind_of(dtype), ()) for option in _GIVEN_BY_KIND}
    options = defaults | of_its_kind | own

    def picked(*names: str) -> dict[str, Any]:
        return {option: options[option] for option in names}

    if not is_categorical:
        numbers = NumberRecipe.parse(**picked(*_SIZES, *_GIVEN_BY_KIND, "round_bounds", "missing"))
        return numbers.for_column(name, dtype)
    rule = CategoryRule.parse(**picked(*_SIZES, "min_frequency", "max_cat_to_onehot"))
    categories = CategoryRecipe.parse(rule, **picked("special_values", "missing"))
    return categories.for_column(name, dtype, strict="special_values" in own)
