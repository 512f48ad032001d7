"""List columns as flat columns with offsets, and back."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from polars_lgbin.columns.kinds import describe
from polars_lgbin.runtime.arrays import Indices, Ints, group_ids_of, offsets_of, one_group, sizes_of

_LIST_OF_BINS = pl.List(pl.UInt32())


def flatten(lists: pl.Series) -> tuple[pl.Series, Ints]:
    """All items, under the lists' name, and the offsets. A null list counts as empty."""
    if len(lists) == 1 and not lists.has_nulls():
        items = lists[0].alias(lists.name)
        return items, one_group(len(items))
    if isinstance(lists.dtype, pl.Array):
        lists = lists.arr.to_list()
    sizes = lists.list.len()
    offsets = offsets_of((sizes.fill_null(0) if sizes.has_nulls() else sizes).to_numpy())
    return lists.explode(empty_as_null=False, keep_nulls=False), offsets


def flatten_beside(
    lists: pl.Series | None, offsets: Ints, argument: str, column: str
) -> pl.Series | None:
    """The items of a second input, one for each row of the first. A single item is repeated."""
    if lists is None:
        return None
    items, own = flatten(lists)
    if np.array_equal(own, offsets):
        return items
    if (sizes_of(own) != 1).any():
        raise ValueError(f"`{argument}` must have one value for each row of {describe(column)}")
    return items.gather(np.minimum(group_ids_of(offsets), len(items) - 1))


def distinct_lists(lists: pl.Series) -> tuple[pl.Series, Indices]:
    """The distinct lists, and which of them each row holds. A join repeats a few many times."""
    numbered = lists.to_frame("list").with_row_index()
    firsts = numbered.select(pl.first("index").over("list")).to_series().to_numpy()
    is_first = firsts == np.arange(len(lists))
    return lists.filter(is_first), (is_first.cumsum() - 1).astype(np.uint32)[firsts]


def frame_of(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """A later column replaces one of its name. Given a list, Polars renames an empty name."""
    named = {column.name: column for column in columns}
    return pl.DataFrame(named if "" in named else list(named.values()))


def nest(items: pl.Series, offsets: Ints) -> pl.Series:
    """The inverse of `flatten`."""
    if len(offsets) == 2:
        if offsets[1] and type(items.dtype) is pl.UInt32:  # `implode` would run a query.
            return items.reshape((1, -1)).cast(_LIST_OF_BINS)
        return items.implode()
    grouped = pl.DataFrame({"group": pl.Series(group_ids_of(offsets)).set_sorted(), "item": items})
    lists = grouped.group_by("group", maintain_order=True).agg("item")["item"]
    filled = sizes_of(offsets) > 0
    if not filled.all():
        lists.append(items.clear().alias("item").implode())
        lists = lists.gather(np.where(filled, filled.cumsum() - 1, len(lists) - 1))
    return lists.alias(items.name)
