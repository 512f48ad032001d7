"""A saved Binner as a whole: its version, its segments and its list of columns."""

import json
from typing import Any

import polars as pl

from polars_lgbin._bins.model import ColumnModel, FrameModel
from polars_lgbin._bins.segments import Segments
from polars_lgbin._core.dtypes import describe
from polars_lgbin._core.forks import check_polars_runs
from polars_lgbin._core.series import frame_of
from polars_lgbin._saving.columns import dump_column, load_column
from polars_lgbin._saving.migrations import VERSION, migrate
from polars_lgbin._saving.values import check_fields, dump_type, dump_values, load_type, load_values
from polars_lgbin.options import Unseen, check_choice, check_integer

FORMAT = "polars_lgbin.Binner"

_READ_BY_QUERIES = {"categories", "bins", "labels", "exact_bounds", "exact_special_values"}


def dump_model(model: FrameModel) -> str:
    """Write JSON with one line for each field.

    Plain indenting would give each number its own line.
    """

    def block(fields: dict[str, Any]) -> str:
        lines = (
            f'      "{key}": {json.dumps(value, allow_nan=False, ensure_ascii=False)}'
            for key, value in fields.items()
        )
        return "\n    {\n" + ",\n".join(lines) + "\n    }"

    segments = model.segments
    keys = [
        {"name": key.name, "dtype": dump_type(key.dtype), "values": dump_values(key)}
        for key in (segments.keys if segments else ())
    ]
    columns = (dump_column(name, column) for name, column in model.columns.items())
    return (
        f'{{\n  "format": "{FORMAT}",\n  "version": {VERSION},\n'
        f'  "unseen": "{segments.unseen if segments else "error"}",\n'
        f'  "by": [{",".join(map(block, keys))}],\n'
        f'  "columns": [{",".join(map(block, columns))}]\n}}\n'
    )


def load_model(text: str | bytes, origin: str) -> FrameModel:
    """Read and check a saved Binner. `origin` names the file or text in error messages."""
    try:
        document = json.loads(
            text, parse_constant=_refuse_constant, object_pairs_hook=_strict_object
        )
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{origin} is not valid JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{origin} is not a saved Binner: its `format` is not {FORMAT!r}")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"{origin} has format version {version}, which is newer than this release's {VERSION};"
            " upgrade polars_lgbin"
        )
    place = ""
    try:
        version = check_integer("version", version, 1)
        check_fields(document, "format", "version", "unseen", "by", "columns")
        if document["by"] or any(map(_needs_queries, document["columns"])):
            remedy = "load it before the fork, or start processes with the `spawn` method"
            check_polars_runs("loading this Binner", remedy)
        segments = _load_segments(document["by"], document["unseen"])
        columns: dict[str, ColumnModel] = {}
        for column in document["columns"]:
            name = column["name"]
            place = f" in {describe(name)}"
            if not isinstance(name, str) or name in columns or (segments and name in segments.keys):
                raise ValueError("its name must be text that nothing else has")
            migrate(column, version)
            columns[name] = load_column(column, segments.groups if segments else 1)
        if not columns:
            raise ValueError("it has no columns")
    except KeyError as error:
        raise ValueError(f"{origin} is damaged{place}: the field {error} is missing") from None
    except (
        AttributeError,
        TypeError,
        ValueError,
        OverflowError,
        pl.exceptions.PolarsError,
    ) as error:
        raise ValueError(f"{origin} is damaged{place}: {error}") from None
    return FrameModel(columns, segments)


def _needs_queries(column: dict[str, Any]) -> bool:
    """Whether loading a column runs Polars.

    Plain bounds do not, so they load in a forked process too.
    """
    return not _READ_BY_QUERIES.isdisjoint([*column, *column.get("monitor", ())])


def _load_segments(by: list[dict[str, Any]], unseen: Unseen) -> Segments | None:
    check_choice("unseen", unseen, Unseen)
    if by == []:
        return None
    keys = frame_of(
        [load_values(key["values"], load_type(key["dtype"])).alias(key["name"]) for key in by]
    )
    if keys.width < len(by) or keys.is_empty() or keys.is_duplicated().any():
        raise ValueError("`by` must list each segment once")
    return Segments(keys, unseen)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"it holds a bare {name}")


def _strict_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("an object repeats a field")
    return fields
