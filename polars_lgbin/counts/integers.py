"""Count integers of a narrow range in one pass, with a cell for each."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import polars as pl

from polars_lgbin.counts.value_counts import Counts
from polars_lgbin.runtime.arrays import Ints, blocks, one_group
from polars_lgbin.runtime.threads import run_workers

_WIDEST = 1 << 14
_TYPES = {pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32}


def count_integers(column: pl.Series) -> Counts | None:
    """None unless the column is such. Its first rows often settle that."""
    if type(column.dtype) not in _TYPES or _span(column.head(1000)) is None:
        return None
    if (span := _span(column)) is None:
        return None

    def count(parts: Iterator[slice]) -> Ints:
        counts = np.zeros(len(span), np.int64)
        for rows in parts:
            part = column[rows].drop_nulls() if column.has_nulls() else column[rows]
            places = np.subtract(part.to_numpy(), span.start, dtype=np.intp)
            counts += np.bincount(places, minlength=len(span))
        return counts

    counts = np.sum(run_workers(count, blocks(len(column))), axis=0)
    present = np.flatnonzero(counts)
    values, missing = (
        (present + span.start).astype(np.float64),
        np.full(1, float(column.null_count())),
    )
    rows = counts[present].astype(np.float64)
    return Counts(values, values, rows, one_group(len(values)), missing, np.ones(1))


def _span(column: pl.Series) -> range | None:
    lowest, highest = cast(int, column.min() or 0), cast(int, column.max() or 0)
    is_narrow = highest - lowest < _WIDEST and abs(lowest) < 2**52
    return range(lowest, highest + 1) if is_narrow else None
