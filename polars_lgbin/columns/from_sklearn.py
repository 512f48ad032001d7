"""Read whatever scikit-learn hands an estimator as a DataFrame."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from polars_lgbin.columns.from_pandas import (
    read_column,
    read_objects,
)
from polars_lgbin.columns.kinds import is_text
from polars_lgbin.columns.names import listed
from polars_lgbin.runtime.arrays import BLOCK_ROWS
from polars_lgbin.runtime.threads import parallel_map


class FrameReader(BaseEstimator):  # type: ignore[misc]
    categorical: list[str] | None
    settings: Mapping[str, Mapping[str, Any]] | None
    _read_as_text: frozenset[str] = frozenset()

    def _read(self, X: Any, reset: bool) -> pl.DataFrame:
        """Frames and arrays of objects keep their types, so that text and dates can be binned."""
        if reset:
            self._read_as_text = frozenset()
        is_frame = isinstance(X, pl.DataFrame) or is_pandas(X)
        # NumPy would turn the numbers of a list into text, if there is text beside them.
        has_objects = not is_frame and np.asarray(X).dtype.kind in "OUT"
        X = validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=is_frame,
            dtype=object if has_objects else "numeric",
            ensure_all_finite=False,
        )
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(X.shape[1])])
        if isinstance(X, pl.DataFrame):
            return pl.DataFrame(dict(zip(names, X, strict=True)))
        columns = (column for _, column in X.items()) if is_frame else _by_column(X)
        return pl.DataFrame(
            {
                name: self._read_column(name, column, reset)
                for name, column in zip(names, columns, strict=True)
            }
        )

    def _read_column(self, name: str, column: Any, reset: bool) -> pl.Series:
        """Objects that are called categorical are text, whichever kinds one batch of them holds."""
        stored = getattr(column.dtype, "categories", column).dtype
        if reset:
            named = name in [item for item in listed(self.categorical) if isinstance(item, str)]
            named = (self.settings or {}).get(name, {}).get("categorical", named)
            if stored == np.object_ and (named or column.dtype == "category"):
                self._read_as_text |= {name}
        as_text = name in self._read_as_text
        if isinstance(column, np.ndarray):
            is_plain = stored != np.object_ and not as_text
            return pl.Series(column) if is_plain else read_objects(name, column.tolist(), as_text)
        if not as_text:
            return read_column(name, column, blank_is_null=not reset)
        with suppress(TypeError):  # A column that is all text is read much faster whole.
            if is_text((whole := read_column(name, column, blank_is_null=False)).dtype):
                return whole
        return read_objects(name, column.tolist(), as_text)


def is_pandas(X: Any) -> bool:
    return hasattr(X, "iloc") and X.ndim == 2


def _by_column(matrix: NDArray[Any]) -> NDArray[Any]:
    """The transpose, contiguous. Copying a few rows at a time keeps them in cache."""
    if matrix.flags.f_contiguous:
        return matrix.T
    result = np.empty(matrix.shape[::-1], matrix.dtype)
    step = max(64, BLOCK_ROWS // matrix.shape[1])

    def copy(start: int) -> None:
        result[:, start : start + step] = matrix[start : start + step].T

    parallel_map(copy, range(0, len(matrix), step))
    return result
