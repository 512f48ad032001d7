"""Check what comes beside a column: weights and targets."""

import numpy as np
import polars as pl

from polars_lgbin.columns.floats import to_floats
from polars_lgbin.columns.kinds import describe
from polars_lgbin.runtime.arrays import Floats, blocks
from polars_lgbin.runtime.threads import parallel_map

_LARGEST_WEIGHT = 1e280  # So that no sum of weights overflows.


def read_target(target: pl.Series, binary: bool = False, allow_missing: bool = False) -> Floats:
    subject = f"`target` ({describe(target.name)})"
    if not (target.dtype.is_numeric() or target.dtype in (pl.Boolean, pl.Null)):
        raise TypeError(f"{subject} must be numbers or Booleans, not {target.dtype}")
    values = to_floats(target)
    if not allow_missing and np.isnan(values).any():
        raise ValueError(f"{subject} must not be null or NaN")
    if np.isinf(values).any():
        raise ValueError(f"{subject} must not be infinite")
    if binary and not is_binary(values):
        raise ValueError(f"{subject} must be 0 or 1, or Boolean, for the binary objective")
    return values


def is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def read_weights(weights: pl.Series, column: str) -> Floats:
    subject = f"`weights` ({describe(weights.name)}) for {describe(column)}"
    if not (weights.dtype.is_numeric() or weights.dtype in (pl.Boolean, pl.Null)):
        raise TypeError(f"{subject} must be numbers, not {weights.dtype}")
    if weights.has_nulls():
        raise ValueError(f"{subject} must not be null")
    values = to_floats(weights)

    def are_valid(rows: slice) -> bool:
        return bool(values[rows].min() >= 0 and values[rows].max() <= _LARGEST_WEIGHT)

    if not all(parallel_map(are_valid, blocks(len(values)))):
        bad = values[((values >= 0) & (values <= _LARGEST_WEIGHT)).argmin()]
        cause = (
            "NaN" if np.isnan(bad)
            else "negative" if bad < 0
            else "infinite" if np.isinf(bad)
            else f"above {_LARGEST_WEIGHT:g}"
        )  # fmt: skip
        raise ValueError(f"{subject} must not be {cause}, but one is {bad}")
    return values
