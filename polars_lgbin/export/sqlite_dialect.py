"""SQLite. Each value has a type of its own, and only the fit can say that one is temporal."""

import math
from collections.abc import Sequence
from typing import Any

import polars as pl

from polars_lgbin.columns.floats import ticks_per_second
from polars_lgbin.export.dialects import Dialect, Reading, Table, case
from polars_lgbin.export.steps import Steps

_DIGITS = "0123456789"
_LONGEST_CHAIN = 6
"""A tree of this width is quick, and shallow enough for the stack of SQLite's parser."""


class SQLite(Dialect):
    name = "sqlite"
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

    def search(self, value: str, steps: Steps, table: Table, group: str) -> str:
        searches = [
            self._choose(value, edges, [self.literal(table[row]) for row in rows])
            for edges, rows in steps.by_group()
        ]
        return self._choose(group, range(len(searches) - 1), searches)

    def match(self, value: str, texts: list[str], steps: Steps, table: Table, group: str) -> str:
        """Order plays no part, as it depends on the database's encoding."""
        searches = []
        for codes, rows in steps.by_group():
            branches = [
                (f"{value} = {self._operand(texts[code // 2])}", self.literal(table[row]))
                for code, row in zip(codes, rows, strict=False)
                if code % 2
            ]
            searches.append(case(branches, self.literal(table[rows[-1]])))
        return self._choose(group, range(len(searches) - 1), searches)

    def _choose(self, value: str, edges: Sequence[Any], branches: Sequence[str]) -> str:
        """The branch of the first edge that `value` does not exceed, or else the last branch."""
        if len(branches) > _LONGEST_CHAIN:
            size = math.ceil(len(branches) / _LONGEST_CHAIN)
            parts = [
                self._choose(value, edges[at : at + size - 1], branches[at : at + size])
                for at in range(0, len(branches), size)
            ]
            edges, branches = edges[size - 1 :: size], parts
        tests = [self._at_most(value, edge) for edge in edges]
        return case(list(zip(tests, branches, strict=False)), branches[-1])

    def _at_most(self, value: str, edge: Any) -> str:
        if isinstance(edge, float):
            above = math.nextafter(edge, math.inf)
            if len(repr(above)) < len(repr(edge)):
                return f"{value} < {self._operand(above)}"
        return f"{value} <= {self._operand(edge)}"

    def _operand(self, value: Any) -> str:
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
