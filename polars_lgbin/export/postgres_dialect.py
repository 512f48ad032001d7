"""PostgreSQL. It checks the types of every branch, so values are read through their text.

It also compiles costly queries, which takes minutes for thousands of comparisons. So bounds and
categories are written as arrays and JSON, which it searches itself.
"""

import json
from typing import Any

import numpy as np
import polars as pl

from polars_lgbin.export.dialects import (
    DOUBLE,
    SQL_TYPES,
    Dialect,
    Reading,
    case,
    check_no_nul,
    decimal_digits,
)
from polars_lgbin.export.steps import just_above

_LONGEST_NAME = 63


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
        texts = "SELECT oid FROM pg_catalog.pg_type WHERE typcategory IN ('S', 'E')"
        is_text = f"({is_a('text', 'varchar', 'uuid')} OR {self.type_of(column)} IN ({texts}))"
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
        return f"{number} = ANY({_array(values)})"

    def search(self, value: str, edges: list[Any], results: list[Any]) -> str:
        if not edges:
            return self.literal(results[0])
        firsts = just_above(np.array(edges, float if isinstance(edges[0], float) else object))
        return self._pick(results, f"width_bucket({value}, {_array(firsts.tolist())})")

    def match(self, value: str, results: dict[str, Any], otherwise: Any) -> str:
        listed = [otherwise, *results.values()]
        places = {text: at for at, text in enumerate(results, 1)}
        return self._pick(listed, f"COALESCE(CAST({self._json(places)} ->> {value} AS INT), 0)")

    def _pick(self, results: list[Any], at: str) -> str:
        known = [result for result in results if result is not None]
        if not known:
            return "NULL"
        texts = [None if result is None else str(result) for result in results]
        return f"CAST({self._json(texts)} ->> {at} AS {SQL_TYPES[type(known[0])]})"

    def _json(self, values: Any) -> str:
        for value in filter(None, values):
            check_no_nul(value)
        return f"CAST({self.text(json.dumps(values, ensure_ascii=False))} AS JSONB)"


def _array(values: list[Any]) -> str:
    sql_type = DOUBLE if isinstance(values[0], float) else "NUMERIC"
    return f"CAST('{{{','.join(map(repr, values))}}}' AS {sql_type}[])"
