"""Plans and queries grow in step with what they hold."""

import numpy as np
import polars as pl
import pytest
from engines import DIALECTS, assert_same_bins, connected
from polars.testing import assert_frame_equal

ROWS = pl.DataFrame({"x": np.random.default_rng(0).normal(size=20_000)}).with_row_index("id")
ROWS = ROWS.cast({"id": pl.Int64})


def with_bins(scale):
    return ROWS, ROWS.lgbin.fit("x", max_bin=30 * scale)


def with_segments(scale):
    frame = ROWS.with_columns(g=pl.col("id") % (4 * scale))
    return frame, frame.lgbin.fit("x", by="g", min_data_in_bin=1)


def with_special_values(scale):
    return ROWS, ROWS.lgbin.fit("x", special_values=ROWS["x"][: 500 * scale])


def with_keys(scale):
    keys = {f"k{at}": pl.col("id") % 12 // (at + 1) for at in range(2 * scale)}
    frame = ROWS[:600].with_columns(**keys)
    return frame, frame.lgbin.fit("x", by=list(keys), max_bin=4)


GROWING = [with_bins, with_segments, with_special_values, with_keys]


@pytest.mark.parametrize(
    ("grow", "output"), [*((grow, "index") for grow in GROWING), (with_bins, "one_hot")]
)
def test_plans(grow, output):
    sizes = []
    for frame, binner in map(grow, (1, 10)):
        native = binner.exprs(native=True, output=output)
        sizes.append(len(frame.clear().lazy().select(native).serialize()))
    assert sizes[1] < 12 * sizes[0]
    found = frame[:300].select(native)
    assert_frame_equal(found, binner.transform(frame[:300], output).select(found.columns))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_queries(dialect):
    with connected(dialect) as engine:
        for grow in GROWING:
            (_, small), (frame, large) = map(grow, (1, 10))
            assert len(large.to_sql("t", dialect)) < 12 * len(small.to_sql("t", dialect))
            engine.load(frame[:300])
            assert_same_bins(engine, large, frame[:300])


def test_sqlite_sets_no_constant_aside():
    """It compares each one that it sets aside with all before it, which takes quadratic time."""
    with connected("sqlite") as engine:
        set_aside = []
        for frame, binner in map(with_segments, (1, 2)):
            program = engine.run("t", frame[:1], "EXPLAIN " + binner.to_sql("t", "sqlite"))
            # The first instruction jumps to the code that works those constants out.
            set_aside.append(len(program) - program[0][3])
    assert set_aside[0] == set_aside[1]
