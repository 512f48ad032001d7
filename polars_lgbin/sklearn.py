"""A scikit-learn transformer. It needs the `sklearn` extra."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, Self

import numpy as np
import polars as pl
import sklearn
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from polars_lgbin.api import fit
from polars_lgbin.columns.floats import to_floats
from polars_lgbin.columns.from_pandas import (
    read_column,
    read_objects,
    with_declared_categories,
)
from polars_lgbin.columns.kinds import is_text
from polars_lgbin.columns.names import listed
from polars_lgbin.options import FrameOutput, Method, Missing, check_choice
from polars_lgbin.runtime.arrays import BLOCK_ROWS
from polars_lgbin.runtime.threads import parallel_map

# Nothing enforces an extra's minimum on a package that was installed by itself.
if tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 9):
    raise ImportError(
        f"LGBinDiscretizer needs scikit-learn 1.9 or later, not {sklearn.__version__},"
        " which loses the column names of Polars 2"
    )

_WEIGHTS = "sample_weight:"


class LGBinDiscretizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Bin each feature, as `polars_lgbin.fit` does. The fitted `Binner` is in `binner_`.

    The result is Float64, with NaN for missing values unless `missing` gives them a bin. `encode`
    is `"ordinal"` or `"onehot-dense"`. The columns of an array are called `x0`, `x1` and so on.
    """

    _read_as_text: frozenset[str] = frozenset()

    def __init__(
        self,
        max_bin: int = 255,
        *,
        min_data_in_bin: int = 3,
        method: Method = "greedy",
        encode: Literal["ordinal", "onehot-dense"] = "ordinal",
        missing: Missing = "auto",
        categorical: list[str] | None = None,
        min_frequency: float = 0.01,
        settings: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        self.max_bin = max_bin
        self.min_data_in_bin = min_data_in_bin
        self.method = method
        self.encode = encode
        self.missing = missing
        self.categorical = categorical
        self.min_frequency = min_frequency
        self.settings = settings

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        self._fit(X, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Any:
        return self._transform(self._fit(X, sample_weight))

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._transform(self._read(X, reset=False))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        check_is_fitted(self)
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        if self.encode == "ordinal":
            return names
        sizes = (len(self.binner_[column].labels) for column in self.binner_)
        return np.array(
            [
                f"{name}_{bin}"
                for name, size in zip(names, sizes, strict=True)
                for bin in range(size)
            ],
            object,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def _read(self, X: Any, reset: bool) -> pl.DataFrame:
        """Frames and arrays of objects keep their types, so that text and dates can be binned."""
        is_frame = isinstance(X, pl.DataFrame) or _is_pandas(X)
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

    def _fit(self, X: Any, sample_weight: ArrayLike | None) -> pl.DataFrame:
        """Returns `X` as it was read."""
        check_choice("encode", self.encode, Literal["ordinal", "onehot-dense"])
        options = self.get_params()
        del options["encode"]
        self._read_as_text = frozenset()
        frame = weighted = self._read(X, reset=True)
        if _is_pandas(X):
            dtypes = zip(frame.columns, X.dtypes, strict=True)
            options["categorical"] = with_declared_categories(self.categorical, dtypes)
        if sample_weight is not None:
            weights = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
            if weights.shape != (len(frame),):
                raise ValueError(
                    f"`sample_weight` must have shape ({len(frame)},), not {weights.shape}"
                )
            if not weights.any():
                raise ValueError("`sample_weight` must not be zero for every row")
            weighted, options["weights"] = (
                frame.with_columns(pl.Series(_WEIGHTS, weights)),
                _WEIGHTS,
            )
        self.binner_ = fit(weighted, frame.columns, **options)
        return frame

    def _transform(self, frame: pl.DataFrame) -> NDArray[np.float64]:
        output: FrameOutput = "index" if self.encode == "ordinal" else "one_hot"
        columns = self.binner_.transform(frame, output).get_columns()
        result = np.empty((len(columns), len(frame)))
        parallel_map(lambda at: np.copyto(result[at], to_floats(columns[at])), range(len(columns)))
        return result.T


def _is_pandas(X: Any) -> bool:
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
