"""Working beside LightGBM: its parameter dicts, its models and its forced-bins file."""

import json

import lightgbm
import numpy as np
import polars as pl
import pytest
from real_lightgbm import QUIET, bin_column

import polars_lgbin as lgbin


@pytest.fixture
def features(flights):
    return flights.gather_every(40).select("dep_delay", "distance", "month", "air_time")


def lightgbm_bins(frame, params, path, **options):
    dataset = lightgbm.Dataset(frame, params=QUIET | params, **options).construct()
    dataset._dump_text(path)
    lines = path.read_text().splitlines()[-len(frame) :]
    return [tuple(map(int, line.strip(", ").split(","))) for line in lines]


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "binary", "num_leaves": 7},
        {"max_bins": "15", "subsample_for_bin": 500, "data_seed": 9},
        {"max_bin": 9, "max_bins": 30, "min_data_in_bin": 200, "seed": None},
        {"bin_construct_sample_cnt": 500, "random_state": 42},
        {"bin_construct_sample_cnt": 500, "seed": -3},
        {"bin_construct_sample_cnt": 500, "random_seed": 5, "random_state": 6},
        {"bin_construct_sample_cnt": 500, "seed": 42, "data_random_seed": 3},
        {"max_bin_by_feature": [4, 8, 5, 300], "use_missing": "false"},
        {"max_bin_by_feature": "4,8,5,300", "zero_as_missing": True},
    ],
)
def test_parameters_mean_what_they_do_to_lightgbm(features, tmp_path, params):
    expected = lightgbm_bins(features, params, tmp_path / "dump")
    for frame in (features, features.lazy()):
        assert lgbin.fit_like_lightgbm(frame, params).transform(features).rows() == expected


def test_categories_and_a_forced_bins_file(features, tmp_path):
    forced = [
        {"feature": 0, "bin_upper_bound": [15, 15, -3]},
        {"feature": 2, "bin_upper_bound": [3]},
    ]
    (tmp_path / "forced.json").write_text(json.dumps(forced))
    params = {"max_bin": 12, "forcedbins_filename": tmp_path / "forced.json"}
    expected = lightgbm_bins(features, params, tmp_path / "dump", categorical_feature=["month"])
    binner = lgbin.fit_like_lightgbm(features, params, "month")
    assert binner.transform(features).rows() == expected
    for named in ([2], "2", "name:month", ["month"]):
        assert lgbin.fit_like_lightgbm(features, params | {"cat_feature": named}) == binner


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_bins": 2.5}, "`max_bins` cannot be 2.5"),
        ({"use_missing": "maybe"}, "`use_missing` cannot be"),
        ({"max_bin_by_feature": [4]}, "1 values for 4 columns"),
        ({"categorical_feature": [9]}, "`categorical_feature` cannot be"),
        ({"forcedbins_filename": __file__}, "`forcedbins_filename` .* cannot be used"),
    ],
)
def test_bad_parameters(features, params, message):
    with pytest.raises(ValueError, match=message):
        lgbin.fit_like_lightgbm(features, params)


def test_a_model_on_the_bins_predicts_the_same(features):
    target = np.random.default_rng(0).normal(
        features["dep_delay"].fill_null(90) + features["month"]
    )
    params = QUIET | {"max_bin": 63, "deterministic": True, "force_col_wise": True}
    bins = lgbin.fit_like_lightgbm(features, params).transform(features)
    binned = pl.DataFrame([bins[raw.name].set(raw.is_null(), None) for raw in features])

    def predictions(frame, params):
        return lightgbm.train(params, lightgbm.Dataset(frame, target), 20).predict(frame)

    as_binned = params | {"min_data_in_bin": 1, "max_bin": 255}
    assert np.array_equal(predictions(binned, as_binned), predictions(features, params))


def test_lightgbm_keeps_our_bounds_at_the_max_bin_that_we_name(features, tmp_path):
    binner = features.lgbin.fit("dep_delay", max_bin=10)
    ours, path = set(binner["dep_delay"].bounds), tmp_path / "forced.json"
    max_bin = binner.write_forced_bins(path)

    def theirs(max_bin):
        column = features["dep_delay"]
        return set(
            bin_column(column, max_bin=max_bin, forcedbins_filename=path).bounds_or_categories
        )

    assert ours <= theirs(max_bin)
    assert not ours <= theirs(max_bin - 1)
    binner.write_forced_bins(path, ["other", "dep_delay"])
    assert [entry["feature"] for entry in json.loads(path.read_text())] == [1]
