"""Every route gives the same bins, and a process picks its route by the work that it has done."""

import gc
import math

import numpy as np
import polars as pl
import pytest
from frames import mixed
from hypothesis import given, settings
from hypothesis import strategies as st
from knobs import by_both_routes, turn
from polars.testing import assert_frame_equal
from strategies import SHAPES, frame_of, large
from subprocesses import output_of, start

import polars_lgbin as lgbin

x = pl.col("x")
WHOLE_LIGHTGBM = lgbin.LightGBM(bin_construct_sample_cnt=10**9)


@pytest.mark.parametrize("most_rows", [200_000, 10**6], ids=["shared by threads", "in one call"])
@pytest.mark.parametrize("shape", SHAPES)
def test_long_columns(monkeypatch, shape, most_rows):
    turn(monkeypatch, most_short_rows=most_rows)
    frame = frame_of(large(shape)).with_columns(w=pl.int_range(pl.len()) % 4 / 3)
    specials = frame["x"].gather([5, 150_000]).drop_nans()
    plain, compiled = by_both_routes(
        monkeypatch,
        lambda: frame.select(
            default=x.lgbin.bin(),
            few=x.lgbin.bin(4, missing="bin", forced_bounds=[0, 0.5]),
            many=x.lgbin.bin(3000, 1, special_values=specials),
            weighted=x.lgbin.bin(weights="w"),
            lightgbm=x.lgbin.bin(method=WHOLE_LIGHTGBM),
            bounds=x.lgbin.fit_bounds(16),
        ),
    )
    assert_frame_equal(plain, compiled, check_exact=True)


@settings(max_examples=150)
@given(
    st.sampled_from(sorted(SHAPES)),
    st.integers(4, 3000),
    st.sampled_from([1, 2, 7, 400]),
    st.fixed_dictionaries(
        {
            "max_bin": st.sampled_from([3, 10, 255]),
            "min_data_in_bin": st.sampled_from([1, 3]),
            "method": st.sampled_from(["greedy", "lightgbm", lgbin.LightGBM(use_missing=False)]),
            "weights": st.sampled_from([None, None, "w"]),
            "forced_bounds": st.sampled_from([(), (), (0, 1.0000000001)]),
            "special_values": st.sampled_from([(), (), (0, 7, math.inf)]),
            "missing": st.sampled_from(["auto", "bin", "lightgbm"]),
        }
    ),
)
def test_short_groups(monkeypatch, shape, rows, groups, options):
    rng = np.random.default_rng(rows)
    frame = frame_of(large(shape, rows)).with_columns(
        g=rng.integers(0, groups, rows), w=rng.integers(0, 4, rows) / 3
    )

    def bin_and_check():
        binned = frame.lgbin.bin("x", by="g", **options)
        binner = frame.lgbin.fit("x", by="g", **options)
        assert binner.transform(frame).equals(binned)
        assert frame.with_columns(x.lgbin.bin(**options).over("g")).equals(binned)
        return binner

    plain, compiled = by_both_routes(monkeypatch, bin_and_check)
    assert plain == compiled


@pytest.mark.parametrize("rows", [0, 1, 700, 40_000])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dtype": pl.UInt8, "suffix": "_bin"},
        {"missing": "bin", "dtype": pl.Int64},
        {"method": "lightgbm"},
        {"forced_bounds": [0.1], "special_values": [3]},
    ],
)
def test_a_frame_in_one_step_is_a_fit_and_a_transform(kernels, rows, options):
    frame = mixed(rows or 1).head(rows)
    shown = {name: options[name] for name in options.keys() & {"dtype", "suffix"}}
    binner = frame.lgbin.fit(**{name: options[name] for name in options.keys() - shown})
    assert_frame_equal(frame.lgbin.bin(**options), binner.transform(frame, **shown))


def test_bins_that_do_not_fit_the_type_name_their_column(kernels):
    frame = pl.DataFrame({"few": np.arange(900) % 2, "many": np.arange(900)})
    with pytest.raises(ValueError, match="Int8 is too small: column 'many'"):
        frame.lgbin.bin(dtype=pl.Int8)


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_segments_that_a_sample_of_the_keys_misses(kernels, order):
    rng = np.random.default_rng(0)
    frame = frame_of(large("normal")).with_columns(g=rng.integers(0, 3, 300_000))
    frame = frame.with_columns(frame["g"].scatter([1, 2, 4], [-1, 9, None]))
    frame = frame.sort("g") if order == "sorted" else frame
    assert frame.lgbin.bin(by="g").equals(frame.with_columns(x.lgbin.bin().over("g")))


