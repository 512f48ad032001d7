"""The transform as one SELECT."""

from collections.abc import Sequence
from typing import Literal, cast

import polars as pl

from polars_lgbin.columns.floats import as_stored
from polars_lgbin.columns.kinds import describe
from polars_lgbin.export.dialects import ROW, Column, Dialect, failure, identifier
from polars_lgbin.frames.bins import CategoryBins, NumberBins
from polars_lgbin.frames.fitted import Fitted
from polars_lgbin.frames.segments import Segments
from polars_lgbin.options import check_choice

_MOST_BINS = 1_000_000
_LONGEST_CHAIN = 8


def select_bins(
    fitted: Fitted,
    table: str | Sequence[str],
    dialect_name: str,
    suffix: str | None,
    keep: Sequence[str],
) -> str:
    check_choice("dialect", dialect_name, Literal[Dialect, "postgresql"])
    dialect = cast(Dialect, dialect_name.removesuffix("ql"))
    size = sum(int(bins.applier().bin_counts.sum()) for bins in fitted.bins.values())
    if size > _MOST_BINS:
        raise ValueError(
            f"SQL is limited to {_MOST_BINS:,} bins in all, not {size:,};"
            " load `to_frame()` into a table and join on it"
        )
    kept = list(dict.fromkeys([*([keep] if isinstance(keep, str) else keep), *fitted.by]))
    selected = (
        [f"{ROW}.{identifier(name, dialect)}" for name in kept] if suffix is None else [f"{ROW}.*"]
    )
    taken = {*kept, *(() if suffix is None else fitted.bins)}
    conditions = _segment_conditions(fitted.segments, dialect) if fitted.segments else []
    for name, bins in fitted.bins.items():
        new = name + (suffix or "")
        if new in taken:
            raise ValueError(f"the result would hold {describe(new)} twice; pass another `suffix`")
        column = Column(name, bins.dtype, dialect)
        cases = [_bin_case(column, bins.only(group)) for group in range(bins.fitted.groups)]
        case = (
            _by_segment(fitted.segments, conditions, cases, dialect)
            if fitted.segments
            else cases[0]
        )
        selected.append(f"{case} AS {identifier(new, dialect)}")
    parts = [table] if isinstance(table, str) else table
    if not parts:
        raise ValueError("`table` must have a name")
    source = ".".join(identifier(part, dialect) for part in parts)
    return "SELECT\n  " + ",\n  ".join(selected) + f"\nFROM {source} AS {ROW}"


def _case(branches: list[tuple[str, object]], otherwise: object) -> str:
    if not branches:
        return str(otherwise)
    return (
        "CASE "
        + " ".join(f"WHEN {test} THEN {bin}" for test, bin in branches)
        + f" ELSE {otherwise} END"
    )


def _bin_case(column: Column, bins: NumberBins | CategoryBins) -> str:
    missing_bin = bins.applier().missing_bins[0]
    branches: list[tuple[str, object]] = [
        (column.is_missing, "NULL" if missing_bin < 0 else missing_bin)
    ]
    if isinstance(bins, CategoryBins):
        literals, value = column.literals(bins.fitted.values), column.value
        return _case(
            branches + [(f"{value} = {literal}", bin) for bin, literal in enumerate(literals, 1)], 0
        )

    for bin, special in enumerate(as_stored(bins.special_values, bins.dtype), len(bins.bounds)):
        branches.append((column.equals_number(special), bin))
    number, limits = column.number, column.limits(bins.fitted.uppers[:-1])

    def search(first: int, last: int) -> str:
        """A binary search, down to short chains."""
        if last - first <= _LONGEST_CHAIN:
            return _case([(f"{number} <= {limits[bin]}", bin) for bin in range(first, last)], last)
        middle = (first + last) // 2
        return _case(
            [(f"{number} <= {limits[middle]}", search(first, middle))], search(middle + 1, last)
        )

    return _case(branches, search(0, len(limits)))


def _segment_conditions(segments: Segments, dialect: Dialect) -> list[str]:
    tests = []
    for key in segments.keys:
        column = Column(key.name, key.dtype, dialect)
        literals, value = iter(column.literals(key.drop_nulls())), column.value
        tests.append(
            [
                f"{column.sql} IS NULL" if null else f"{value} = {next(literals)}"
                for null in key.is_null()
            ]
        )
    return [" AND ".join(row) for row in zip(*tests, strict=True)]


def _by_segment(
    segments: Segments, conditions: list[str], cases: list[str], dialect: Dialect
) -> str:
    first_key = Column(segments.keys.columns[0], pl.String(), dialect).sql
    otherwise = {
        "error": failure("a segment was not seen at fit: ", first_key, dialect),
        "null": "NULL",
        "overall": cases[-1],
    }[segments.unseen]
    return _case(list(zip(conditions, cases, strict=False)), otherwise)
