"""PostgreSQL. It checks the types of every branch, so values are read through their text."""

import json
from typing import Any

import polars as pl

from polars_lgbin.export.array_dialect import ArrayDialect
from polars_lgbin.export.dialects import DOUBLE, Reading, case, check_no_nul, decimal_digits

_LONGEST_NAME = 63
_QUOTED = (
    "date", "timestamp", "timestamptz", "time", "timetz", "interval",
    "float8", "real", "numeric", "bytea",
)  # fmt: skip


class Postgres(ArrayDialect):
    name = "postgres"
    most_columns = 1600
    brackets = "{}"
    units_type = "NUMERIC"

    def readings(self, column: str, fitted: pl.DataType, decimal: pl.Decimal) -> list[Reading]:
        def is_a(*types: str) -> str:
            listed = self.text("{" + ",".join(types) + "}")
            return f"{self.type_of(column)} = ANY(CAST({listed} AS regtype[]))"

        def ticks(sql_type: str) -> str:
            # JSON spells a moment in ISO 8601, whatever the session's DateStyle.
            value = f"CAST(to_jsonb({column}) #>> '{{}}' AS {sql_type})"
            seconds = f"EXTRACT(EPOCH FROM {value})"
            if sql_type == "interval":  # A year is read as 365 days, but has 365.25 in EPOCH.
                seconds = f"({seconds} - EXTRACT(YEAR FROM {value}) * 21600)"
            return f"{seconds} * {10**9}"

        text = f"CAST({column} AS TEXT)"
        number = f"CAST({text} AS {DOUBLE})"
        # Any other type that JSON quotes, such as an enum, is read as text.
        is_quoted = f"jsonb_typeof(to_jsonb({column})) = 'string' AND NOT {is_a(*_QUOTED)}"
        is_text = f"({is_a('text', 'varchar')} OR {is_quoted})"
        in_utc = case([(is_a("timestamptz"), f"to_jsonb({column}) #>> '{{}}' ~ '([+]00:00|y)$'")])
        finite = case([(f"{text} ~ '[0-9]'", decimal_digits(text, decimal.scale))])
        # Some drivers read a real as Float32. Others read its shortest text as a Float64.
        real = Reading(pl.Float32(), is_a("real"), f"CAST(CAST({text} AS REAL) AS {DOUBLE})")
        return [
            # Unlike a cast, `concat` keeps the padding of a char(n).
            Reading(pl.String(), is_text, f'concat({column}) COLLATE "C"'),
            *[real] * (fitted == pl.Float32),
            Reading(pl.Float64(), is_a("float8", "real"), number),
            Reading(pl.Boolean(), is_a("bool"), f"CAST(CAST({text} = 'true' AS INT) AS {DOUBLE})"),
            Reading(pl.Int128(), is_a("int2", "int4", "int8"), number, f"CAST({text} AS NUMERIC)"),
            Reading(decimal, is_a("numeric"), number, f"CAST({finite} AS NUMERIC)"),
            Reading(pl.Date(), is_a("date"), ticks("date")),
            Reading(pl.Datetime("us"), is_a("timestamp"), ticks("timestamp")),
            Reading(pl.Datetime("us", "Etc/UTC"), is_a("timestamptz"), ticks("timestamptz")),
            Reading(pl.Datetime("us", "UTC"), in_utc, ticks("timestamptz")),
            Reading(pl.Duration("us"), is_a("interval"), ticks("interval")),
            Reading(pl.Time(), is_a("time"), ticks("time")),
        ]

    def type_of(self, column: str) -> str:
        """COALESCE turns a domain into its base type."""
        return f"pg_typeof(COALESCE({column}, NULL))"

    def error(self, message: str) -> str:
        return f"CAST({message} AS INTEGER)"

    def folded(self, name: str) -> bytes:
        return name.encode()[:_LONGEST_NAME].decode(errors="ignore").encode()

    def count_reached(self, value: str, ascending: list[Any], sql_type: str) -> str:
        return f"width_bucket({value}, {self.array(ascending, sql_type)})"

    def translate(self, value: str, numbers: dict[str, int]) -> str:
        numbers = {check_no_nul(text): number for text, number in numbers.items()}
        return f"CAST({self._json(numbers)} ->> {value} AS INTEGER)"

    def pick(self, results: list[Any], at: str, sql_type: str) -> str:
        """JSON finds a text by its position at once, where an array would walk to it."""
        texts = [None if result is None else check_no_nul(str(result)) for result in results]
        return f"CAST({self._json(texts)} ->> {at} AS {sql_type})"

    def _json(self, values: Any) -> str:
        return f"CAST({self.text(json.dumps(values, ensure_ascii=False))} AS JSONB)"