HOLDERS = {
    "slice": lambda column: column.slice(10, 1000),
    "view": lambda column: column.to_numpy()[10:1010],
    "view of a view": lambda column: column.to_numpy().view(np.uint8)[::2][1:],
    "reshaped view": lambda column: column.to_numpy().reshape(100, -1)[1:].view(np.uint8),
    "memoryview": lambda column: column.to_numpy().data,
    "arrow": lambda column: column.to_arrow(),
    "pandas": lambda column: column.to_pandas(),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("route", ["expression", "stacked", "transform", "figure"])
def test_a_result_keeps_its_memory_while_any_view_of_it_lives(kernels, route, holder):
    rows = frame_of(large("normal"))
    if route == "stacked":  # Short columns are binned as one, and come back as slices of it.
        rows = pl.DataFrame(rows["x"].to_numpy()[:100_000].reshape(2000, 50))
    binner = rows.lgbin.fit().measure(rows, pl.int_range(pl.len()))
    work = {
        "expression": lambda rows: rows.select(x.lgbin.bin()),
        "figure": lambda rows: binner.transform(rows, "mean"),
    }.get(route, binner.transform)
    kept = HOLDERS[holder](work(rows).to_series())
    expected = np.asarray(kept).copy()
    gc.collect()
    # These are all held, so that between them they take up any memory that was freed.
    later = [work(rows.reverse()) for _ in range(4)]
    assert np.array_equal(kept, expected)
    assert not later[0].equals(work(rows))


SCRIPT = """
import sys, numpy as np, polars as pl, polars_lgbin as lgbin

df = pl.DataFrame(np.random.default_rng(0).normal(size=(500_000, 4)))
for call in range(20):
    df.lgbin.bin()
    if call == 4:
        print("numba" in sys.modules)
"""


def test_kernels_are_loaded_once_they_repay_it_and_compiled_much_later(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    assert output_of(start(["-c", SCRIPT], tmp_path, **cache)) == ["False"]
    output_of(start(["-c", "import polars_lgbin; polars_lgbin.warm_up()"], tmp_path, **cache))
    early, *log = output_of(start(["-c", SCRIPT], tmp_path, **cache))
    assert early == "False"
    assert "loaded" in log


UNTIL_THE_SWITCH = """
import sys, numpy as np, polars as pl, polars_lgbin as lgbin

rng = np.random.default_rng(0)
df = pl.DataFrame({"x": rng.normal(size=300_000), "n": rng.poisson(9, 300_000)})
df = df.with_columns(c=(pl.col("n") % 7).cast(pl.String), y=pl.col("x") > rng.normal(size=300_000))
results = set()
for turn in range(40):
    print("turn")
    binner = df.lgbin.fit(["x", "n", "c"]).merge(df, "y")
    frames = df.lgbin.bin(["x", "n"], by="c"), binner.transform(df, "woe")
    results.add((binner.to_json(), *(frame.hash_rows().sum() for frame in frames)))
print(len(results))
"""


def test_results_stay_the_same_while_a_process_switches_to_kernels(tmp_path):
    """No knob is turned. Numba's log shows when each kernel is loaded."""
    output_of(start(["-c", "import polars_lgbin; polars_lgbin.warm_up()"], tmp_path))
    log = output_of(start(["-c", UNTIL_THE_SWITCH], tmp_path, NUMBA_DEBUG_CACHE="1"))
    turns = " ".join(log).split("turn ")[1:]
    assert "[cache]" not in turns[0]
    for kernel in ("fit_groups", "probe_hashes", "find_edges", "join_groups"):
        assert any(kernel in turn for turn in turns[1:-1]), kernel
    assert log[-1] == "1"


@pytest.mark.parametrize("method", ["greedy", WHOLE_LIGHTGBM])
@pytest.mark.parametrize("last", [5, None, 10**9])
def test_long_integers_of_a_narrow_range(monkeypatch, kernels, method, last):
    turn(monkeypatch, most_short_rows=200_000)
    column = pl.Series((large("normal") * 400).astype(np.int32)).scatter(299_999, last)
    as_floats = column.cast(pl.Float64)
    assert column.lgbin.bin(method=method).equals(as_floats.lgbin.bin(method=method))
    assert column.lgbin.fit_bounds(counting="memory").equals(as_floats.lgbin.fit_bounds())
