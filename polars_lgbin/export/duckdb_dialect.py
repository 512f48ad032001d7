"""DuckDB. It knows each column's type as it plans, and drops the branches for other types."""

import re
from typing import Any

import polars as pl

from polars_lgbin.export.array_dialect import ArrayDialect
from polars_lgbin.export.column_search import NANOSECONDS
from polars_lgbin.export.dialects import (
    DOUBLE,
    ROW,
    Layers,
    Reading,
    case,
    decimal_digits,
    named,
    stacked,
)
from polars_lgbin.model.precision import unit_range, units_per_one

_SIGNED = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")


class DuckDB(ArrayDialect):
    name = "duckdb"
    most_columns = 5000
    units_type = "HUGEINT"

    def readings(self, column: str, fitted: pl.DataType, decimal: pl.Decimal) -> list[Reading]:
        def is_a(*types: str) -> str:
            return f"typeof({column}) IN ({', '.join(map(self.text, types))})"

        def ticks(dtype: pl.DataType, sql_type: str) -> str:
            value = f"CAST({column} AS {sql_type})"
            unit = "ns" if sql_type.endswith("_NS") else "us"
            finite = f"CAST(epoch_{unit}({value}) AS HUGEINT) * {1 if unit == 'ns' else 1000}"
            if dtype == pl.Date:
                finite = f"CAST({value} - DATE '1970-01-01' AS HUGEINT) * {86_400 * 10**9}"
            if not isinstance(dtype, pl.Date | pl.Datetime):
                return finite
            # Polars reads an infinity as the last value that its type can store.
            last = unit_range(dtype)[1] * units_per_one(NANOSECONDS) // units_per_one(dtype)
            signs = [(f"isfinite({value})", finite), (f"{value} = 'infinity'", f"{last}")]
            return case(signs, f"-{last}")

        text, number = f"CAST({column} AS TEXT)", f"CAST({column} AS {DOUBLE})"
        zoned = is_a("TIMESTAMP WITH TIME ZONE")
        temporal = [
            (pl.Date(), is_a("DATE"), "DATE"),
            (pl.Datetime("us"), is_a("TIMESTAMP"), "TIMESTAMP"),
            (pl.Datetime("ms"), is_a("TIMESTAMP_S", "TIMESTAMP_MS"), "TIMESTAMP"),
            (pl.Datetime("ns"), is_a("TIMESTAMP_NS"), "TIMESTAMP_NS"),
            (pl.Datetime("us", "Etc/UTC"), zoned, "TIMESTAMPTZ"),
            (
                pl.Datetime("us", "UTC"),
                f"{zoned} AND {text} SIMILAR TO '.*([+]00|y)'",
                "TIMESTAMPTZ",
            ),
            (pl.Duration("us"), is_a("INTERVAL"), "INTERVAL"),
            (pl.Time(), is_a("TIME"), "TIME"),
        ]
        # Older releases lack TIME_NS, so it is read through a type that they all have.
        fine_time = f"epoch_ns(CAST('1970-01-01 ' || {text} AS TIMESTAMP_NS))"
        is_text = f"{is_a('VARCHAR', 'UUID', 'JSON')} OR typeof({column}) LIKE 'ENUM(%)'"
        return [
            Reading(pl.String(), f"({is_text})", text),
            Reading(pl.Float64(), is_a("DOUBLE"), number),
            Reading(pl.Float32(), is_a("FLOAT"), number),
            Reading(pl.Boolean(), is_a("BOOLEAN"), number),
            Reading(
                pl.Int128(),
                is_a(*_SIGNED, *(f"U{name}" for name in _SIGNED)),
                number,
                f"CAST({column} AS HUGEINT)",
            ),
            # A direct cast of these can miss the nearest double.
            Reading(
                decimal,
                f"({is_a('HUGEINT', 'UHUGEINT')} OR typeof({column}) LIKE 'DECIMAL(%)')",
                f"CAST({text} AS {DOUBLE})",
                f"TRY_CAST({decimal_digits(text, decimal.scale)} AS HUGEINT)",
            ),
            *(Reading(dtype, test, ticks(dtype, sql_type)) for dtype, test, sql_type in temporal),
            Reading(pl.Time(), is_a("TIME_NS"), fine_time),
        ]

    def type_of(self, column: str) -> str:
        return f"typeof({column})"

    def error(self, message: str) -> str:
        return f"error({message})"

    def count_reached(self, value: str, ascending: list[Any], sql_type: str) -> str:
        """A binary search. A position past the end of a list gives NULL."""
        strides = [0, *(2**power for power in reversed(range(len(ascending).bit_length())))]
        item = f"{self._list(ascending, sql_type)}[reached + stride]"
        sought = 'sought COLLATE "binary"' if sql_type == "TEXT" else "sought"
        step = case([(f"{item} <= {sought}", "reached + stride")], "reached")
        return _let("sought", value, f"list_reduce({strides}, lambda reached, stride: {step})")

    def translate(self, value: str, numbers: dict[str, int]) -> str:
        texts = sorted(numbers)  # Python's order is that of UTF-8, which DuckDB stores.
        found = f'{self._list(texts, "TEXT")}[place] = {value} COLLATE "binary"'
        number = f"{self.array([numbers[text] for text in texts], 'INTEGER')}[place]"
        return _let("place", self.count_reached(value, texts, "TEXT"), case([(found, number)]))

    def pick(self, results: list[Any], at: str, sql_type: str) -> str:
        return f"{self._list(results, sql_type)}[{at} + 1]"

    def _list(self, values: list[Any], sql_type: str) -> str:
        if sql_type == "TEXT":
            return f"[{', '.join(map(self.literal, values))}]"
        return self.array(values, sql_type)

    def column(self, name: str, alias: str) -> str:
        return alias

    def select(
        self,
        table: str,
        kept: list[str],
        aliases: dict[str, str],
        shared: Layers,
        outputs: dict[str, tuple[Layers, str]],
    ) -> str:
        """DuckDB would turn a subquery on each row into a join, which compares by collation."""
        # A name finds a column in any case, but a pattern does not.
        exact = {
            alias: f"COLUMNS({self.text(f'^{re.escape(name)}$')})"
            for name, alias in aliases.items()
        }
        rows, scratch = f"SELECT {', '.join(named(exact) + kept)} FROM {table} AS {ROW}", [*exact]
        for layer in stacked(shared, *(own for own, _ in outputs.values())):
            rows = f"SELECT {', '.join(named(layer))}, * FROM ({rows}) AS layer"
            scratch += layer
        selected = named({name: result for name, (_, result) in outputs.items()})
        selected = [f"* EXCLUDE ({', '.join(scratch)})"] * bool(kept) + selected
        return "SELECT\n  " + ",\n  ".join(selected) + f"\nFROM ({rows}) AS layer"


def _let(name: str, value: str, expression: str) -> str:
    """`expression`, in which `name` stands for `value`, so that it is worked out once."""
    return f"list_transform([{value}], lambda {name}: {expression})[1]"
