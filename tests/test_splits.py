"""`cat_splits`, against its formula and against the root of a real LightGBM tree."""

import math

import numpy as np
import polars as pl
import pytest
from real_lightgbm import codes_of, root_split

x = pl.col("x")


def splits(frame, **options):
    return frame.select(x.lgbin.cat_splits("y", **options)).item().to_list()


def generated(categories, objective, seed=0, rows=5000):
    rng = np.random.default_rng(seed)
    codes = rng.choice(categories, rows, p=rng.dirichlet(np.full(categories, 3)))
    y = rng.normal(size=categories)[codes] + rng.normal(size=rows)
    frame = pl.DataFrame({"x": codes, "y": y if objective == "regression" else y > 0})
    return frame.with_columns(pl.when(pl.int_range(rows) % 50 > 0).then(x))


def assert_same_root(frame, objective, lightgbm_params=None, **options):
    shared = {"min_data_in_leaf": 20, **(lightgbm_params or {})}
    best = splits(frame, objective=objective, **shared, **options)[0]
    gain, left = root_split(frame["x"], frame["y"].cast(pl.Float64), objective, **shared)
    assert set(best["left"]) == left
    assert best["gain"] == pytest.approx(gain, rel=2e-5)  # LightGBM prints six digits.
    assert best["count"] == frame["x"].is_in(best["left"]).sum()


def test_few_categories_go_one_against_the_rest(run):
    frame = pl.DataFrame({"x": ["A", "A", "B", "C", None], "y": [1, 3, 10, 2, 4]})
    assert run(frame, lambda f: f.select(x.lgbin.cat_splits("y"))).item().to_list() == [
        {"left": ["B"], "count": 1, "gain": pytest.approx(36 / 1 + 36 / 4)},
        {"left": ["A"], "count": 2, "gain": pytest.approx(16 / 2 + 16 / 3)},
        {"left": ["C"], "count": 1, "gain": pytest.approx(4 / 1 + 4 / 4)},
    ]
    assert [split["left"] for split in splits(frame, min_data_in_leaf=2)] == [["A"]]


def test_many_categories_give_prefixes_from_both_ends():
    frame = pl.DataFrame({"x": np.arange(5).repeat([100, 60, 60, 100, 100])}).with_columns(y=x)
    assert sorted(split["left"] for split in splits(frame)) == [[0], [0, 1, 2], [4], [4, 3]]
    assert sorted(split["left"] for split in splits(frame, max_cat_threshold=1)) == [[0], [4]]


@pytest.mark.parametrize("objective", ["regression", "binary"])
@pytest.mark.parametrize("categories", [2, 3, 4, 9, 80])
@pytest.mark.parametrize("seed", range(3))
def test_generated_data_against_lightgbm(objective, categories, seed):
    assert_same_root(generated(categories, objective, seed), objective, method="lightgbm")


def test_split_options_against_lightgbm():
    params = {"cat_smooth": 60, "cat_l2": 2, "max_cat_threshold": 9, "min_data_per_group": 150}
    assert_same_root(generated(40, "regression"), "regression", params, min_frequency=0)


@pytest.mark.parametrize("objective", ["regression", "binary"])
@pytest.mark.parametrize("column", ["origin", "carrier", "dest"])
def test_flights_against_lightgbm(flights, objective, column):
    flown = flights.drop_nulls("arr_delay")
    delay = flown["arr_delay"]
    frame = pl.DataFrame(
        {"x": codes_of(flown[column]), "y": delay > 15 if objective == "binary" else delay}
    )
    assert_same_root(frame, objective, method="lightgbm")


def test_a_group_equals_that_group_alone(run):
    parts = [generated(count, "regression", rows=900).with_columns(g=count) for count in (1, 3, 12)]
    grouped = run(
        pl.concat(parts), lambda f: f.group_by("g").agg(x.lgbin.cat_splits("y")).sort("g")
    )
    assert grouped["x"].to_list() == [splits(part) for part in parts]


def test_weights_equal_repeated_rows():
    frame = generated(9, "binary").with_columns(w=pl.int_range(pl.len()) % 3)
    repeated = frame[np.arange(len(frame)).repeat(frame["w"])]
    assert splits(frame, objective="binary", weights="w") == splits(repeated, objective="binary")


def test_nothing_to_split(run):
    frame = pl.DataFrame({"x": ["a", "b"], "y": [1, 1]})
    assert [split["gain"] for split in splits(frame, objective="binary")] == [0, 0]
    assert splits(frame.head(1)) == splits(frame.clear()) == []
    assert run(frame.clear(), lambda f: f.group_by("y").agg(x.lgbin.cat_splits("y"))).is_empty()


@pytest.mark.parametrize(
    ("target", "objective", "message"),
    [
        ([1.0, None], "regression", "must not be null or NaN"),
        ([1.0, math.nan], "binary", "must not be null or NaN"),
        ([1, 2], "binary", "must be 0 or 1, or Boolean"),
        (["a", "b"], "regression", "must be numbers or Booleans"),
    ],
)
def test_bad_targets(target, objective, message):
    with pytest.raises((TypeError, ValueError), match=f"`target` .column 'y'. {message}"):
        splits(pl.DataFrame({"x": ["a", "b"], "y": target}), objective=objective)
