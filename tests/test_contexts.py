"""The numeric expressions, everywhere that an expression goes."""

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from reference import bins_of, greedy_bounds
from strategies import columns, max_bins

import polars_lgbin as lgbin

x = pl.col("x")
COUNTING = pytest.mark.parametrize("counting", ["auto", "memory", "polars"])


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"g": rng.integers(0, 5, 200), "x": rng.integers(0, 50, 200)})
    return rows.with_columns(
        x=pl.when((pl.col("g") != 4) & (x != 7)).then(x), t=pl.int_range(200), w=x % 3
    )


def alone(values, max_bin=4):
    return bins_of(values, greedy_bounds(values, max_bin))


@COUNTING
def test_select_with_columns_and_filter(run, frame, counting):
    expected = alone(frame["x"].to_list())
    binned = x.lgbin.bin(4, counting=counting)
    assert run(frame, lambda f: f.with_columns(binned))["x"].to_list() == expected
    assert run(frame, lambda f: f.select(binned).head(5))["x"].to_list() == expected[:5]
    assert len(run(frame, lambda f: f.filter(binned == 1))) == expected.count(1)
    late = run(frame, lambda f: f.with_columns(binned).filter(pl.col("t") >= 150))
    assert late["x"].to_list() == expected[150:]


@COUNTING
@pytest.mark.parametrize(
    "group",
    [
        lambda f: f.group_by("g"),
        lambda f: f.group_by_dynamic("t", every="30i", period="50i"),
        lambda f: f.rolling("t", period="25i"),
        lambda f: f.rolling("t", period="25i", closed="left"),
    ],
)
def test_aggregations(run, frame, group, counting):
    fit = x.lgbin.fit_bounds(4, counting=counting)
    columns = {"bounds": fit, "bins": x.lgbin.bin(4), "two_steps": x.lgbin.bucketize(fit)}
    result = run(frame, lambda f: group(f).agg(x, **columns))
    for values, bounds, bins, two_steps in result.select("x", *columns).rows():
        assert bounds == greedy_bounds(values, 4)
        assert bins == two_steps == alone(values)


@COUNTING
def test_groups_emptied_by_a_filter(run, frame, counting):
    some = x.filter(pl.col("g") == 1)
    result = run(
        frame,
        lambda f: f.group_by("g").agg(
            some, bounds=some.lgbin.fit_bounds(4, counting=counting), bins=some.lgbin.bin(4)
        ),
    )
    for _, values, bounds, bins in result.rows():
        assert (bounds, bins) == (greedy_bounds(values, 4), alone(values))


@given(st.lists(columns, max_size=5), max_bins)
def test_a_group_equals_that_group_alone(run, groups, max_bin):
    rows = [(key, value) for key, column in enumerate(groups) for value in column]
    frame = pl.DataFrame(rows, {"g": pl.Int64, "x": pl.Float64}, orient="row")
    frame = frame.with_row_index().sample(fraction=1, shuffle=True, seed=0)
    result = run(
        frame,
        lambda f: f.with_columns(
            one=x.lgbin.bin(max_bin).over("g"),
            two=x.lgbin.bucketize(x.lgbin.fit_bounds(max_bin, counting="polars")).over("g"),
        ).sort("index"),
    )
    expected = [found for column in groups for found in alone(column, max_bin)]
    assert result["one"].to_list() == result["two"].to_list() == expected


def test_long_and_short_groups_together():
    rng = np.random.default_rng(0)
    sizes = [3, 300_000, 1, 5000, 20_000, *rng.integers(1, 900, 500)]
    frame = pl.DataFrame(
        {"g": np.arange(len(sizes)).repeat(sizes), "x": rng.normal(size=sum(sizes))}
    )
    frame = frame.with_columns(x=pl.when(x < 2).then(x.round(4)), w=x.abs())
    for options in ({}, {"weights": "w"}):
        binned = x.lgbin.bin(16, missing="bin", **options)
        expected = pl.concat(part.select(binned) for part in frame.partition_by("g"))
        assert_frame_equal(frame.select(binned.over("g")), expected)


def test_weights_are_scaled_within_each_group(run, frame):
    fit = x.lgbin.fit_bounds(
        4, weights=pl.col("w") * pl.when(pl.col("g") == 0).then(1e-3).otherwise(1)
    )
    result = run(frame, lambda f: f.group_by("g").agg(fit).sort("g"))
    expected = [frame.filter(g=key).select(fit).item().to_list() for key in range(5)]
    assert result["x"].to_list() == expected


@pytest.mark.parametrize("output", ["index", "label", "interval"])
def test_bounds_joined_onto_new_rows(run, frame, output):
    fitted = frame.filter(pl.col("g") > 0).group_by("g").agg(bounds=x.lgbin.fit_bounds(4))
    joined = frame.join(fitted, on="g", how="left")
    for bounds in ("bounds", pl.col("bounds").list.head(9)):
        result = run(
            joined, lambda f, b=bounds: f.with_columns(bin=x.lgbin.bucketize(b, output=output))
        )
        assert result.filter(g=0)["bin"].is_null().all()
        for key, own in fitted.rows():
            part = result.filter(g=key)
            expected = part.select(x.lgbin.bucketize(own, output=output))["x"]
            assert part["bin"].to_list() == expected.to_list()


