"""Which categories get a bin. The arrays have an entry for each category of each group."""

import numpy as np

from polars_lgbin.options import CategoryRule
from polars_lgbin.runtime.arrays import (
    Flags,
    Floats,
    Indices,
    Ints,
    group_ids_of,
    ranks_of,
    reduce_groups,
    sizes_of,
)


def frequent(counts: Floats, group_ids: Indices, rule: CategoryRule) -> Flags:
    """The categories that pass `min_frequency`. They need not be ranked yet."""
    if rule.lightgbm:
        return np.ones(len(counts), np.bool_)
    exempt = np.bincount(group_ids) < rule.max_cat_to_onehot
    # Not `counts >= min_frequency * total`: 0.07 * 100 is a little over 7.
    shares = counts / np.bincount(group_ids, counts)[group_ids]
    # Fractional weights were rounded, which must not cost a category at exactly the limit its bin.
    shares *= np.where(counts % 1, 1 + 1e-7, 1)
    return (shares >= rule.min_frequency) | exempt[group_ids]


def leading(rows: Floats, offsets: Ints, has_missing: Flags, rule: CategoryRule) -> Flags:
    """Of the frequent categories, ranked, those that are kept."""
    ranks = ranks_of(offsets)
    if rule.max_bin is None:
        return np.ones(len(rows), np.bool_)
    if not rule.lightgbm:
        return ranks < rule.max_bin - 1
    group_ids = group_ids_of(offsets)
    totals = reduce_groups(np.add, rows, offsets)
    wanted = np.floor((totals.astype(np.float32) * np.float32(0.99)).astype(np.float64) + 0.5)
    covered = rows.cumsum() - rows
    covered -= covered[offsets[group_ids]]
    bins = np.minimum(rule.max_bin, sizes_of(offsets) + has_missing)
    room = (covered < wanted[group_ids]) | (ranks + 1 < bins[group_ids])
    return room & ((rows >= rule.min_data_in_bin) | (ranks < 2)) & (totals[group_ids] > 0)
