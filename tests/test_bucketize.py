"""Applying bounds: their forms, missing values, outputs and column types."""

import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import bins_of, greedy_bounds
from strategies import SHAPES, columns, frame_of, large, numbers

x = pl.col("x")
INF, NAN = math.inf, math.nan


def apply(values, bounds, **options):
    return pl.DataFrame({"x": values}).select(x.lgbin.bucketize(bounds, **options))["x"]


def fit(column, *args, **options):
    return pl.DataFrame({"x": column}).select(x.lgbin.fit_bounds(*args, **options))["x"]


@pytest.mark.parametrize(
    "bounds",
    [
        [1, 2.5],
        (1, 2.5, INF),
        [Decimal(1), Decimal("2.5")],
        np.array([1, 2.5], np.float32),
        pl.Series([1, 2.5], strict=False),
        pl.Series([[1.0, 2.5, INF]]),
        pl.lit(pl.Series([[1.0, 2.5]], dtype=pl.Array(pl.Float64, 2))),
    ],
)
def test_forms_of_bounds(bounds):
    assert apply([-INF, 1.0, 1.5, 2.5, 3.0, INF], bounds).to_list() == [0, 0, 1, 1, 2, 2]


def test_bounds_are_copied():
    bounds = np.array([1.0, INF])
    binned = x.lgbin.bucketize(bounds)
    bounds[0] = 9
    assert frame_of([5]).select(binned).item() == 1


def test_null_bounds_give_null():
    assert apply([1, 2], pl.Series([None], dtype=pl.List(pl.Float64))).to_list() == [None, None]


@given(columns, st.lists(numbers, max_size=40))
def test_any_bounds_on_any_values(column, bounds):
    bounds.sort()
    column = (column + bounds) * (1 + 1000 // max(1, len(column + bounds)))
    assert apply(pl.Series(column, dtype=pl.Float64), bounds).to_list() == bins_of(column, bounds)


@pytest.mark.parametrize("shape", sorted(SHAPES.keys() - {"all missing"}))
@pytest.mark.parametrize("count", [3, 60_000])
def test_the_lookup_table_equals_a_binary_search(shape, count):
    values = large(shape)
    values = values[~np.isnan(values)]
    bounds = np.sort(values[:count])
    assert np.array_equal(apply(values, bounds, dtype=pl.UInt16), bounds.searchsorted(values))


@pytest.mark.parametrize(
    ("missing", "without_nan", "with_nan"),
    [("auto", None, 3), ("bin", 3, 3), ("null", None, None), ("lightgbm", 1, 3)],
)
def test_missing_values(missing, without_nan, with_nan):
    values = [5.0, None, NAN] * 400
    plain, marked = [-1, 1, INF], [-1.0, 1.0, INF, NAN]
    assert apply(values, plain, missing=missing).to_list() == [2, without_nan, without_nan] * 400
    assert apply(values, marked, missing=missing).to_list() == [2, with_nan, with_nan] * 400
    mixed = pl.DataFrame({"x": [None, NAN, None, 5.0], "b": [[-1.0, 1.0], marked] * 2})
    result = mixed.select(x.lgbin.bucketize("b", missing=missing))["x"]
    assert result.to_list() == [without_nan, with_nan, without_nan, 2]


@pytest.mark.parametrize("dtype", [pl.UInt8, pl.UInt16, pl.UInt32, pl.Int64])
def test_dtype(dtype):
    bins = apply(np.arange(2000), range(255), dtype=dtype)
    assert (bins.dtype, bins.max()) == (dtype, 255)


def test_intervals():
    assert apply([0, 5, None], [2.5], output="interval").to_list() == [
        {"bin": 0, "left": -INF, "right": 2.5},
        {"bin": 1, "left": 2.5, "right": INF},
        None,
    ]
    missing = apply([None, 1], [2.5], output="interval", missing="bin")[0]
    assert missing == {"bin": 2, "left": None, "right": None}


def test_labels_of_fixed_bounds_are_an_ordered_enum(run):
    binned = x.lgbin.bucketize([0.15, 7, 10], output="label", missing="bin")
    labels = run(frame_of([8, 0, None]), lambda frame: frame.select(binned))["x"]
    assert labels.dtype == pl.Enum(["(-inf, 0.15]", "(0.15, 7]", "(7, 10]", "(10, inf]", "missing"])
    assert labels.to_list() == ["(7, 10]", "(-inf, 0.15]", "missing"]


@given(st.lists(numbers, max_size=12))
def test_every_bin_has_a_label_of_its_own(bounds):
    labels = apply([0.0], [*sorted(bounds), INF], output="label").dtype.categories
    assert labels.n_unique() == len(bounds) + 1


def test_labels_of_a_fit_are_short():
    labels = frame_of(large("normal", 1000)).select(x.lgbin.bin(10, output="label"))["x"]
    assert labels.str.len_chars().max() <= len("(-1.2345, -0.12345]")


@pytest.mark.parametrize(
    ("values", "label"),
    [
        ([date(2024, 1, 1), date(2024, 1, 2)], "(-inf, 2024-01-01]"),
        ([datetime(2024, 1, 1), datetime(2024, 1, 3)], "(-inf, 2024-01-02]"),
        (
            pl.Series([datetime(2024, 1, 1), datetime(2024, 1, 2)], dtype=pl.Datetime("ns")),
            "(-inf, 2024-01-01 12:00:00]",
        ),
        (
            pl.Series([datetime(2024, 1, 1), datetime(2024, 1, 2)]).dt.replace_time_zone(
                "Asia/Tokyo"
            ),
            "(-inf, 2024-01-01 12:00:00 JST]",
        ),
        ([timedelta(hours=1), timedelta(hours=2)], "(-inf, 1h 30m]"),
        ([time(9), time(10)], "(-inf, 09:30:00]"),
    ],
)
def test_temporal_labels(values, label):
    frame = pl.DataFrame({"x": values})
    assert frame.select(x.lgbin.bin(2, 1, output="label"))["x"][0] == label
    if frame["x"].dtype == pl.Datetime("ns"):  # A plain float also holds these 119 ns.
        label = label.replace("]", ".000000119]")
    assert apply(values, fit(values, 2, 1), output="label")[0] == label


def test_labels_of_dates_beyond_the_calendar():
    assert apply([date(2024, 1, 1)], [1e300], output="label")[0] == "(-inf, 1e+300]"


@pytest.mark.parametrize("counting", ["auto", "memory", "polars"])
@pytest.mark.parametrize(
    "dtype",
    [
        *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128, pl.UInt8, pl.UInt64, pl.UInt128),
        *(pl.Float16, pl.Float32, pl.Decimal(10, 2), pl.Boolean, pl.Null),
    ],
)
def test_numeric_types_compare_as_float64(dtype, counting):
    column = pl.Series([*range(30), 0, 0, 0, None]).cast(dtype, strict=False)
    floats = column.cast(pl.Float64).to_list()
    bounds = fit(column, 4, counting=counting)
    assert bounds.to_list() == [greedy_bounds(floats, 4)]
    assert apply(column, bounds).to_list() == bins_of(floats, bounds[0].to_list())


