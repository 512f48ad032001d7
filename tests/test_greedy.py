"""The bounds that the greedy rule gives."""

import json
import math
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import bins_of, greedy_bounds, greedy_cuts
from strategies import SHAPES, columns, frame_of, large, max_bins, min_datas, numbers

import polars_lgbin as lgbin

x = pl.col("x")
INF = math.inf


def fit(frame, *args, **options):
    return frame.select(x.lgbin.fit_bounds(*args, **options)).item().to_list()


def test_recorded_vectors_match_bit_for_bit():
    cases = json.loads((Path(__file__).parent / "data" / "greedy.json").read_text())
    assert len(cases) > 50
    for case in cases:
        sizes, expected = (case["max_bin"], case["min_data_in_bin"]), [*case["bounds"], INF]
        assert lgbin.greedy_find_bin(case["values"], case["counts"], *sizes) == expected
        rows = frame_of(np.repeat(case["values"], case["counts"]))
        assert fit(rows, *sizes, counting="memory") == expected
        assert fit(rows, *sizes, counting="polars") == expected


@pytest.mark.parametrize(
    ("column", "max_bin", "expected"),
    [
        ([], 4, [INF]),
        ([None, math.nan], 4, [INF]),
        ([5] * 9, 4, [INF]),
        ([-0.0, 0.0, 1], 4, [0.5, INF]),
        ([0, *[1] * 4, *[2] * 4, 4], 3, [0.5, 1.5, INF]),
        ([-INF, 0, INF], 4, [-INF, 0, INF]),
        ([1e308, 1.5e308], 4, [1.25e308, INF]),
        ([1 + 2**-52, 1 + 2**-51], 4, [1 + 2**-52, INF]),
        ([*[0] * 1000, *range(1, 7)], 4, [0.5, 2.5, 4.5, INF]),
    ],
)
def test_edge_cases(column, max_bin, expected):
    assert fit(frame_of(column), max_bin, 0) == expected


@given(columns, max_bins, min_datas, st.sampled_from(["memory", "polars"]))
def test_bounds_follow_the_rule(column, max_bin, min_data, counting):
    frame = frame_of(column)
    bounds = fit(frame, max_bin, min_data, counting=counting)
    assert bounds == greedy_bounds(column, max_bin, min_data)
    assert len(bounds) <= max_bin
    assert all(left < right for left, right in pairwise(bounds))
    bins = frame.select(x.lgbin.bin(max_bin, min_data, counting=counting))["x"]
    assert bins.to_list() == bins_of(column, bounds)
    assert set(bins.drop_nulls()) in (set(), set(range(len(bounds))))


@given(columns, max_bins, st.randoms())
def test_order_and_chunks_change_nothing(run, column, max_bin, random):
    shuffled = frame_of([1e6, *random.sample(column, len(column))])
    pieces = pl.concat([shuffled[:3], shuffled[3:11], shuffled[11:]], rechunk=False).slice(1)
    result = run(pieces, lambda frame: frame.select(x.lgbin.fit_bounds(max_bin)))
    assert result.item().to_list() == greedy_bounds(column, max_bin)


@given(columns, max_bins, min_datas, st.sets(numbers.filter(math.isfinite), max_size=4))
def test_forced_bounds(column, max_bin, min_data, forced):
    max_bin += len(forced)
    bounds = fit(frame_of(column), max_bin, min_data, forced_bounds=list(forced))
    assert bounds == greedy_bounds(column, max_bin, min_data, forced)
    assert forced <= set(bounds)
    assert len(bounds) <= max_bin


@given(st.lists(st.tuples(st.none() | numbers, st.integers(0, 9))), max_bins, min_datas)
def test_weights_equal_repeated_rows(rows, max_bin, min_data):
    frame = pl.DataFrame(rows, {"x": pl.Float64, "w": pl.Int64}, orient="row")
    repeated = [value for value, weight in rows for _ in range(weight)]
    assert fit(frame, max_bin, min_data, weights="w") == greedy_bounds(repeated, max_bin, min_data)


