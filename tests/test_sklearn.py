"""`LGBinDiscretizer`."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import mixed
from polars.testing import assert_frame_equal
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from polars_lgbin.sklearn import LGBinDiscretizer


@parametrize_with_checks([LGBinDiscretizer(), LGBinDiscretizer(4, encode="onehot-dense")])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("convert", [lambda f: f, pl.DataFrame.to_pandas])
def test_frames_keep_names_and_kinds(convert):
    frame = mixed().select("x", "n", "g", "city", "time", "w")
    features = convert(frame.drop("w"))
    estimator = LGBinDiscretizer(4).set_output(transform="polars")
    expected = frame.lgbin.bin(max_bin=4, weights="w").drop("w").cast(pl.Float64)
    binned = estimator.fit_transform(features, sample_weight=frame["w"])
    assert_frame_equal(binned.fill_nan(None), expected)
    assert_frame_equal(estimator.transform(features), binned)
    with pytest.raises(ValueError, match="feature names"):
        estimator.transform(convert(frame.drop("x")))


@pytest.mark.parametrize("order", ["C", "F"])
def test_arrays(order):
    matrix = np.asarray(np.random.default_rng(0).normal(size=(70_000, 3)), order=order)
    estimator = LGBinDiscretizer(2, encode="onehot-dense").fit(matrix)
    assert list(estimator.get_feature_names_out(list("abc")))[:3] == ["a_0", "a_1", "b_0"]
    assert np.array_equal(estimator.transform(matrix)[:, 1::2], matrix > np.median(matrix, axis=0))


def test_a_grid_search_in_two_processes():
    features, target = load_breast_cancer(return_X_y=True)
    pipeline = make_pipeline(LGBinDiscretizer(encode="onehot-dense"), LogisticRegression())
    search = GridSearchCV(pipeline, {"lgbindiscretizer__max_bin": [1, 6]}, n_jobs=2, cv=3)
    search.fit(features, target)
    assert search.best_params_ == {"lgbindiscretizer__max_bin": 6}
    assert search.best_score_ > 0.9


def test_pandas_categories_and_blank_rows():
    frame = pd.DataFrame({"zip": pd.Categorical([10, 20, 20]), "city": list("aab"), "y": 1.0})
    estimator = LGBinDiscretizer().fit(frame)
    assert estimator.binner_["zip"].category_to_bin == {20: 1, 10: 2}
    row = pd.DataFrame([{"zip": 15, "city": np.nan, "y": None}])
    assert np.array_equal(estimator.transform(row), [[0, np.nan, np.nan]], equal_nan=True)
    with pytest.raises(TypeError, match="column 'city' must hold one type"):
        estimator.fit(frame.assign(city=["a", 1, 2.0]))
