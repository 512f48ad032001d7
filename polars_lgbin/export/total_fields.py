"""A column's totals and named values as fields of a saved Binner, and back."""

from dataclasses import replace
from typing import Any

import numpy as np

from polars_lgbin.columns.names import check_name
from polars_lgbin.export.types import (
    check_fields,
    dump_floats,
    dump_type,
    dump_values,
    flatten_lists,
    load_floats,
    load_type,
    load_values,
    nest_lists,
)
from polars_lgbin.model.category_input import read_bins
from polars_lgbin.model.layout import Layout
from polars_lgbin.model.rare import RareCategories
from polars_lgbin.model.totals import TargetKind, Totals, Wholes
from polars_lgbin.options import check_choice, check_flag, check_values_name
from polars_lgbin.runtime.arrays import Floats, Ints

_SUMS = ("count", "known", "sum")


def dump_totals(totals: Totals, layout: Layout) -> dict[str, Any]:
    fields: dict[str, Any] = {"target": totals.target, "weighted": totals.weighted}
    for name, sums in zip(_sums_for(totals.target), totals.sums[:, 0], strict=False):
        is_whole = np.array_equal(sums, sums.clip(-(2**53), 2**53).round())
        listed = (sums.astype(np.int64) if is_whole else sums).tolist()
        fields[name] = nest_lists(listed, layout.cell_offsets)
    for name, figures in zip(Wholes._fields, totals.wholes[:, 0], strict=True):
        if not np.isnan(figures).all():
            fields[name] = dump_floats(figures)
    if totals.weights is not None:
        fields["weights"] = totals.weights
    if rare := totals.rare:
        fields["rare"] = {"ceilings": rare.ceilings.tolist()}
        if len(rare.values):
            fields["rare"] |= {
                "dtype": dump_type(rare.values.dtype),
                "values": nest_lists(dump_values(rare.values), rare.offsets),
                "shares": nest_lists(rare.shares.tolist(), rare.offsets),
            }
    return fields


def load_totals(data: dict[str, Any], layout: Layout, has_rare_bin: bool) -> Totals:
    check_choice("target", data["target"], TargetKind)
    names = _sums_for(data["target"])
    needed = "target", "weighted", "row_weight", "effective_rows", *names
    check_fields(data, *needed, *["rare"] * has_rare_bin, optional=(*Wholes._fields, "weights"))
    sums = [_load_lists(data, name, layout.cell_offsets, "cell") for name in names]
    if len(sums) == 1:
        sums += [sums[0], np.zeros(len(sums[0]))]
    if not np.isfinite(sums).all() or (sums[1] < 0).any() or (sums[1] > sums[0]).any():
        raise ValueError("`totals` must be finite, and `known` must lie from 0 to `count`")
    wholes = [load_floats(data.get(name, ["nan"] * layout.groups)) for name in Wholes._fields]
    if {len(figures) for figures in wholes} != {layout.groups}:
        raise ValueError(f"the figures in `totals` must hold {layout.groups} number(s) each")
    if "weights" in data:
        check_name(data["weights"])
    return Totals(
        np.array(sums)[:, None],
        np.array(wholes)[:, None],
        data["target"],
        check_flag("weighted", data["weighted"]),
        data.get("weights"),
        _load_rare(data["rare"], layout.groups) if has_rare_bin else None,
    )


def _load_rare(data: dict[str, Any], groups: int) -> RareCategories:
    check_fields(data, "ceilings", optional=("dtype", "values", "shares"))
    rare = replace(RareCategories.none(groups), ceilings=load_floats(data["ceilings"]))
    if len(rare.ceilings) != groups:
        raise ValueError(f"`ceilings` must hold {groups} number(s), one for each segment")
    if "values" not in data:
        return rare
    listed, offsets = flatten_lists(data, "values", groups)
    values = load_values(listed, load_type(data["dtype"]))
    read_bins(values, offsets, "the `rare` values", "auto")
    return RareCategories(
        values, _load_lists(data, "shares", offsets, "value"), offsets, rare.ceilings
    )


def dump_named_values(values: dict[str, Floats], layout: Layout) -> dict[str, Any]:
    return {
        name: nest_lists(dump_floats(values[name]), layout.row_offsets) for name in sorted(values)
    }


def load_named_values(data: dict[str, Any], layout: Layout) -> dict[str, Floats]:
    if not isinstance(data, dict):
        raise TypeError("`values` must map names to lists")
    return {
        check_values_name(name): _load_lists(data, name, layout.row_offsets, "bin") for name in data
    }


def _sums_for(target: TargetKind) -> tuple[str, ...]:
    return _SUMS[:1] if target == "none" else _SUMS


def _load_lists(data: dict[str, Any], field: str, offsets: Ints, each: str) -> Floats:
    listed, found = flatten_lists(data, field, len(offsets) - 1)
    if not np.array_equal(found, offsets):
        raise ValueError(f"`{field}` must have a number for each {each}")
    return load_floats(listed)