@given(columns, max_bins, min_datas, st.sampled_from([0.1, 1 / 3, 1e-9, 1e-300, 5e-324]))
def test_small_equal_weights_are_no_weights(column, max_bin, min_data, weight):
    weighted = fit(frame_of(column), max_bin, min_data, weights=pl.lit(weight))
    assert weighted == greedy_bounds(column, max_bin, min_data)


@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from([0.1, 0.2, 0.3, 0.7]))), st.randoms())
def test_fractional_weights_add_up_in_any_order(rows, random):
    frames = (
        pl.DataFrame(order, {"x": pl.Int64, "w": pl.Float64}, orient="row")
        for order in (rows, random.sample(rows, len(rows)))
    )
    first, second = (fit(frame, 4, 1, weights="w") for frame in frames)
    assert first == second


def test_weights_that_sum_to_one_keep_their_proportions():
    frame = pl.DataFrame({"x": range(12), "w": [9] * 2 + [1] * 10})
    assert fit(frame, 3, weights=pl.col("w") / pl.col("w").sum()) == [1.5, 6.5, INF]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("max_bin", [16, 255, 5000])
def test_long_columns_are_exact(shape, max_bin):
    values = large(shape)
    present = values[~np.isnan(values)]
    distinct, counts = np.unique(present, return_counts=True)
    expected = [*greedy_cuts(distinct.tolist(), counts.tolist(), max_bin, 3), INF]
    assert fit(frame_of(values), max_bin) == expected
    bins = frame_of(values).select(x.lgbin.bin(max_bin))["x"]
    assert np.array_equal(bins.drop_nulls(), np.searchsorted(expected, present))
    assert np.array_equal(bins.is_null(), np.isnan(values))


@pytest.mark.parametrize("shape", SHAPES)
def test_long_columns_with_weights_and_forced_bounds(shape):
    values = large(shape)
    weights = np.random.default_rng(1).integers(0, 4, len(values))
    options = {"forced_bounds": [-1, 0, 0.25, 20]}
    expected = fit(frame_of(values.repeat(weights)), 64, counting="polars", **options)
    assert fit(frame_of(values).with_columns(w=weights), 64, weights="w", **options) == expected


def test_rows_of_weight_0_among_ties_are_no_neighbours():
    rng = np.random.default_rng(0)
    values = np.append(1 + rng.integers(0, 12, 5000) * 1e-12, [-1e9, 1e9] * 5000)
    weights = np.append(values[:5000] * 1e12 % 2 < 1, [1] * 10_000).astype(int)
    expected = greedy_bounds(values[weights > 0].tolist(), 255)
    assert fit(frame_of(values).with_columns(w=weights), weights="w") == expected


def test_a_few_odd_values_among_heavy_ties():
    rng = np.random.default_rng(0)
    values = np.where(rng.random(2_000_000) < 0.02, rng.random(2_000_000), 0.0)
    values += rng.integers(0, 1500, len(values))
    assert fit(frame_of(values)) == fit(frame_of(values), counting="polars")


def test_real_delays(flights):
    frame = flights.select(x="dep_delay")
    assert fit(frame, 32) == greedy_bounds(frame["x"].to_list(), 32)


def test_the_bare_rule_counts_dates_in_seconds():
    assert lgbin.greedy_find_bin(pl.Series([0, 2]).cast(pl.Date), [3, 3], 2) == [86_400, INF]


def test_so_many_bins_that_the_column_is_sorted():
    values = large("not finite", 4_300_000)
    counted = np.unique(values[~np.isnan(values)], return_counts=True)
    assert fit(frame_of(values), 60_000) == lgbin.greedy_find_bin(*counted, 60_000)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Int64, pl.Datetime("ms")])
def test_a_column_long_enough_to_convert_in_blocks(dtype):
    values = (large("normal", 2_200_000) * 1e6).round()
    column = (
        pl.Series("x", values).cast(pl.Int64).cast(dtype).scatter(range(0, len(values), 9), None)
    )
    floats = column.to_physical().cast(pl.Float64).to_numpy() / (1000 if dtype.is_temporal() else 1)
    assert column.lgbin.bin().equals(pl.Series(floats).lgbin.bin())
