"""A pandas DataFrame as a Polars one, for the adapters."""

from typing import Any

import polars as pl

from polars_lgbin.columns.kinds import describe


def read_pandas(frame: Any, blank_is_null: bool = True) -> pl.DataFrame:
    """pandas guesses the type of a column that holds only missing values, so that is ignored."""
    columns: dict[str, Any] = {}
    for label, column in frame.items():
        if blank_is_null and len(column) and column.isna().all():
            columns[str(label)] = pl.Series(dtype=pl.Null).clear(len(column))
            continue
        try:
            columns[str(label)] = pl.from_pandas(column)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"{describe(str(label))} must hold one type of value: {error}"
            ) from None
    if len(columns) < frame.shape[1]:
        raise ValueError("two columns have the same name")
    return pl.DataFrame(columns)