def test_bounds_fitted_on_some_rows_of_the_same_query(run, frame):
    early = x.filter(pl.col("t") < 50).lgbin.fit_bounds(4)
    bounds = greedy_bounds(frame["x"][:50].to_list(), 4)
    result = run(frame, lambda f: f.select(x.lgbin.bucketize(early)))
    assert result["x"].to_list() == bins_of(frame["x"], bounds)


def test_a_literal_list_as_bounds(run, frame):
    result = run(frame, lambda f: f.select(x.lgbin.bucketize(pl.lit([10, 20])).over("g")))
    assert result["x"].to_list() == bins_of(frame["x"], [10, 20])


@COUNTING
def test_list_eval(run, counting):
    lists = [list(range(12)), [], None, [None], [5, 1, 1, 1, 5, 5]]
    frame = pl.DataFrame({"x": [[0], *lists]}).slice(1)
    element = pl.element()
    result = run(
        frame,
        lambda f: f.select(
            bins=x.list.eval(element.lgbin.bin(4, counting=counting)),
            fixed=x.list.eval(element.lgbin.bucketize([3])),
            bounds=x.list.agg(element.lgbin.fit_bounds(4, counting=counting)),
        ),
    )
    for values, row in zip(lists, result.rows(), strict=True):
        if values is None:
            assert row == (None, None, None)
        else:
            assert row == (alone(values), bins_of(values, [3]), greedy_bounds(values, 4))


@COUNTING
def test_selectors_keep_names(run, frame, counting):
    frame = frame.rename({"t": "count"}).with_columns(text=pl.lit("a"))
    numeric = cs.numeric()
    fit = numeric.lgbin.fit_bounds(4, counting=counting)
    expected = pl.DataFrame({c.name: alone(c.to_list()) for c in frame.select(numeric)}).cast(
        pl.UInt32
    )
    assert_frame_equal(run(frame, lambda f: f.select(numeric.lgbin.bin(4))), expected)
    assert_frame_equal(run(frame, lambda f: f.select(numeric.lgbin.bucketize(fit))), expected)
    weighted = numeric.lgbin.fit_bounds(4, weights="w").name.suffix("_b")
    assert run(frame, lambda f: f.select(weighted)).columns == ["g_b", "x_b", "count_b", "w_b"]


@COUNTING
def test_empty_frames(run, frame, counting):
    fit = x.lgbin.fit_bounds(counting=counting)
    empty = frame.clear()
    assert run(empty, lambda f: f.select(fit)).rows() == [([np.inf],)]
    assert run(empty, lambda f: f.group_by("g").agg(fit)).schema["x"] == pl.List(pl.Float64)
    for output in ("index", "label", "interval"):
        for binned in (
            x.lgbin.bin(output=output),
            x.lgbin.bucketize(fit, output=output).over("g"),
            x.lgbin.bucketize([1], output=output),
        ):
            assert run(empty, lambda f, e=binned: f.with_columns(e)).shape == empty.shape


def test_scan_to_sink(frame, tmp_path):
    frame.write_parquet(tmp_path / "in.parquet", row_group_size=30)
    scan = pl.scan_parquet(tmp_path / "in.parquet")
    scan.select(a=lgbin.bin("x", 4), b=lgbin.bucketize("x", [9])).sink_parquet(tmp_path / "out")
    values = frame["x"].to_list()
    expected = {"a": alone(values), "b": bins_of(values, [9])}
    assert pl.read_parquet(tmp_path / "out").to_dict(as_series=False) == expected


def test_filters_pass_fixed_bounds_into_the_scan(frame, tmp_path):
    frame.write_parquet(tmp_path / "in.parquet")
    binned = pl.scan_parquet(tmp_path / "in.parquet").with_columns(x.lgbin.bucketize([9]))
    assert "SELECTION" in binned.filter(g=1).explain()


def test_polars_counts_in_the_plan_when_asked(frame):
    def plan(counting):
        return frame.lazy().select(x.lgbin.fit_bounds(counting=counting)).explain()

    assert "value_counts" in plan("polars")
    assert "value_counts" not in plan("memory")
    assert ("value_counts" in plan("auto")) == hasattr(x, "pipe_with_dtype")


@pytest.mark.parametrize(
    "binned",
    [
        x.lgbin.bin(4),
        x.lgbin.bucketize(x.lgbin.fit_bounds(4)),
        x.lgbin.bucketize(x.lgbin.fit_bounds(4, weights="x")),
    ],
)
def test_python_is_not_called_for_each_group(run, python_calls, binned):
    frame = pl.DataFrame({"g": np.arange(20_000) % 5000, "x": np.arange(20_000)})
    run(frame, lambda f: f.select(binned.over("g")))
    run(frame, lambda f: f.group_by("g").agg(binned))
    assert 0 < len(python_calls) < 1000
