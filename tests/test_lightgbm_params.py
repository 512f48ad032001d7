"""Working beside LightGBM: its parameter dicts, its models and its forced-bins file."""

import json
import os
from contextlib import nullcontext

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
        {"max_bin_by_feature": np.array([4.0, 8.7, 5, 300]), "zero_as_missing": [np.True_]},
        {"max_bin": np.int8(5), "min_data_in_bin": np.array([50]), "seed": ""},
        {"max_bin": "'5'", "min_data_in_bin": "50 ", "use_missing": ""},
        {"max_bin": "", "max_bins": 5, "max_bin_by_feature": []},
    ],
)
def test_parameters_mean_what_they_do_to_lightgbm(features, tmp_path, params):
    expected = lightgbm_bins(features, params, tmp_path / "dump")
    for frame in (features, features.lazy()):
        assert lgbin.fit_like_lightgbm(frame, params).transform(features).rows() == expected


@pytest.fixture
def codes():
    """One column is named like the position of another."""
    return pl.DataFrame(np.random.default_rng(0).integers(0, 30, (900, 3)), ["a", "0", "c"])


@pytest.mark.parametrize(
    "value",
    [[-1], [9, 1], "0", ["0"], 0, np.int64(0), np.array([0, 2]), (0, 2), {0, 2}, "'0,,2'", "", []],
    ids=repr,
)
def test_forms_of_the_categorical_parameter(codes, tmp_path, value):
    params = {"cat_feature": value, "categorical_features": [1]}
    expected = lightgbm_bins(codes, params, tmp_path / "dump")
    assert lgbin.fit_like_lightgbm(codes, params).transform(codes).rows() == expected


@pytest.mark.parametrize("value", [[], "auto", None, [0], ["0"], [-1], [9], ["c", 0]], ids=repr)
@pytest.mark.filterwarnings("ignore:cat_feature in param dict is overridden")
def test_forms_of_the_categorical_argument(codes, tmp_path, value):
    params = {"cat_feature": [2]}
    expected = lightgbm_bins(codes, params, tmp_path / "dump", categorical_feature=value)
    assert lgbin.fit_like_lightgbm(codes, params, value).transform(codes).rows() == expected


def test_numpy_positions_and_selectors_as_the_argument(codes):
    expected = lgbin.fit_like_lightgbm(codes, {}, ["a"])
    for value in (np.array([0]), np.int64(0), pl.selectors.starts_with("a")):
        assert lgbin.fit_like_lightgbm(codes, {}, value) == expected


@pytest.mark.parametrize(
    "name", ["a b", "a\tb", "x=7", "'quoted", "it's", "é", "a,b#c", "no\N{NO-BREAK SPACE}break"]
)
def test_forced_bins_go_only_where_lightgbm_finds_them(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    binner = lgbin.Binner.from_bounds({"x": [3.25]})
    binner.write_forced_bins("plain")
    (tmp_path / "plain").rename(name)
    found = bin_column(pl.Series(range(99)), max_bin=5, forcedbins_filename=name)
    (tmp_path / name).unlink()
    is_read = 3.25 in found.bounds_or_categories
    with nullcontext() if is_read else pytest.raises(ValueError, match="LightGBM would ignore"):
        binner.write_forced_bins(name)
    assert (tmp_path / name).exists() == is_read


def test_lightgbm_drops_a_near_constant_column_that_we_bin():
    frame = pl.DataFrame({"rare": [0] * 990 + [1] * 10, "x": range(1000)})
    params = {"verbose": -1}
    dropped, kept = (
        lightgbm.Dataset(frame, params=params | more).construct().feature_num_bin(0)
        for more in ({}, {"feature_pre_filter": False})
    )
    assert (dropped, kept) == (0, len(lgbin.fit_like_lightgbm(frame, params)["rare"].bounds))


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
        ({"categorical_feature": ["day"]}, "`categorical_feature` cannot be"),
        ({"cat_feature": "0, 2"}, "LightGBM stops reading at a space"),
        ({"max_bin": " 5"}, "LightGBM stops reading at a space"),
        ({"max_bin": "1_0"}, "not an integer"),
        ({"forcedbins_filename": "my bins.json"}, "LightGBM would ignore"),
        (
            {"forcedbins_filename": os.path.relpath(__file__)},
            "`forcedbins_filename` .* cannot be used",
        ),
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
