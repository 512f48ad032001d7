"""One column's entry in an output table, in SQL."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_lgbin.export.column_search import ColumnSearch
from polars_lgbin.export.dialects import DOUBLE, SQL_TYPES, Dialect, Layers, Reading, case
from polars_lgbin.export.steps import Steps
from polars_lgbin.runtime.arrays import Ints


class _Route(NamedTuple):
    """The types that agree on this share one search."""

    steps: Steps
    table: tuple[Any, ...]
    is_text: bool


@dataclass(frozen=True)
class SqlLookup:
    search: ColumnSearch
    table_for: Callable[[pl.DataType], pl.Series]
    """The output table, for the type in which it shows bounds."""
    dialect: Dialect
    column: str
    group: str | None
    """The name of the row's group, which is NULL for a segment that has no bins."""

    def write(self, new_name: Callable[[], str]) -> tuple[Layers, str]:
        """The values to read from each row, and the result in terms of them."""
        model, dialect, column = self.search.model, self.dialect, self.column
        shown_as = cache(lambda dtype: tuple(self.table_for(dtype)))
        own_table = shown_as(model.dtype)
        readings = dialect.readings(column, model.dtype, self.search.decimal)
        routes: dict[_Route, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        branches = [] if self.group is None else [(f"{self.group} IS NULL", "NULL")]
        missing = self._constants(own_table, model.layout.missing_rows)
        for reading in readings:
            if not self.search.accepts(reading.dtype):
                continue
            table = shown_as(model.shown_type(reading.dtype))
            for steps, value in self._searches(reading):
                route = _Route(steps, table, reading.dtype == pl.String)
                routes[route][value].append(reading.applies)
            # Missing rows may share a range's label, which shows its bounds in the column's type.
            if (shown := self._constants(table, model.layout.missing_rows)) != missing:
                branches.append((f"{column} IS NULL AND {reading.applies}", shown))
        branches.append((f"{column} IS NULL", missing))

        values = {}
        # A Decimal may have both units and a float, and its units decide.
        for route in sorted(routes, key=lambda route: route.steps.edges.dtype != object):
            name = new_name()
            values[name] = case(
                [(" OR ".join(tests), value) for value, tests in routes[route].items()]
            )
            if dialect.has_nan and route.steps.edges.dtype != object:
                nan = self._constants(route.table, self.search.nan_rows)
                branches.append((f"{name} = {dialect.double(np.nan)}", nan))
            branches.append((f"{name} IS NOT NULL", self._find(route, name)))
        sql_type = SQL_TYPES[self.table_for(model.dtype).dtype.to_python()]
        refusal = dialect.failure(self.search.wrong_type, dialect.type_of(column), sql_type)
        return [values] if values else [], case(branches, refusal)

    def _searches(self, reading: Reading) -> Iterator[tuple[Steps, str]]:
        """Steps, and the value to find among them. A value that is NULL passes on to the next."""
        search, dialect, dtype = self.search, self.dialect, reading.dtype
        if dtype == pl.String:
            yield search.steps(dtype, pl.Int64()), reading.value
        elif dtype.is_temporal():
            yield search.steps(reading.unit, dialect.units_held_as), reading.value
        else:
            if search.needs_units(dtype):
                yield search.steps(dtype, dialect.units_held_as), reading.units
                if dtype.is_integer():
                    return
            steps, value = search.float_steps(dtype), reading.value
            if dtype.is_decimal() and len(close := search.close_calls(steps)):
                is_close = dialect.is_close_call(self.column, value, close)
                refusal = dialect.failure(search.too_many_digits, self.column, DOUBLE)
                value = case([(f"{is_close} AND {reading.units} IS NULL", refusal)], value)
            yield steps, value

    def _find(self, route: _Route, value: str) -> str:
        table, dialect = route.table, self.dialect
        firsts: dict[Any, int] = {}
        alike = np.array([firsts.setdefault(entry, row) for row, entry in enumerate(table)])
        texts = self.search.texts.to_list() if route.is_text else []
        searches = []
        for edges, rows in route.steps.through(alike).by_group():
            results = [table[row] for row in rows]
            if route.is_text:
                pairs = zip(edges, results, strict=False)
                found = {texts[code // 2]: result for code, result in pairs if code % 2}
                searches.append(dialect.match(value, found, results[-1]))
            else:
                searches.append(dialect.search(value, edges, results))
        return self._by_group(searches, dialect.choose)

    def _constants(self, table: tuple[Any, ...], rows: Ints) -> str:
        return self._by_group([table[row] for row in rows], self.dialect.search)

    def _by_group(
        self, results: list[Any], pick: Callable[[str, list[Any], list[Any]], str]
    ) -> str:
        runs = [(result, len(list(run))) for result, run in groupby(results)]
        lasts = np.cumsum([size for _, size in runs[:-1]], dtype=np.int64) - 1
        return pick(self.group or "", lasts.tolist(), [result for result, _ in runs])