@pytest.mark.parametrize("counting", ["memory", "polars"])
def test_integers_that_round_to_one_float_share_a_bin(counting):
    assert fit([2**60, 2**60 + 1, 2**61], 4, 1, counting=counting).to_list() == [[1.5 * 2**60, INF]]


@pytest.mark.parametrize(
    ("values", "seconds"),
    [
        ([date(1970, 1, 1), date(1970, 1, 3), None], 86400),
        ([datetime(1969, 12, 31, 23, 59), datetime(1970, 1, 1), None], -30),
        ([timedelta(0), timedelta(milliseconds=500), None], 0.25),
        ([time(0), time(2), None], 3600),
    ],
)
def test_temporal_types_count_seconds(values, seconds):
    assert fit(values, 2, 1).to_list() == [[seconds, INF]]
    assert apply(values, values[:1]).to_list() == [0, 1, None]
    assert apply(values, [values[0], INF]).to_list() == [0, 1, None]
    assert fit(values, 2, 1, forced_bounds=[values[0]])[0][0] < seconds


@given(st.lists(st.integers(-(9 * 10**12), 9 * 10**12), min_size=1))
def test_one_instant_is_one_number_in_every_unit_and_zone(milliseconds):
    instants = pl.Series(milliseconds).cast(pl.Datetime("ms", "UTC"))
    exact = sorted(value / 1000 for value in milliseconds)
    for dtype in (pl.Datetime("ms"), pl.Datetime("us", "Asia/Tokyo"), pl.Datetime("ns", "UTC")):
        column = instants.cast(dtype)
        assert fit(column, 8, 1).to_list() == [greedy_bounds(exact, 8, 1)]
        assert apply(column.sort(), exact).to_list() == bins_of(exact, exact)


def test_typed_dates_and_datetimes_mix():
    values = [datetime(2024, 1, 1, hour, tzinfo=UTC) for hour in (0, 6, 18)]
    assert apply(values, [date(2024, 1, 1), datetime(2024, 1, 1, 12)]).to_list() == [0, 1, 2]


@pytest.mark.parametrize("unit", ["D", "h", "s", "us", "ns"])
def test_numpy_times_as_bounds(unit):
    moments = np.array(["2023-01-01", "2025-01-01"], f"M8[{unit}]")
    for bounds in (moments, list(moments)):
        assert apply([datetime(2024, 1, 1)], bounds).to_list() == [1]
    assert apply([timedelta(1), timedelta(900)], list(np.diff(moments))).to_list() == [0, 1]
