"""What the query needs from a SQL engine, and the spellings that most of them share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import polars as pl
import sqlglot
from sqlglot import exp

from polars_lgbin.export.column_search import FLOAT_DIGITS, NANOSECONDS
from polars_lgbin.export.steps import Steps
from polars_lgbin.runtime.arrays import Floats

ROW = "source"
"""The table's alias. Without one, SQLite would read an unknown column's name as text."""
DOUBLE = "DOUBLE PRECISION"
SQL_TYPES: dict[type, str] = {int: "INTEGER", float: DOUBLE, str: "TEXT"}

Table: TypeAlias = tuple[Any, ...]
"""An output table, as Python's values."""
Layers: TypeAlias = list[dict[str, str]]
"""Named expressions that are worked out once for each row. Each may use the layers before it."""


@dataclass(frozen=True)
class Reading:
    """How to read a column of some SQL types. It must be valid SQL for a column of any other."""

    dtype: pl.DataType
    """The type that Polars would read."""
    applies: str
    value: str
    """A double, text, or the whole number of `unit`s in a temporal value."""
    units: str = "NULL"
    """An integer or Decimal as its whole number of units, or NULL where it has none."""
    unit: pl.DataType = NANOSECONDS


class Dialect(ABC):
    name: ClassVar[str]
    most_columns: ClassVar[int]
    units_held_as: ClassVar[pl.DataType] = pl.Int128()
    brackets: ClassVar[str] = "[]"
    has_nan: ClassVar[bool] = True
    has_column_types: ClassVar[bool] = True
    """Without them, labels are those of the fitted type, so that each bin has only one."""

    def __init__(self) -> None:
        self._writer = sqlglot.Dialect.get_or_raise(self.name).generator()

    @abstractmethod
    def readings(self, column: str, fitted: pl.DataType, decimal: pl.Decimal) -> list[Reading]:
        """A row takes the first that applies. Decimals count the units of `decimal`."""

    @abstractmethod
    def type_of(self, column: str) -> str: ...

    @abstractmethod
    def error(self, message: str) -> str:
        """An expression that fails, when a row reaches it, with the text of `message`."""

    @abstractmethod
    def search(self, value: str, steps: Steps, table: Table, group: str) -> str:
        """The entry of `table` that `steps` give for `value` in `group`."""

    @abstractmethod
    def match(self, value: str, texts: list[str], steps: Steps, table: Table, group: str) -> str:
        """As `search`, for text. Text `i` counts as `2 * i + 1`."""

    def folded(self, name: str) -> bytes:
        """Equal for the names that the engine cannot tell apart. Most ignore ASCII case."""
        return name.encode().lower()

    def failure(self, message: str, beside: str, sql_type: str) -> str:
        """`beside` comes from the row, which keeps planners from working the failure out early."""
        shown = f"{self.text(message + ': ')} || COALESCE(CAST({beside} AS TEXT), 'NULL')"
        return f"CAST({self.error(shown)} AS {sql_type})"

    def identifier(self, name: str) -> str:
        return self._writer.sql(exp.Identifier(this=check_no_nul(name), quoted=True))

    def text(self, value: str) -> str:
        return self._writer.sql(exp.Literal.string(check_no_nul(value)))

    def double(self, value: float) -> str:
        return f"CAST('{value!r}' AS {DOUBLE})"

    def literal(self, value: Any) -> str:
        if isinstance(value, float):
            return self.double(value)
        return "NULL" if value is None else self.text(value) if type(value) is str else str(value)

    def array(self, numbers: list[Any], sql_type: str) -> str:
        listed = ",".join("NULL" if number is None else repr(number) for number in numbers)
        return f"CAST('{self.brackets[0]}{listed}{self.brackets[1]}' AS {sql_type}[])"

    def is_close_call(self, column: str, number: str, close: Floats) -> str:
        """Whether a decimal column has more digits than its double, which is among `close`."""
        digits = f"length(trim(replace(CAST({column} AS TEXT), '.', ''), '-0'))"
        position = f"array_position({self.array(close.tolist(), DOUBLE)}, {number})"
        return f"{digits} > {FLOAT_DIGITS} AND {position} > 0"

    def column(self, name: str, alias: str) -> str:
        """A column of the table. `alias` is a name that the query has set aside for it."""
        return f"{ROW}.{self.identifier(name)}"

    def select(
        self,
        table: str,
        kept: list[str],
        aliases: dict[str, str],
        shared: Layers,
        outputs: dict[str, tuple[Layers, str]],
    ) -> str:
        """Each output is a subquery on its row, so an outer WHERE can still use an index."""
        selected = list(kept)
        for name, (own, result) in outputs.items():
            rows = ""
            for layer in stacked(shared, own):
                # An OFFSET keeps the engine from copying each expression to wherever it is used.
                listed = ", ".join([*named(layer), *["*"] * bool(rows)])
                rows = f" FROM (SELECT {listed}{rows} LIMIT 1 OFFSET 0) AS layer"
            selected.append(f"(SELECT {result}{rows}) AS {name}")
        return "SELECT\n  " + ",\n  ".join(selected) + f"\nFROM {table} AS {ROW}"


def case(branches: Sequence[tuple[str, str]], otherwise: str = "NULL") -> str:
    if not branches:
        return otherwise
    tests = " ".join(f"WHEN {test} THEN {result}" for test, result in branches)
    return f"CASE {tests} END" if otherwise == "NULL" else f"CASE {tests} ELSE {otherwise} END"


def named(layer: dict[str, str]) -> list[str]:
    return [f"{expression} AS {name}" for name, expression in layer.items()]


def stacked(*stacks: Layers) -> Layers:
    """The layers of stacks that do not depend on each other, side by side."""
    merged: Layers = [{} for _ in range(max(map(len, stacks), default=0))]
    for stack in stacks:
        for into, layer in zip(merged, stack, strict=False):
            into.update(layer)
    return merged


def decimal_digits(text: str, scale: int) -> str:
    """From a decimal's text, that of its whole number of units; NULL if it has further places."""
    places = f"split_part({text}, '.', 2)"
    digits = f"split_part({text}, '.', 1) || rpad({places}, {scale}, '0')"
    return case([(f"length(rtrim({places}, '0')) <= {scale}", digits)])


def check_no_nul(value: str) -> str:
    if "\0" in value:
        raise ValueError(f"{value!r} holds a NUL character, which SQL text cannot")
    return value
