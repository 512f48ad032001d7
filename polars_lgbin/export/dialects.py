"""How each SQL engine spells a column, and a value to compare with it exactly."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import polars as pl
from sqlglot import exp

from polars_lgbin.columns.floats import last_ticks, ticks_per_second, to_floats
from polars_lgbin.columns.kinds import is_text
from polars_lgbin.runtime.arrays import Floats

Dialect: TypeAlias = Literal["duckdb", "postgres", "sqlite"]

ROW = "source"
"""The table's alias. Without one, SQLite would read an unknown column's name as text."""


def identifier(name: str, dialect: Dialect) -> str:
    return exp.Identifier(this=_without_nul(name), quoted=True).sql(dialect)


def text(value: str, dialect: Dialect) -> str:
    return exp.Literal.string(_without_nul(value)).sql(dialect)


def failure(message: str, beside: str, dialect: Dialect) -> str:
    """An expression that fails when a row reaches it. `beside` keeps planners from folding it."""
    message = f"({text(message, dialect)} || COALESCE(CAST({beside} AS TEXT), 'NULL'))"
    return {
        "duckdb": f"error({message})",
        "postgres": f"CAST({message} AS INTEGER)",
        "sqlite": f"json_extract('{{}}', {message})",
    }[dialect]


@dataclass(frozen=True)
class Column:
    name: str
    dtype: pl.DataType
    dialect: Dialect

    @property
    def sql(self) -> str:
        return f"{ROW}.{identifier(self.name, self.dialect)}"

    @property
    def is_missing(self) -> str:
        if self.dtype.is_numeric() and self.dialect != "sqlite":  # SQLite stores NaN as NULL.
            return f"{self.sql} IS NULL OR {self.number} = {self._double(math.nan)}"
        return f"{self.sql} IS NULL"

    @property
    def number(self) -> str:
        """The column as a double, or a temporal one as whole ticks."""
        column, dtype = self.sql, self.dtype
        if not dtype.is_temporal():
            column = f"CAST({column} AS INTEGER)" if dtype == pl.Boolean else column
            return f"CAST({column} AS DOUBLE PRECISION)"
        per_second = self._per_second
        if self.dialect == "duckdb":
            return f"epoch_{'ns' if per_second == 10**9 else 'us'}({column})"
        if self.dialect == "postgres":
            return f"EXTRACT(EPOCH FROM {column}) * {per_second}"
        if isinstance(dtype, pl.Duration):
            return f"round({column} * {per_second})"
        # SQLite's own parser rounds to milliseconds, so the fraction is read apart from the rest.
        moment = f"'1970-01-01 ' || {column}" if isinstance(dtype, pl.Time) else column
        rest = f"substr({moment}, 20)"
        whole = f"strftime('%s', substr({moment}, 1, 19) || ltrim({rest}, '.0123456789'))"
        fraction = f"CAST(round(CAST('0' || {rest} AS REAL) * {per_second}) AS INTEGER)"
        return f"{whole} * {per_second} + {fraction}"

    def limits(self, bounds: Floats) -> list[str]:
        """For each bound, what `number` is at most where the column is at most the bound."""
        if self.dtype.is_temporal():
            return list(map(str, last_ticks(bounds, self._per_second).tolist()))
        return list(map(self._double, bounds.tolist()))

    def equals_number(self, value: float) -> str:
        below, limit = self.limits(np.array([math.nextafter(value, -math.inf), value]))
        if self.dtype.is_temporal():
            return f"{self.number} > {below} AND {self.number} <= {limit}"
        return f"{self.number} = {limit}"

    @property
    def value(self) -> str:
        """The column, to compare with `literals`."""
        if is_text(self.dtype):
            return f"CAST({self.sql} AS TEXT)" + (" COLLATE BINARY" * (self.dialect == "sqlite"))
        return self.sql if self._is_exact else self.number

    def literals(self, values: pl.Series) -> list[str]:
        """`values` has no nulls."""
        if is_text(self.dtype):
            return [text(value, self.dialect) for value in values]
        if self._is_exact:
            return [value.upper() for value in values.cast(pl.String)]
        if isinstance(self.dtype, pl.Date):
            return [str(day * 86_400 * self._per_second) for day in values.to_physical()]
        if self.dtype.is_temporal():
            ticks, own = values.to_physical(), ticks_per_second(self.dtype)
            return [str(tick * self._per_second // own) for tick in ticks]
        return self.limits(to_floats(values))

    @property
    def _is_exact(self) -> bool:
        exact_decimal = self.dtype.is_decimal() and self.dialect != "sqlite"
        return self.dtype.is_integer() or self.dtype == pl.Boolean or exact_decimal

    @property
    def _per_second(self) -> int:
        return 10**6 if self.dtype == pl.Date else max(10**6, ticks_per_second(self.dtype))

    def _double(self, value: float) -> str:
        if self.dialect != "sqlite":
            spelt = {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}.get(
                repr(value), repr(value)
            )
            return f"CAST('{spelt}' AS DOUBLE PRECISION)"
        if not math.isfinite(value):
            return "NULL" if math.isnan(value) else f"{'-' * (value < 0)}9e999"
        # SQLite can misread the last bit of a decimal, but scales by powers of two exactly.
        fraction, exponent = math.frexp(value)
        if value * 16 % 1 == 0 and exponent < 32:
            return repr(value)
        sql, exponent = f"CAST({int(fraction * 2**53)} AS REAL)", exponent - 53
        while exponent:
            step = max(-62, min(exponent, 62))
            sql, exponent = f"{sql} {'*' if step > 0 else '/'} {2 ** abs(step)}", exponent - step
        return sql


def _without_nul(value: str) -> str:
    if "\0" in value:
        raise ValueError(f"{value!r} holds a NUL character, which SQL text cannot")
    return value
