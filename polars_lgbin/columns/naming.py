"""Arguments that name one column or several."""

from collections.abc import Iterable
from typing import Any


def listed(columns: Any) -> list[Any]:
    """None stands for no column, and a name or a selector for itself."""
    if columns is None:
        return []
    is_many = isinstance(columns, Iterable) and not isinstance(columns, str)
    return list(columns) if is_many else [columns]
