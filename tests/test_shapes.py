"""Whatever the shape of a column, its bounds and bins are those of the written rule."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from knobs import turn
from oracles import assert_follows_the_rule, assert_options_follow_the_rules
from reference import greedy_bins

import polars_lgbin  # noqa: F401
from benches.columns import NAMED_SHAPES, random_column, with_nulls

x = pl.col("x")
HUGE = np.finfo(float).max
EXTREME_SHAPES = {
    "both ends of Float64": lambda rng, rows: (
        HUGE * rng.choice([-1, 1], rows) / rng.zipf(1.1, rows)
    ),
    "subnormals and ones": lambda rng, rows: np.where(
        rng.random(rows) < 0.5, 5e-324 * rng.integers(-9000, 9000, rows), rng.normal(1, 1e-9, rows)
    ),
    "clusters and infinities": lambda rng, rows: (
        rng.choice([-np.inf, -1e9, 0, 1e9, np.inf, np.nan], rows) + rng.normal(0, 1e-3, rows)
    ),
    "ties with both zeros": lambda rng, rows: (
        rng.choice([-0.0, 0.0, 1, 1e9, np.nan, -np.nan], rows)
        * (1 + 2.0**-52 * rng.integers(0, 40, rows))
    ),
    "a few ties, and then distinct values": lambda rng, rows: np.where(
        rng.random(rows) < 0.9, 1 + 2.0**-52 * rng.integers(0, 9, rows), rng.normal(size=rows)
    ),
}
SHAPES = NAMED_SHAPES | EXTREME_SHAPES


def shaped(name, rows):
    return pl.DataFrame({"x": SHAPES[name](np.random.default_rng(1), rows)})


@pytest.mark.parametrize("seed", range(300))
def test_made_up_columns(monkeypatch, seed):
    rows, max_bin = (3000, 20_000, 70_000, 150_000)[seed % 4], (255, 10, 255)[seed % 3]
    if seed % 8 == 3:  # Threads then share the column, as they do a far longer one.
        turn(monkeypatch, most_short_rows=135_000)
    assert_follows_the_rule(random_column(seed, rows), max_bin)


@pytest.mark.parametrize("name", SHAPES)
def test_shapes_follow_the_written_rule(name):
    assert_follows_the_rule(shaped(name, 70_000)["x"], 255)


@pytest.mark.parametrize("most_rows", [135_000, 10**6], ids=["shared by threads", "in one call"])
@pytest.mark.parametrize("name", SHAPES)
def test_shapes_with_options(monkeypatch, name, most_rows):
    turn(monkeypatch, most_short_rows=most_rows)
    assert_options_follow_the_rules(shaped(name, 140_000), many_bins=600)


@pytest.mark.parametrize("name", SHAPES)
def test_shapes_in_segments_and_with_fixed_bounds(name):
    frame = shaped(name, 60_000).with_columns(g=(pl.int_range(1, 60_001).log(3)).cast(pl.Int8))
    expected = [greedy_bins(own["x"]) for own in frame.partition_by("g")]
    assert frame.lgbin.bin("x", by="g")["x"].equals(pl.concat(expected))
    assert frame.lgbin.fit("x", by="g").transform(frame)["x"].equals(pl.concat(expected))
    assert frame.lgbin.fit("x").transform(frame)["x"].equals(greedy_bins(frame["x"]))


@pytest.mark.parametrize("name", SHAPES)
def test_shapes_in_streamed_passes(streamed, name):
    frame = shaped(name, 300_000)
    assert frame.lazy().lgbin.fit() == frame.lgbin.fit()


@pytest.mark.parametrize("name", ["Differences of prices", "Dates as integers", "0 and 1"])
def test_threads_share_the_counting(name):
    frame = shaped(name, 1_200_000)
    assert frame.lgbin.bin()["x"].equals(greedy_bins(frame["x"]))
    assert frame.lgbin.bin().equals(frame.lgbin.fit().transform(frame))


@pytest.mark.parametrize("null_share", [0, 0.2, 1])
@pytest.mark.parametrize(
    ("dtype", "lowest", "values"),
    [
        (pl.Boolean, 0, 2),
        (pl.Int8, -128, 256),
        (pl.UInt16, 65_000, 536),
        (pl.Int32, -(2**31), 3000),
        (pl.UInt32, 2**32 - 10, 10),
        (pl.Int64, -(2**32) - 5, 10),
        (pl.Int64, 2**60, 3000),
        (pl.UInt64, 2**40 - 5, 10),
    ],
)
def test_integers_of_a_narrow_range(dtype, lowest, values, null_share):
    rng = np.random.default_rng(0)
    column = with_nulls(rng, lowest + rng.integers(0, values, 70_000), null_share)
    assert_follows_the_rule(column.cast(dtype), 16)


def test_dates_of_a_narrow_range_are_cut_as_their_instants():
    days = pl.date_range(date(1969, 6, 1), date(1971, 1, 1), eager=True)
    frame = pl.DataFrame({"x": days.sample(70_000, with_replacement=True, seed=0)})
    instants = frame.cast(pl.Datetime)
    assert frame.select(x.lgbin.fit_bounds()).equals(instants.select(x.lgbin.fit_bounds()))
    assert frame.lgbin.bin().equals(instants.lgbin.bin())
