"""Bring a saved Binner of an earlier format version up to today's."""

from typing import Any

VERSION = 2


def migrate(document: dict[str, Any]) -> dict[str, Any]:
    for step in _STEPS[document["version"] - 1 :]:
        document = step(document)
    return document


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Version 1 compared every row as Float64, and its `leeway` only shortened labels."""
    columns = []
    for column in document["columns"]:
        column = dict(column)
        if "bounds" in column:
            del column["leeway"]
            column["bounds_as_float64"] = [True] * len(column["bounds"])
            column["special_values_as_float64"] = len(column["special_values"]) > 0
        columns.append(column)
    return document | {"version": 2, "columns": columns}


_STEPS = [_from_version_1]
