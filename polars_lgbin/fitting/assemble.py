"""Put the results of a fit together, however they were reached."""

import warnings
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import Any, TypeAlias

from polars_lgbin.fitting.category_fit import Categories, Chosen
from polars_lgbin.fitting.plan import Plan
from polars_lgbin.frames.bins import CategoryBins, NumberBins
from polars_lgbin.frames.fitted import Fitted
from polars_lgbin.frames.segments import Segments
from polars_lgbin.options import CategoryRule
from polars_lgbin.rules.bounds import Bounds

Result: TypeAlias = Bounds | Chosen


def assemble(plan: Plan, segments: Segments | None, results: list[list[Any]]) -> Fitted:
    """Each column has a `Result` for its segments, or for all rows, or both in that order."""
    bins: dict[str, NumberBins | CategoryBins] = {}
    mostly_rare = []
    for column, parts in zip(plan.columns, results, strict=True):
        if isinstance(column.rule, CategoryRule):
            categories = Categories.concat([part.categories for part in parts])
            few = column.rule.max_cat_to_onehot
            bins[column.name] = CategoryBins(column.dtype, column.missing, categories, few)
            if parts[0].rare_share > 0.5 and not column.rule.lightgbm:
                mostly_rare.append(f"{column.name!r} ({parts[0].rare_share:.0%})")
        else:
            bounds, specials = Bounds.concat(parts), column.special_values
            bins[column.name] = NumberBins(column.dtype, column.missing, bounds, specials)
    if mostly_rare:
        _warn(
            f"most rows land in the rare bin, bin 0, in: {', '.join(mostly_rare)}."
            " To keep more categories, lower `min_frequency` or raise `max_bin`."
        )
    return Fitted(bins, segments)


def _warn(message: str) -> None:
    """Point at the user's line, however many of our frames lie between."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    ours = takewhile(lambda module: module.startswith("polars_lgbin."), modules)
    warnings.warn(message, UserWarning, stacklevel=len(list(ours)) + 1)
