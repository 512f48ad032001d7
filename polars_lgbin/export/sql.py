"""The transform as one SELECT."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count
from typing import Literal

import numpy as np
import polars as pl

from polars_lgbin.apply.frame_applier import FrameApplier
from polars_lgbin.columns.kinds import describe, errors_about
from polars_lgbin.columns.names import unused_prefix
from polars_lgbin.export.column_search import UNSEEN_SEGMENT, ColumnSearch
from polars_lgbin.export.dialects import ROW, Dialect, Layers, stacked
from polars_lgbin.export.duckdb_dialect import DuckDB
from polars_lgbin.export.postgres_dialect import Postgres
from polars_lgbin.export.sql_lookup import SqlLookup
from polars_lgbin.export.sql_values import sql_values
from polars_lgbin.export.sqlite_dialect import SQLite
from polars_lgbin.model.frame_model import FrameModel
from polars_lgbin.model.segments import Segments
from polars_lgbin.options import check_choice

_MOST_BINS = 1_000_000
_DIALECTS: dict[str, type[Dialect]] = {
    "duckdb": DuckDB,
    "postgres": Postgres,
    "postgresql": Postgres,
    "sqlite": SQLite,
}
_NOT_ONE_VALUE = {
    "one_hot": "gives a column for each bin; compare the index with each number instead",
    "interval": "is a struct, which SQL engines do not share; use 'label', or join on `table`",
}


def select_bins(
    applier: FrameApplier, table: str | Sequence[str], dialect_name: str, keep: Sequence[str]
) -> str:
    model, output, suffix = applier.model, applier.output, applier.suffix
    check_choice("dialect", dialect_name, Literal["duckdb", "postgres", "postgresql", "sqlite"])
    if output in _NOT_ONE_VALUE:
        raise ValueError(f"SQL cannot give `output={output!r}`, which {_NOT_ONE_VALUE[output]}")
    dialect = _DIALECTS[dialect_name]()
    parts = [table] if isinstance(table, str) else table
    if not parts or not all(parts):
        raise ValueError("`table` must have a name")
    kept = list(dict.fromkeys([*([keep] if isinstance(keep, str) else keep), *model.by]))
    new = {name: new for name, (new,) in applier.names.items()}
    read = list(dict.fromkeys([*kept, *model.columns]))
    _check_names(read, [*(kept if suffix is None else read), *new.values()], dialect)
    _check_size(model, len(kept) + len(new), dialect)

    prefix = unused_prefix(name.lower() for name in [*read, *new.values()])
    new_name = (dialect.identifier(f"{prefix}{number}") for number in count()).__next__
    aliases = {name: new_name() for name in (*model.by, *model.columns)}
    columns = {name: dialect.column(name, alias) for name, alias in aliases.items()}
    shared: Layers = []
    group = ""
    if model.segments:
        group = new_name()
        shared = _group_layers(model.segments, columns, dialect, new_name, group)
    outputs = {}
    for name, column in model.columns.items():
        search, table_for = ColumnSearch.of_bins(name, column), applier.appliers[name].table
        with errors_about(name):
            sql_type = None
            if output == "value":  # A result has one type, so that of the fit serves all columns.
                values, sql_type = sql_values(table_for(column.dtype), dialect.name)
                table_for = partial(_same, values)
            layers, result = SqlLookup(search, table_for, dialect, columns[name], group).write(
                new_name
            )
        result = f"CAST({result} AS {sql_type})" if sql_type else result
        outputs[dialect.identifier(new[name])] = layers, result
    selected = [f"{ROW}.{dialect.identifier(name)}" for name in kept]
    source = ".".join(map(dialect.identifier, parts))
    return dialect.select(
        source, selected if suffix is None else [f"{ROW}.*"], aliases, shared, outputs
    )


def _check_names(read: list[str], result: list[str], dialect: Dialect) -> None:
    if "" in read:
        raise ValueError(
            "SQL cannot name the column '', whose name is empty; rename it or leave it out"
        )
    for names, remedy in ((read, "rename one"), (result, "pass another `suffix`")):
        for first, second in _clashes(names, dialect):
            if first == second:
                raise ValueError(f"the result would hold {describe(first)} twice; {remedy}")
            raise ValueError(
                f"{dialect.name} cannot tell column {first!r} from {second!r}; {remedy}"
            )


def _clashes(names: list[str], dialect: Dialect) -> Iterable[tuple[str, str]]:
    seen: dict[bytes, str] = {}
    for name in names:
        if (folded := dialect.folded(name)) in seen:
            yield seen[folded], name
        seen[folded] = name


def _check_size(model: FrameModel, width: int, dialect: Dialect) -> None:
    if width > dialect.most_columns:
        raise ValueError(
            f"SQL for {dialect.name} is limited to {dialect.most_columns:,} columns, not {width:,};"
            " `select` fewer"
        )
    size = sum(int(column.layout.bin_counts.sum()) for column in model.columns.values())
    if size > _MOST_BINS:
        raise ValueError(
            f"SQL is limited to {_MOST_BINS:,} bins in all, not {size:,};"
            " load `to_frame()` into a table and join on it"
        )


def _group_layers(
    segments: Segments,
    columns: dict[str, str],
    dialect: Dialect,
    new_name: Callable[[], str],
    group: str,
) -> Layers:
    """Number each key, and look the numbers up together. The last layer holds `group`."""
    stacks, codes, known = [], [], []
    for key in segments.keys:
        search, rows = ColumnSearch.of_key(key)
        table = pl.Series(np.arange(search.nan_rows[0] + 1))
        with errors_about(key.name):
            lookup = SqlLookup(search, partial(_same, table), dialect, columns[key.name])
            layers, code = lookup.write(new_name)
        stacks.append(layers)
        codes.append(f"CAST({code} AS TEXT)")
        known.append(rows.astype(str))
    joined = new_name()
    texts = pl.Series([" ".join(row) for row in zip(*known, strict=True)])
    # Row 0 of this search is for any other text, and the rest follow the segments.
    steps = ColumnSearch.of_key(texts)[0].steps(pl.String(), pl.Int64())
    groups = (len(segments) if segments.unseen == "overall" else None, *range(len(segments)))
    found = dialect.match(joined, texts.to_list(), steps, groups, "")
    if segments.unseen == "error":
        shown = (f"COALESCE(CAST({columns[key]} AS TEXT), 'NULL')" for key in segments.keys.columns)
        failure = dialect.failure(UNSEEN_SEGMENT, " || ', ' || ".join(shown), "INTEGER")
        found = f"COALESCE({found}, {failure})"
    return [*stacked(*stacks), {joined: " || ' ' || ".join(codes)}, {group: found}]


def _same(table: pl.Series, dtype: pl.DataType) -> pl.Series:
    return table
