"""Work out which features were pandas `category` columns. A model lists only their categories."""

from typing import Any

import polars as pl

from polars_lgbin.boosters.model_text import Booster, Feature
from polars_lgbin.columns.kinds import errors_about
from polars_lgbin.columns.names import Columns, expand
from polars_lgbin.columns.typed import typed_series


def categories_of(booster: Booster, named: Columns | None) -> dict[str, pl.Series]:
    """The categories that each such feature's codes stand for."""
    names, lists = [feature.name for feature in booster.features], booster.category_lists
    if named is None:
        owners = [names[at] for at in _likeliest_owners(booster)]
    else:
        chosen = expand(dict.fromkeys(names, pl.Null()), named, "categorical", holder="model")
        owners = [name for name in names if name in chosen]
        if len(owners) != len(lists):
            raise ValueError(
                f"`categorical` must name the {len(lists)} pandas `category` column(s) that the"
                f" model was trained on, not {len(owners)}"
            )
    found = {}
    for name, categories in zip(owners, lists, strict=True):
        with errors_about(name):
            found[name] = typed_series(categories, "its categories")
    return found


def _likeliest_owners(booster: Booster) -> tuple[int, ...]:
    """The lists are in the features' order. Of the ways to match them, one must fit best."""
    # For each number of lists: the best score so far, and up to two matches that reach it.
    best: list[tuple[int, list[tuple[int, ...]]]] = [(0, [()])]
    best += [(-1, []) for _ in booster.category_lists]
    for at, feature in enumerate(booster.features):
        for count, categories in reversed(list(enumerate(booster.category_lists))):
            (score, matches), fit = best[count], _fit(feature, categories)
            if fit is not None and matches and score + fit >= best[count + 1][0]:
                rivals = best[count + 1][1] if score + fit == best[count + 1][0] else []
                best[count + 1] = score + fit, [*rivals, *((*match, at) for match in matches)][:2]
    if len(best[-1][1]) != 1:
        raise ValueError(
            "the model does not say which of its features were pandas `category` columns;"
            " name them all in `categorical`"
        )
    return best[-1][1][0]


def _fit(feature: Feature, categories: list[Any]) -> int | None:
    """How well a feature's values suit a list's codes, or None if they cannot be those.

    Reaching the last code is only a hint. It counts for text, as a column of numbers that is taken
    for text is refused when it comes.
    """
    score, is_text = 2 * feature.is_categorical, all(isinstance(each, str) for each in categories)
    if feature.info == "none":
        return score + (is_text and len(categories) <= 1)
    seen = list(map(float, feature.info.strip("[]").split(":")))
    are_codes = all(
        code % 1 == 0 and -feature.is_categorical <= code < len(categories) for code in seen
    )
    return score + (is_text and max(seen) == len(categories) - 1) if are_codes else None
