"""One column's entry in an output table, in SQL."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_lgbin.export.column_search import ColumnSearch
from polars_lgbin.export.dialects import DOUBLE, SQL_TYPES, Dialect, Layers, Reading, Table, case
from polars_lgbin.export.steps import Steps
from polars_lgbin.runtime.arrays import Ints


class _Route(NamedTuple):
    """The types that agree on this share one search."""

    steps: Steps
    table: Table
    is_text: bool


@dataclass(frozen=True)
class SqlLookup:
    search: ColumnSearch
    table_for: Callable[[pl.DataType], pl.Series]
    """The output table, for a column of some type."""
    dialect: Dialect
    column: str
    group: str = ""
    """The name of the row's group, which is NULL for a segment that has no bins."""

    def write(self, new_name: Callable[[], str]) -> tuple[Layers, str]:
        """The values to read from each row, and the result in terms of them."""
        model, dialect, column = self.search.model, self.dialect, self.column
        own_table = self.table_for(model.dtype)
        readings = dialect.readings(column, model.dtype, self.search.decimal)
        routes: dict[_Route, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        branches = [(f"{self.group} IS NULL", "NULL")] if self.group else []
        missing = self._constants(tuple(own_table), model.layout.missing_rows)
        for reading in readings:
            if not self.search.accepts(reading.dtype):
                continue
            table = tuple(self.table_for(reading.dtype) if dialect.has_column_types else own_table)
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
        sql_type = SQL_TYPES[own_table.dtype.to_python()]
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
        steps, table = route.steps.through(_alike(route.table)), route.table
        if route.is_text:
            return self.dialect.match(value, self.search.texts.to_list(), steps, table, self.group)
        return self.dialect.search(value, steps, table, self.group)

    def _constants(self, table: Table, rows: Ints) -> str:
        """Each group's entry, found by a search for the group's number."""
        groups = np.arange(len(rows))
        steps = Steps(groups.astype(object), groups, rows).through(_alike(table))
        return self.dialect.search(self.group, steps, table, "")


def _alike(table: Table) -> Ints:
    """For each row, the first with the same entry."""
    firsts: dict[Any, int] = {}
    return np.array([firsts.setdefault(entry, row) for row, entry in enumerate(table)])
