"""Engines that can search an array, so that a column takes a few expressions at any size.

Thousands of comparisons would take DuckDB seconds to plan, and PostgreSQL's JIT longer to compile.
"""

from abc import abstractmethod
from typing import Any, ClassVar

from polars_lgbin.export.dialects import DOUBLE, SQL_TYPES, Dialect, Table
from polars_lgbin.export.steps import Steps, just_above


class ArrayDialect(Dialect):
    units_type: ClassVar[str]
    """The SQL type of whole numbers of units."""

    @abstractmethod
    def count_reached(self, value: str, ascending: list[Any], sql_type: str) -> str:
        """How many of the constants are at most `value`."""

    @abstractmethod
    def translate(self, value: str, numbers: dict[str, int]) -> str:
        """The number of the text `value`, or NULL."""

    @abstractmethod
    def pick(self, results: list[Any], at: str, sql_type: str) -> str:
        """The constant at a position that counts from 0."""

    def search(self, value: str, steps: Steps, table: Table, group: str) -> str:
        edges, rank = steps.edges[:-1], "0"
        if len(edges):
            sql_type = self.units_type if edges.dtype == object else DOUBLE
            rank = self.count_reached(value, just_above(edges).tolist(), sql_type)
        return self._look_up(rank, steps, table, group)

    def match(self, value: str, texts: list[str], steps: Steps, table: Table, group: str) -> str:
        codes = steps.edges[:-1].tolist()
        ranks = {texts[code // 2]: at for at, code in enumerate(codes) if code % 2}
        rank = f"COALESCE({self.translate(value, ranks)}, {len(codes)})" if ranks else "0"
        return self._look_up(rank, steps, table, group)

    def _look_up(self, rank: str, steps: Steps, table: Table, group: str) -> str:
        """`rank` is the position of the row's edge."""
        results = [table[row] for row in steps.results.tolist()]
        if len(set(results)) == 1:
            return self.literal(results[0])
        if steps.keys[-1] >= len(steps.edges):
            key = f"CAST({group} AS BIGINT) * {len(steps.edges)} + {rank}"
            rank = self.count_reached(key, (steps.keys[:-1] + 1).tolist(), "BIGINT")
        sql_type = next(SQL_TYPES[type(result)] for result in results if result is not None)
        return self.pick(results, rank, sql_type)
