"""Put the results of a frame's fit together, however they were reached."""

import warnings
from dataclasses import replace
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import Any, TypeAlias

from polars_lgbin.fitting.plan import ColumnPlan, Plan
from polars_lgbin.fitting.recipes import Chosen
from polars_lgbin.model.frame_model import FrameModel
from polars_lgbin.model.segments import Segments
from polars_lgbin.rules.cuts import Cuts

Result: TypeAlias = Cuts | Chosen


def assemble(plan: Plan, segments: Segments | None, results: list[list[Any]]) -> FrameModel:
    """Each column has a `Result` for its segments, or for all rows, or both in that order."""
    pairs = list(zip(plan.columns, results, strict=True))
    warn_if_mostly_rare(
        [(column, parts[0]) for column, parts in pairs if isinstance(parts[0], Chosen)]
    )
    columns = {}
    for (name, dtype, recipe, weights), parts in pairs:
        model = recipe.model(dtype, parts)
        columns[name] = model if weights is None else replace(model, weights=weights)
    return FrameModel(columns, segments)


def warn_if_mostly_rare(fits: list[tuple[ColumnPlan, Chosen]]) -> None:
    mostly_rare = [
        (column.name, chosen)
        for column, chosen in fits
        if chosen.rare_share > 0.5 and not column.recipe.rule.lightgbm
    ]
    if mostly_rare:
        _warn(_advice(mostly_rare))


def _advice(mostly_rare: list[tuple[str, Chosen]]) -> str:
    listed = ", ".join(f"{name!r} ({chosen.rare_share:.0%})" for name, chosen in mostly_rare)
    numeric = [repr(name) for name, chosen in mostly_rare if chosen.reads_as_numbers]
    message = f"most rows land in the rare bin, bin 0, in: {listed}."
    if numeric:
        message += (
            f" The text in {', '.join(numeric)} is mostly numbers; to bin it as numbers, cast it"
            " with `.str.strip_chars().cast(pl.Float64, strict=False)`."
        )
    if len(numeric) < len(mostly_rare):
        message += " To keep more categories, lower `min_frequency` or raise `max_bin`."
    return message


def _warn(message: str) -> None:
    """Point at the user's line, however many of our frames lie between."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    ours = takewhile(lambda module: module.startswith("polars_lgbin."), modules)
    warnings.warn(message, UserWarning, stacklevel=len(list(ours)) + 1)
