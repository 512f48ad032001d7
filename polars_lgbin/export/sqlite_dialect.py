"""SQLite. Each value has a type of its own, and only the fit can say that one is temporal."""

import math
from typing import Any

import polars as pl

from polars_lgbin.columns.floats import ticks_per_second
from polars_lgbin.export.dialects import Dialect, Reading, case

_DIGITS = "0123456789"


class SQLite(Dialect):
    name = "sqlite"
    most_bins = 1_000_000
    most_columns = 2000
    units_held_as = pl.Int64()
    has_nan = False
    has_column_types = False

    def readings(self, column: str, fitted: pl.DataType, decimal: pl.Decimal) -> list[Reading]:
        is_text, is_integer = (f"typeof({column}) = '{name}'" for name in ("text", "integer"))
        is_number, number = f"typeof({column}) IN ('integer', 'real')", f"CAST({column} AS REAL)"
        if not fitted.is_temporal():
            return [
                Reading(pl.String(), is_text, f"{column} COLLATE BINARY"),
                Reading(pl.Int128(), is_integer, number, column),
                Reading(pl.Float64(), is_number, number),
            ]
        fine = fitted == pl.Time or getattr(fitted, "time_unit", None) == "ns"
        unit = pl.Datetime("ns" if fine else "us")
        per_second = ticks_per_second(unit)
        if isinstance(fitted, pl.Duration):
            ticks = f"round({column} * {per_second})"
            return [Reading(fitted, is_number, ticks, unit=unit)]
        moment = f"('1970-01-01 ' || {column})" if fitted == pl.Time else column
        zone, ticks = _parse(moment, per_second)
        naive = f"{is_text} AND {zone} = ''"
        if fitted == pl.Time:
            return [Reading(fitted, naive, ticks, unit=unit)]
        zoned = pl.Datetime(unit.time_unit, "UTC")
        return [
            Reading(unit, naive, ticks, unit=unit),
            Reading(zoned, f"{is_text} AND {zone} <> ''", ticks, unit=unit),
        ]

    def type_of(self, column: str) -> str:
        return f"typeof({column}) || ' ' || quote({column})"

    def error(self, message: str) -> str:
        return f"json_extract('{{}}', {message})"

    def operand(self, value: Any) -> str:
        """SQLite compares each constant with all before it as it prepares, unless it is a call."""
        return f"ifnull({self.literal(value)}, 0)"

    def double(self, value: float) -> str:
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


def _parse(moment: str, per_second: int) -> tuple[str, str]:
    """The zone of ISO 8601 text, and its ticks. Those are NULL for any other text.

    SQLite's own parser rounds to milliseconds, wants a colon in a zone, and takes 30 February.
    """
    zone = f"ltrim(substr({moment}, 17), ':.{_DIGITS}')"
    local = f"substr({moment}, 1, length({moment}) - length({zone}))"
    bare = f"replace(trim({zone}), ':', '')"
    with_colon = f"substr({bare}, 1, 3) || ':' || substr({bare} || '00', 4, 2)"
    offset = case([(f"length({bare}) IN (3, 5)", with_colon)], zone)
    seconds = f"strftime('%s', substr({local}, 1, 19) || {offset})"
    places = len(str(per_second)) - 1
    fraction = f"CAST(substr(substr({local}, 21) || '000000000', 1, {places}) AS INTEGER)"
    day = f"substr({moment}, 1, 10)"
    is_valid = (
        f"date({day}, '+0 days') = {day} AND rtrim(substr({local}, 20), '{_DIGITS}') IN ('', '.')"
    )
    return zone, case([(is_valid, f"{seconds} * {per_second} + {fraction}")])
