"""Bring a saved Binner of an earlier format version up to today's."""

from typing import Any

import numpy as np
import polars as pl

from polars_lgbin._bins.totals import CategoryWeights, digests_of
from polars_lgbin._core.arrays import (
    Flags,
    Floats,
    Ints,
    group_ids_of,
    offsets_after,
    one_group,
    ranks_of,
    reduce_groups,
    sizes_of,
)
from polars_lgbin._core.floats import round_parts
from polars_lgbin._saving.columns import dump_categories
from polars_lgbin._saving.values import (
    check_fields,
    flatten_lists,
    load_floats,
    load_type,
    load_values,
    nest_lists,
)

VERSION = 4


def migrate(column: dict[str, Any], version: int) -> None:
    """Bring one column's fields from `version` up to today's, in place.

    Nothing else has ever changed.
    """
    for step in _STEPS[version - 1 :]:
        step(column)


def _from_version_1(column: dict[str, Any]) -> None:
    """Version 1 compared every row as Float64, and its `leeway` only shortened labels."""
    if "bounds" in column:
        del column["leeway"]
        column["bounds_as_float64"] = [True] * len(column["bounds"])
        column["special_values_as_float64"] = len(column["special_values"]) > 0


def _from_version_2(column: dict[str, Any]) -> None:
    """Version 2 had one weight of a row for events and non-events, and its WoE depends on that.

    It also spelled out the rare categories that held 1% of the rows.
    """
    totals = column.get("totals", {})
    if "known_row_weight" in totals:
        weights = totals.pop("known_row_weight")
        if totals["target"] == "binary":
            totals |= {"event_weight": weights, "non_event_weight": weights}
    if "rare" in totals and (categories := _all_categories(column, totals.pop("rare"))):
        totals["categories"] = dump_categories(categories)


def _all_categories(column: dict[str, Any], rare: dict[str, Any]) -> CategoryWeights | None:
    """Digest all categories of version 2.

    Return None if it left some unnamed, as its `ceilings` show.
    """
    counts, groups = column["totals"]["count"], len(column["categories"])
    check_fields(rare, "ceilings", optional=("dtype", "values", "shares"))
    ceilings = load_floats(rare["ceilings"])
    if len(ceilings) != groups or not ((ceilings >= 0) & (ceilings <= 1)).all():
        raise ValueError(f"`ceilings` must hold {groups} share(s), one for each segment")
    if ceilings.any():
        return None
    dtype = load_type(column["dtype"])
    kept, offsets = flatten_lists(column, "categories", groups)
    owners, digests = [group_ids_of(offsets)], [digests_of(load_values(kept, dtype), dtype)]
    weights = [load_floats([each for own in counts for each in own[:-2]])]
    if "values" in rare:
        named, offsets = flatten_lists(rare, "values", groups)
        owners.append(group_ids_of(offsets))
        digests.append(digests_of(load_values(named, load_type(rare["dtype"])), dtype))
        wholes = np.array([load_floats(own).sum() for own in counts])
        weights.append(load_floats(flatten_lists(rare, "shares", groups)[0]) * wholes[owners[-1]])
    if list(map(len, weights)) != list(map(len, digests)):
        raise ValueError("`totals` must have a number for each category")
    return CategoryWeights.of(
        np.concatenate(owners).astype(np.int64),
        np.concatenate(digests),
        np.concatenate(weights),
        groups,
    )


def _from_version_3(column: dict[str, Any]) -> None:
    """Up to version 3, a round float was exact only if most others of its segment were round too.

    Those that were not exact are now marked, so that every row keeps its bin.
    """
    if "bounds" not in column:
        return
    dtype = load_type(column["dtype"])
    # Bounds that were never fitted may meet Decimals or times, which differ in what is round.
    types = [dtype]
    if dtype == pl.Null or not column.get("fitted", True):
        types.append(pl.Datetime())
    if not dtype.is_temporal():
        types[0] = pl.Decimal(38, 0)
    listed, offsets = flatten_lists(column, "bounds", len(column["bounds"]))
    float_only = _were_not_exact(load_floats(listed), offsets, types)
    if "bounds_as_float64" in column and len(column["bounds_as_float64"]) == len(offsets) - 1:
        float_only &= ~np.array(column["bounds_as_float64"], np.bool_).repeat(sizes_of(offsets))
    if float_only.any():
        places = ranks_of(offsets)[float_only].tolist()
        column["plain"] = nest_lists(places, offsets_after(float_only, offsets))
    specials = load_floats(column.get("special_values", []))
    if _were_not_exact(specials, one_group(len(specials)), types).any():
        column["special_values_as_float64"] = True
    if "monitor" in column:
        _from_version_3(column["monitor"])


def _were_not_exact(values: Floats, offsets: Ints, types: list[pl.DataType]) -> Flags:
    """The values that are round for one of these types, but were in a minority for all of them."""
    is_round, was_exact = np.zeros((2, len(values)), np.bool_)
    for dtype in types:
        own = round_parts(values, dtype)[0]
        lead = reduce_groups(np.add, np.where(own, 1, -1) * np.isfinite(values), offsets)
        is_round |= own
        was_exact |= own & (lead > 0).repeat(sizes_of(offsets))
    return is_round & ~was_exact


_STEPS = [_from_version_1, _from_version_2, _from_version_3]
