"""Columns are read from Polars' own memory, in any type, chunks and offset; and results go back."""

import gc
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import greedy_bins
from subprocesses import output_of, start

import polars_lgbin as lgbin

INTEGERS = [getattr(pl, f"{sign}Int{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64, 128)]
SECONDS_A_UNIT = {pl.Date: 86_400, pl.Datetime("ms"): 1e-3, pl.Duration("us"): 1e-6, pl.Time: 1e-9}


@pytest.mark.parametrize(
    "dtype", [*INTEGERS, pl.Float16, pl.Float32, pl.Float64, pl.Boolean, *SECONDS_A_UNIT], ids=str
)
@settings(max_examples=15)
@given(
    slices=st.lists(st.tuples(st.integers(0, 70), st.integers(0, 130)), min_size=1, max_size=4),
    null_share=st.sampled_from([0, 0.3, 0.9]),
)
def test_slices_of_any_type_with_nulls(dtype, slices, null_share):
    rng = np.random.default_rng(0)
    # The top bit is set in some rows, so a mistaken sign would change their order.
    whole = pl.Series("x", rng.integers(-100, 100, 200)).cast(dtype, strict=False)
    if dtype in INTEGERS[5:9]:
        whole = pl.Series("x", rng.integers(-100, 100, 200)).cast(dtype, wrap_numerical=True)
    whole = whole.scatter(np.flatnonzero(rng.random(200) < null_share), None)
    column = pl.concat([whole.slice(*each) for each in slices], rechunk=False)
    expected = greedy_bins(column.to_physical(), min_data_in_bin=1)
    assert column.lgbin.bin(min_data_in_bin=1).equals(expected)
    stacked = pl.DataFrame({"first": column.reverse(), "x": column})
    assert stacked.lgbin.bin(min_data_in_bin=1)["x"].equals(expected)


@pytest.mark.parametrize(("dtype", "seconds"), SECONDS_A_UNIT.items(), ids=str)
def test_times_count_seconds(dtype, seconds):
    bounds = pl.Series([2, None, 4]).cast(dtype).lgbin.fit_bounds(2, 1)[0]
    assert bounds[0] == pytest.approx(3 * seconds, rel=1e-15)


def test_a_name_that_c_would_cut_short():
    frame = pl.DataFrame({"a\0b": [timedelta(1), None, timedelta(2)]})
    assert frame.lgbin.bin(min_data_in_bin=1).to_dict(as_series=False) == {"a\0b": [0, None, 1]}


def test_results_are_freed_without_the_garbage_collector():
    frame = pl.DataFrame(np.random.default_rng(0).integers(0, 900, (30_000, 5)))
    frame.select(lgbin.bin(pl.all())), frame.lgbin.bin()
    gc.collect()
    gc.disable()
    try:
        frame.select(lgbin.bin(pl.all())), frame.lgbin.bin()
        assert gc.collect() == 0
    finally:
        gc.enable()


MANY_RESULTS = """
import tracemalloc, numpy as np, polars as pl, polars_lgbin as lgbin

df = pl.DataFrame({"x": np.arange(20_000) % 900}).with_columns(pl.col("x").replace(0, None))
query = df.lazy().select(lgbin.bin("x").sum())
kept = df.lgbin.bin(), query.collect()
tracemalloc.start()
for _ in range(100):
    df.lgbin.bin(), query.collect(), query.collect(engine="streaming")
print(tracemalloc.get_traced_memory()[0] // 10**6)
"""


def test_polars_frees_our_arrays_on_its_threads_and_at_exit(tmp_path):
    """If none was freed, they would take 24 MB."""
    assert int(*output_of(start(["-c", MANY_RESULTS], tmp_path))) < 3


PICKLING = """
import faulthandler, pickle, numpy as np, polars as pl, polars_lgbin as lgbin

faulthandler.dump_traceback_later(120, exit=True)
df = pl.DataFrame(np.random.default_rng(0).normal(size=(3000, 8)))
for _ in range(20):
    both = pl.concat([lgbin.bin(df), lgbin.bin(df)]).with_columns(id=pl.Series(range(6000)))
    assert pickle.loads(pickle.dumps(both)).equals(both)
print("done")
"""


def test_polars_frees_our_arrays_while_another_thread_holds_the_gil(tmp_path):
    """Pickling holds it, while Polars' threads replace the chunks by aligned ones."""
    assert output_of(start(["-c", PICKLING], tmp_path, POLARS_MAX_THREADS="2")) == ["done"]
