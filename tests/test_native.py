"""`exprs(native=True)`."""

import subprocess
import sys
import warnings
from decimal import Decimal

import polars as pl
import pytest
from frames import EXPORTED_FITS, around_the_bounds, mixed
from polars.testing import assert_frame_equal

from polars_lgbin import Binner


@pytest.mark.parametrize("options", EXPORTED_FITS)
@pytest.mark.parametrize("output", ["index", "label", "interval"])
def test_native_expressions_give_the_transform(run, options, output):
    frame = mixed().drop("list")
    binner = frame.filter(pl.col("n").ne_missing(7)).lgbin.fit(**options)
    frame = around_the_bounds(frame, binner)
    native = binner.exprs(native=True, output=output)
    assert_frame_equal(
        run(frame, lambda f: f.with_columns(native)), binner.transform(frame, output)
    )


def test_one_hot_and_other_widths():
    frame = mixed()
    binner = frame.lgbin.fit(max_bin=12, categorical="n")
    other = frame.cast(
        {"day": pl.Datetime("ms"), "time": pl.Datetime("ns"), "n": pl.Float32, "city": pl.String}
    )
    other = other.with_columns(pl.col("time").dt.replace_time_zone("UTC"), pl.col("n") / 2)
    options = {"output": "one_hot", "suffix": "_is"}
    assert_frame_equal(
        other.with_columns(binner.exprs(True, **options)), binner.transform(other, **options)
    )


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_ticks_next_to_a_bound(unit):
    bounds = [-1.5, 0.001, 1_700_000_000.25, 9.1e9]
    per_second = {"ms": 10**3, "us": 10**6, "ns": 10**9}[unit]
    ticks = [int(bound * per_second) + step for bound in bounds for step in range(-1500, 1500)]
    frame = pl.DataFrame({"t": pl.Series(ticks).cast(pl.Datetime(unit))})
    binner = frame.cast(pl.Datetime("ms")).lgbin.fit().with_bounds("t", bounds)
    assert_frame_equal(frame.select(binner.exprs(native=True)), binner.transform(frame))


def test_an_unseen_segment_fails_the_query():
    binner = mixed().lgbin.fit("x", by="g")
    with pytest.raises(pl.exceptions.InvalidOperationError, match=r"not seen at fit, in .'g'"):
        pl.DataFrame({"g": ["new"], "x": [1]}).select(binner.exprs(native=True))


RUN_PLAN = """
import sys
sys.modules["polars_lgbin"] = None
import polars as pl
pl.LazyFrame.deserialize("plan").collect().write_ipc("result")
"""


def test_a_plan_runs_where_the_package_cannot_be_imported(tmp_path):
    frame = mixed()
    binner = frame.lgbin.fit(by="g")
    frame.lazy().with_columns(binner.exprs(native=True)).serialize(tmp_path / "plan")
    subprocess.run([sys.executable, "-c", RUN_PLAN], cwd=tmp_path, check=True)
    assert_frame_equal(pl.read_ipc(tmp_path / "result"), binner.transform(frame))


def test_a_single_bin():
    binner = Binner.from_bounds({"x": []})
    assert pl.DataFrame({"x": [1, None]}).select(binner.exprs(True))["x"].to_list() == [0, None]


def assert_as_transform(binner, frame, **options):
    native = binner.exprs(native=True, **options)
    assert_frame_equal(frame.with_columns(native), binner.transform(frame, **options))


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([None] * 300, dtype=pl.String),
        pl.Series([None] * 300),
        pl.Series(map(str, range(300))),
        pl.Series([2**100, 2**100 + 1, 5] * 100, dtype=pl.Int128),
    ],
)
@pytest.mark.parametrize("output", ["index", "label"])
def test_segments_with_no_kept_category_or_very_long_ones(column, output):
    frame = pl.DataFrame({"x": column, "g": [1, 2] * 150})
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        binner = frame.lgbin.fit(by="g", categorical="x")
    assert_as_transform(binner, frame, output=output)


@pytest.mark.parametrize("dtype", [pl.Float16, pl.Float32])
def test_a_narrower_float_fails_where_it_would_matter(dtype):
    frame = pl.DataFrame({"x": pl.Series([0.3, -99.9, 1], dtype=dtype)})
    assert_as_transform(frame.lgbin.fit(special_values=[-99.9]).with_bounds("x", [0.3]), frame)
    assert_as_transform(Binner.from_bounds({"x": [0.5, 1]}), frame)
    with pytest.raises(pl.exceptions.InvalidOperationError, match=r"column .x. does not suit"):
        frame.select(Binner.from_bounds({"x": [0.3]}).exprs(native=True))


@pytest.mark.parametrize("name", ["n", "flag", "money"])
def test_plain_bounds_suit_any_numeric_column(name):
    binner = Binner.from_bounds({name: [0.5, 7, 40_000]}, left_closed=True)
    assert_as_transform(binner, mixed())


@pytest.mark.parametrize("fitted", ["x", "city", "day", "time", "clock", "wait"])
def test_another_kind_fails_unless_it_is_blank(run, fitted):
    frame = mixed(40)
    own = frame.select(v=fitted, y=1)
    binners = [own.lgbin.fit("v", missing="bin"), own.lgbin.fit("y", by="v", unseen="overall")]
    for name in {"x", "grade" if fitted != "city" else "n", "day", "time", "wait"} - {fitted}:
        other = frame.select(v=name, y=1)
        for binner in binners:
            native = binner.exprs(native=True)
            with pytest.raises(
                pl.exceptions.InvalidOperationError, match=r'\["column .v. does not'
            ):
                run(other, lambda f, native=native: f.select(native))
            assert_as_transform(binner, other.with_columns(other["v"].clear(40)))


def test_long_decimals_need_the_fitted_scale():
    frame = pl.DataFrame({"x": [Decimal("18.00000000000000000001"), Decimal("0.1")]})
    binner = frame.lgbin.fit().with_bounds("x", [0.1, 18])
    assert_as_transform(binner, frame)
    with pytest.raises(pl.exceptions.InvalidOperationError, match=r"column .x. does not suit"):
        frame.cast(pl.Decimal(38, 21)).select(binner.exprs(native=True))


def test_in_groups_windows_filters_and_empty_frames(run):
    frame = mixed().select("g", "flag", "x")
    binner = frame.filter(pl.col("g") == "north").lgbin.fit("x", by="g")
    (native,), (ours,) = binner.exprs(native=True), binner.exprs()
    for query in (
        lambda f, bin: f.group_by("flag").agg(bin.sum()).sort("flag"),
        lambda f, bin: f.select(bin.max().over("flag")),
        lambda f, bin: f.filter(bin > 3),
        lambda f, bin: f.head(0).select(bin),
    ):
        found = run(frame, lambda f, query=query: query(f.filter(pl.col("g") == "north"), native))
        assert_frame_equal(found, query(frame.filter(pl.col("g") == "north"), ours))
