"""`Binner.merge`, against brute force and optbinning."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from brute_force import best_cuts
from frames import mixed
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn.datasets import load_breast_cancer

from polars_lgbin import Binner, LightGBM
from polars_lgbin.runtime import payback

TRENDS = ["auto", "ascending", "descending", "peak", "valley", "any"]
FLIGHT_COLUMNS = ["dep_delay", "distance", "sched_dep_time", "air_time", "flight"]
TARGETS = {"binary": [0, 1], "number": [-2, 0, 1, 5], "none": [0]}

limits = st.fixed_dictionaries(
    {
        "max_bin": st.integers(1, 8),
        "min_share": st.sampled_from([0, 0, 0.05, 0.1, 0.25, 0.5]),
        "min_events": st.sampled_from([0, 0, 1, 3]),
        "trend": st.sampled_from(TRENDS),
    }
)


def random_rows(seed, size, kind):
    """Small counts give ties, pure bins and empty ones. -1 is special."""
    rng = np.random.default_rng(seed)
    rows = [
        (x, y, weight)
        for x in [*range(size), -1, None]
        for y in [*TARGETS[kind], *[None] * (kind != "none")]
        if (weight := rng.choice([0, 0, 1, 1, 2, 2.5, 4, 9]))
    ]
    anchors = [(None, y, 1) for y in TARGETS[kind]] if seed % 4 or kind == "number" else [(0, 0, 1)]
    return pl.DataFrame(rows + anchors, {"x": pl.Int64, "y": pl.Int64, "w": float}, orient="row")


def sums(frame, x):
    own = frame.filter(pl.col("x").eq_missing(x)).drop_nulls("y")
    return own["w"].sum(), (own["w"] * own["y"]).sum()


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("kind", TARGETS)
@settings(max_examples=200)
@given(seed=st.integers(0, 10**6), size=st.integers(1, 8), limits=limits)
def test_the_result_is_that_of_brute_force(kind, seed, size, limits):
    frame = random_rows(seed, size, kind)
    binner = Binner.from_bounds({"x": range(size - 1)}, special_values=[-1])
    merged = binner.merge(frame, None if kind == "none" else "y", weights="w", **limits)
    bins, apart = [sums(frame, x) for x in range(size)], [sums(frame, x) for x in (-1, None)]
    assert merged["x"].bounds[:-1] == [cut - 1 for cut in best_cuts(bins, apart, kind, **limits)]
    assert merged["x"].labels[-1] == "-1"
    assert merged == merged.measure(frame, None if kind == "none" else "y", weights="w")


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("kind", ["binary", "number"])
@settings(max_examples=50)
@given(seed=st.integers(0, 10**6), size=st.integers(2, 7), limits=limits)
def test_categories_are_joined_in_the_order_of_their_means(kind, seed, size, limits):
    frame = random_rows(seed, size, kind).filter(pl.col("x").ne_missing(-1))
    filled = [x for x in range(size) if sums(frame, x)[0]]
    frame = frame.filter(pl.col("x").is_in(filled).fill_null(True))
    binner = frame.lgbin.fit("x", categorical="x")
    order = sorted(binner["x"].categories, key=lambda x: sums(frame, x)[1] / sums(frame, x)[0])
    merged = binner.merge(frame, "y", weights="w", **limits)["x"]
    bins, rule = [sums(frame, x) for x in order], limits | {"trend": "ascending"}
    cuts = best_cuts(bins, [sums(frame, None)], kind, **rule)
    expected = [set(order[start:stop]) for start, stop in pairwise([0, *cuts, len(order)])]
    assert [set(each) for each in merged.bin_to_categories.values()] == expected[: len(order)]


@pytest.mark.parametrize("trend", TRENDS)
@pytest.mark.parametrize("target", ["late", "arr_delay", None])
def test_both_routes_agree_on_many_bins(flights, monkeypatch, trend, target):
    frame = flights.gather_every(29).with_columns(late=pl.col("arr_delay") > 15)
    binner, results = frame.lgbin.fit([*FLIGHT_COLUMNS, "dest"], min_frequency=0), []
    for compiled in (False, True):
        monkeypatch.setattr(payback, "always", compiled)
        results.append(binner.merge(frame, target, trend=trend, min_share=0.02))
    assert results[0] == results[1]


def real_columns(flights):
    sample = flights.drop_nulls("arr_delay").gather_every(11)
    for name in FLIGHT_COLUMNS:
        yield sample.select(x=pl.col(name).cast(float), y=pl.col("arr_delay") > 15)
    data, target = load_breast_cancer(return_X_y=True)
    for at in (0, 1, 8, 9, 21):
        yield pl.DataFrame({"x": data[:, at], "y": target == 0})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("trend", ["ascending", "descending", "peak", "valley"])
def test_the_information_value_is_never_below_optbinnings(flights, trend):
    from optbinning import OptimalBinning

    equal = 0
    for frame in real_columns(flights):
        fine = frame.lgbin.fit("x", max_bin=14, round_bounds=False)
        ours = fine.merge(frame, "y", max_bin=6, trend=trend).table()["iv"].sum()
        solver = OptimalBinning(
            user_splits=fine["x"].bounds[:-1],
            max_n_bins=6,
            min_bin_size=0.05,
            monotonic_trend=trend,
        )
        table = solver.fit(frame["x"].to_numpy(), frame["y"].cast(int).to_numpy()).binning_table
        table.build()
        assert ours >= table.iv - 1e-12
        equal += ours == pytest.approx(table.iv)
    assert equal >= 5


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("target", ["flag", "n", None])
@pytest.mark.parametrize("unseen", ["error", "null", "overall"])
def test_each_segment_is_merged_by_itself(target, unseen):
    frame = mixed(900)
    options = {"weights": "w", "special_values": [3], "max_bin": 30}
    binner = frame.lgbin.fit(["x", "city", "day", "grade"], "g", unseen=unseen, **options)
    merged = binner.merge(frame, target)
    for key in ["north", None]:
        rows = frame.filter(pl.col("g").eq_missing(key))
        assert merged.segment(key) == binner.segment(key).merge(rows, target)
    if unseen == "overall":
        assert merged.segment("new") == binner.segment("new").merge(frame, target)


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    age, grade = (
        rng.integers(18, 80, 5000),
        rng.choice(6, 5000, p=[0.005, 0.3, 0.3, 0.2, 0.19, 0.005]),
    )
    risk = 0.05 + ((age - 50) / 70) ** 2 + np.array([0, 0, 0.2, 0.1, 0.3, 0.3])[grade]
    grades = pl.Series(list("ABCDEF"), dtype=pl.Enum(list("ABCDEF"))).gather(grade)
    return pl.DataFrame(
        {"age": age, "grade": grades, "w": rng.random(5000), "bad": rng.random(5000) < risk}
    )


def test_settings_for_single_columns(loans):
    own = {"age": {"trend": "valley", "max_bin": 5}, "grade": {"trend": "ascending"}}
    merged = loans.lgbin.fit(["age", "grade"]).merge(loans, "bad", settings=own)
    assert merged.summary().select("bins", "trend").rows() == [(5, "valley"), (3, "ascending")]
    assert merged["grade"].bin_to_categories == {0: ["A", "B"], 1: ["C", "D"], 2: ["E", "F"]}
    free = loans.lgbin.fit("grade").merge(loans, "bad")["grade"].category_to_bin
    assert free["B"] < free["D"] < free["C"]


def test_unseen_categories_go_with_the_rare_or_else_the_most_average():
    frame = pl.DataFrame({"c": ["a"] * 90 + ["b"] * 10, "y": [0, 0, 0, 0, 1] * 18 + [1] * 9 + [0]})
    new = pl.DataFrame({"c": ["a", "b", "new", None]})
    assert frame.lgbin.fit().merge(frame, "y").transform(new)["c"].to_list() == [0, 1, 0, None]
    rare = frame.lgbin.fit(min_frequency=0.2, max_cat_to_onehot=0).merge(frame, "y")
    assert rare.transform(new)["c"].to_list() == [0, 1, 1, None]
    special = frame.lgbin.fit(special_values=["a"], missing="bin").merge(frame, "y")
    assert special["c"].labels == ["b, (other)", "a", "(missing)"]


@pytest.mark.parametrize("target", ["bad", pl.col("bad").cast(int) == 1, pl.nth(3), pl.nth(3) > 0])
def test_the_target_and_weights_leave_the_features(loans, target):
    binner = loans.lgbin.fit()
    assert binner.merge(loans, target, weights="w").columns == ["age", "grade"]
    assert binner.measure(loans, target).columns == ["age", "grade", "w"]
    assert binner.merge(loans, target).transform(loans, "woe")["bad"].equals(loans["bad"])
    with pytest.raises(ValueError, match=r"only \['bad'\], which the target"):
        binner.select("bad").merge(loans, target)


def test_a_series_is_known_by_its_name_and_weights_may_read_a_feature(loans):
    binner, by_age = loans.lgbin.fit(), pl.when(pl.col("age") > 50).then(2).otherwise(1)
    assert binner.merge(loans, loans["bad"], weights=loans["w"]).columns == ["age", "grade"]
    assert binner.merge(loans, "bad", weights=by_age).columns == ["age", "grade", "w"]


def test_an_enum_that_is_merged_out_of_its_order_has_no_trend():
    frame = pl.DataFrame(
        {"e": pl.Series(list("ABCD") * 9, dtype=pl.Enum(list("ABCD"))), "y": [9, 1, 9, 2] * 9}
    )
    merged = frame.lgbin.fit("e").merge(frame, "y", max_bin=2)
    assert merged.summary()["trend"].item() is None
    assert merged.table()["bin"].to_list() == [0, 1, None]


def test_weights_count_as_rows_at_any_scale(loans):
    frame = loans.with_columns(w=(pl.col("w") * 4).cast(int)).filter(pl.col("w") > 0)
    binner = frame.lgbin.fit(["age", "grade"], weights="w")
    repeated = frame[np.arange(len(frame)).repeat(frame["w"])]
    expected = binner.merge(repeated, "bad", weights=False)
    assert_frame_equal(binner.merge(frame, "bad").table(), expected.table(), check_dtypes=False)
    tiny = binner.merge(frame, "bad", weights=pl.col("w") / pl.col("w").sum())
    assert tiny.to_frame().equals(expected.to_frame())


def test_even_bins_have_a_hard_floor(flights):
    binner = flights.lgbin.fit("dep_delay", max_bin=20, min_data_in_bin=30_000)
    assert binner.summary(flights)["smallest_share"].item() < 0.085
    even = flights.lgbin.fit("dep_delay").merge(flights, max_bin=20, min_share=0.085).summary()
    assert even["smallest_share"].item() >= 0.085
    assert even["bins"].item() >= 8


def test_a_share_that_is_just_met():
    frame = pl.DataFrame({"x": [0] * 7 + [1] * 93})
    assert frame.lgbin.fit().merge(frame, min_share=0.07)["x"].bounds[:-1] == [0.5]
    assert frame.lgbin.fit().merge(frame, min_share=0.0701)["x"].bounds[:-1] == []


def test_a_target_far_from_zero_or_constant(loans):
    binner, far = loans.lgbin.fit("age"), (loans["age"] // 30 + 1e9).alias("far")
    assert binner.merge(loans, far)["age"].bounds[:-1] == [29.5, 59.5]
    assert binner.merge(loans, pl.lit(0.1), weights="w")["age"].bounds[:-1] == []


@pytest.mark.usefixtures("kernels")
def test_over_512_bins_are_pooled_first():
    frame = pl.DataFrame({"x": np.arange(20_480)}).with_columns(
        y=(pl.col("x") >= 5120) * 2 + pl.col("x") % 2
    )
    binner = frame.lgbin.fit("x", max_bin=5120)
    assert binner.merge(frame, frame["y"])["x"].bounds[:-1] == [5119.5]
    assert len(binner.merge(frame, max_bin=5000, min_share=0)["x"].bounds) == 512


@pytest.mark.parametrize("options", [{}, {"use_missing": False}])
def test_lightgbms_missing_rows_stay_where_they_are(options):
    frame = pl.DataFrame(
        {"x": [None, 0, 1, 2, 3, 4] * 20, "y": [0, 0, 0, 0, 1, 1] * 19 + [1, 1, 1, 1, 0, 0]}
    )
    merged = frame.lgbin.fit("x", method=LightGBM(**options)).merge(frame, "y")
    assert merged.transform(frame)["x"].head(6).to_list() == [0 if options else 2, 0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("text", {}, r"not text; .* `pl.col\('text'\) == 'bad'`"),
        ("coded", {}, r"two values 1 and 2, .* `pl.col\('coded'\) == 2`"),
        ("bda", {}, "`target` names 'bda'.*did you mean 'bad'"),
        (pl.lit(None), {}, "no row with a target"),
        (pl.col("bad", "w"), {}, "`target` must be one column"),
        (pl.Series([0, 1]), {}, "`target` must have 5,000 values"),
        (pl.lit(1e200), {}, "must not exceed 1e"),
        ("bad", {"weights": -pl.col("w")}, "`weights` .* must not be negative"),
        ("bad", {"trend": "up"}, "`trend` must be one of"),
        ("bad", {"min_share": 5}, "`min_share` must be from 0 to 1"),
        ("bad", {"max_bin": 0}, "`max_bin` must be from 1"),
        ("bad", {"settings": {"aeg": {}}}, "names 'aeg'.*did you mean 'age'"),
        ("bad", {"settings": {"age": {"max_bins": 3}}}, "'age'.*did you mean 'max_bin'"),
        ("bad", {"settings": {"city": {"trend": "peak"}}}, "'city'.* no order"),
    ],
)
def test_bad_input(loans, target, options, message):
    frame = loans.with_columns(
        text=pl.when("bad").then(pl.lit("bad")).otherwise(pl.lit("good")),
        coded=pl.col("bad") + 1,
        city=pl.col("grade").cast(str),
    )
    with pytest.raises((TypeError, ValueError, pl.exceptions.ColumnNotFoundError), match=message):
        frame.lgbin.fit(["age", "city"]).merge(frame, target, **options)
