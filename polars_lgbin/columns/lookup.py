"""Match values against known ones, by value and never by a physical code."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_lgbin.columns.numbers import is_text
from polars_lgbin.runtime.arrays import Indices, blocks, fresh
from polars_lgbin.runtime.caching import cached
from polars_lgbin.runtime.threads import parallel_map

_WIDEST_TABLE = 1 << 22
_WITHIN_INT64 = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32)


class Lookup:
    """Translates a column through a table.

    The table has an entry for each known value, then one for any other value and one for null.
    """

    def __init__(self, known: pl.Series) -> None:
        """`known` has no repeats and no nulls."""
        self._known = known.cast(pl.String) if is_text(known.dtype) else known
        self._sorted: dict[pl.DataType, tuple[pl.Series, Indices]] = {}
        self.size = len(known) + 2

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._known,)

    def positions(self, column: pl.Series) -> Indices:
        return self.translate(column, np.arange(self.size, dtype=np.uint32))

    def translate(self, column: pl.Series, table: NDArray[Any]) -> NDArray[Any]:
        result = fresh(len(column), table.dtype)
        if column.null_count() == len(column):
            result[:] = table[-1]
            return result
        codes_of, by_code = self._route(column, table)

        def fill(rows: slice) -> None:
            part = column.slice(rows.start, rows.stop - rows.start)
            by_code.take(codes_of(part), out=result[rows], mode="clip")
            if part.has_nulls():
                result[rows][part.is_null().arg_true().to_numpy()] = table[-1]

        parallel_map(fill, blocks(len(column)))
        return result

    def _route(self, column: pl.Series, table: NDArray[Any]) -> tuple[Any, NDArray[Any]]:
        """A function from rows to codes, and the table's entry for each code."""
        dtype, other = column.dtype, self.size - 2
        if not len(self._known):
            return lambda part: np.zeros(len(part), np.intp), table
        if isinstance(dtype, pl.Categorical | pl.Enum):
            physical = column.to_physical()
            highest = int(physical.max())  # type: ignore[arg-type]
            if highest < len(column):  # Then its texts are fewer to look up than its rows.
                texts = pl.Series(np.arange(highest + 1)).cast(physical.dtype).cat.to(dtype)
                by_code = self.translate(texts.cast(pl.String), table)
                return lambda part: _filled(part.to_physical(), 0), by_code
        if is_text(dtype):
            enum = self._enum

            def text_codes(part: pl.Series) -> NDArray[Any]:
                codes = part.cast(pl.String).cast(enum, strict=False).to_physical()
                return _filled(codes.cast(pl.UInt32), other)

            return text_codes, table

        values, places = self._sorted_as(dtype)
        if values.dtype in _WITHIN_INT64 and len(values):
            below, span = values[0] - 1, values[-1] - values[0] + 1
            if span < min(_WIDEST_TABLE, 4 * len(column)) and abs(below) < 2**62:
                by_code = np.full(span + 2, table[other])
                by_code[values.to_numpy().astype(np.int64) - below] = table[places]
                # Where the subtraction wraps, the result is far outside the table all the same.
                return lambda part: _filled(_comparable(part), 0).astype(np.int64) - below, by_code

        def searched_codes(part: pl.Series) -> NDArray[Any]:
            if not len(values):
                return np.zeros(len(part), np.intp)
            part = _comparable(part).cast(values.dtype)
            at = values.search_sorted(part).clip(0, len(values) - 1)
            return np.where(
                values.gather(at).eq_missing(part).to_numpy(), at.to_numpy(), len(values)
            )

        return searched_codes, table[np.append(places, other)]

    @cached
    def _enum(self) -> pl.Enum:
        return pl.Enum(self._known)

    def _sorted_as(self, dtype: pl.DataType) -> tuple[pl.Series, Indices]:
        """The known values that a column of `dtype` can hold, sorted, and the place of each."""
        if dtype not in self._sorted:
            known = self._known
            if known.dtype.is_float() and dtype.is_float():
                # 0.1 differs between widths, so floats meet at the narrower one.
                narrower = min(known.dtype, dtype, key=lambda side: int(str(side)[-2:]))
                values, holds = known.cast(narrower), pl.repeat(True, len(known), eager=True)
            else:
                values = known.cast(dtype, strict=False)
                holds = values.cast(known.dtype, strict=False).eq_missing(known)
            found = pl.DataFrame({"value": _comparable(values)}).with_row_index().filter(holds)
            found = found.unique("value", keep="first").sort("value")
            self._sorted[dtype] = found["value"], found["index"].to_numpy()
        return self._sorted[dtype]


class KeyLookup:
    """Finds rows among known keys of one or more columns. Null is a key like any other."""

    def __init__(self, keys: pl.DataFrame) -> None:
        """`keys` has no repeated rows."""
        self._steps: list[tuple[Lookup, Lookup | None]] = []
        codes = None
        for key in keys:
            values = Lookup(key.drop_nulls().unique(maintain_order=True))
            own, pairs = values.positions(key), None
            if codes is not None:
                paired = pair_up(codes, own, values.size)
                pairs = Lookup(paired.unique())
                own = pairs.positions(paired)
            self._steps.append((values, pairs))
            codes = own
        self._rows = np.full((pairs or values).size, len(keys), np.uint32)
        self._rows[codes] = np.arange(len(keys))

    def rows(self, columns: list[pl.Series]) -> Indices:
        """The known row that each row equals, or the number of known rows where there is none."""
        lookup, column = self._steps[0][0], columns[0]
        for (values, pairs), key in zip(self._steps[1:], columns[1:], strict=True):
            assert pairs is not None
            column = pair_up(lookup.positions(column), values.positions(key), values.size)
            lookup = pairs
        return lookup.translate(column, self._rows)


def pair_up(first: NDArray[Any], second: NDArray[Any], second_size: int) -> pl.Series:
    """One number for each pair of codes."""
    return pl.Series(first.astype(np.int64) * second_size + second)


def _comparable(column: pl.Series) -> pl.Series:
    return column.cast(pl.UInt8) if column.dtype == pl.Boolean else column.to_physical()


def _filled(column: pl.Series, value: int) -> NDArray[Any]:
    if column.has_nulls():
        column = column.zip_with(column.is_not_null(), pl.Series([value], dtype=column.dtype))
    return column.to_numpy()
