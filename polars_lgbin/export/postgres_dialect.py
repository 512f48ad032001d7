"""PostgreSQL. It checks the types of every branch, so values are read through their text.

It also compiles costly queries, which takes minutes for thousands of comparisons. So bounds and
categories are written as arrays and JSON, which it searches itself.
"""

import json
from typing import Any

import polars as pl

from polars_lgbin.export.dialects import (
    DOUBLE,
    SQL_TYPES,
    Dialect,
    Reading,
    Table,
    case,
    check_no_nul,
    decimal_digits,
)
from polars_lgbin.export.steps import Steps, just_above

_LONGEST_NAME = 63
_QUOTED = (
    "date", "timestamp", "timestamptz", "time", "timetz", "interval",
    "float8", "real", "numeric", "bytea",
)  # fmt: skip


class Postgres(Dialect):
    name = "postgres"
    most_bins = 1_000_000
    most_columns = 1664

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

    def is_among(self, number: str, values: list[float]) -> str:
        return f"{number} = ANY({_array(values, DOUBLE)})"

    def search(self, value: str, steps: Steps, table: Table, group: str) -> str:
        edges, rank = steps.edges[:-1], "0"
        if len(edges):
            sql_type = "NUMERIC" if edges.dtype == object else DOUBLE
            rank = f"width_bucket({value}, {_array(just_above(edges).tolist(), sql_type)})"
        return self._look_up(rank, steps, table, group)

    def match(self, value: str, texts: list[str], steps: Steps, table: Table, group: str) -> str:
        codes = steps.edges[:-1].tolist()
        ranks = {check_no_nul(texts[code // 2]): at for at, code in enumerate(codes) if code % 2}
        rank = f"COALESCE(CAST({self._json(ranks)} ->> {value} AS INTEGER), {len(codes)})"
        return self._look_up(rank, steps, table, group)

    def _look_up(self, rank: str, steps: Steps, table: Table, group: str) -> str:
        """`rank` is the position of the row's edge."""
        results = [table[row] for row in steps.results.tolist()]
        if len(set(results)) == 1:
            return self.literal(results[0])
        if steps.keys[-1] >= len(steps.edges):
            key = f"CAST({group} AS BIGINT) * {len(steps.edges)} + {rank}"
            rank = f"width_bucket({key}, {_array((steps.keys[:-1] + 1).tolist(), 'BIGINT')})"
        texts = [None if result is None else check_no_nul(str(result)) for result in results]
        sql_type = next(SQL_TYPES[type(result)] for result in results if result is not None)
        return f"CAST({self._json(texts)} ->> {rank} AS {sql_type})"

    def _json(self, values: Any) -> str:
        return f"CAST({self.text(json.dumps(values, ensure_ascii=False))} AS JSONB)"


def _array(values: list[Any], sql_type: str) -> str:
    return f"CAST('{{{','.join(map(repr, values))}}}' AS {sql_type}[])"
