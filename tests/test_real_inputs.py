"""Frames and queries as users really bring them."""

from datetime import date
from io import StringIO

import numpy as np
import polars as pl
import pytest

import polars_lgbin as lgbin

x = pl.col("x")


def with_one_huge_weight(rows, huge):
    weights = np.where(np.arange(rows) < rows // 2, 0.2, 1.4)
    weights[-1] = huge
    return pl.DataFrame({"x": np.arange(rows), "w": weights, "g": 0})


@pytest.mark.parametrize("scale", [1, 1e-10])
def test_one_huge_weight_leaves_the_others_their_proportions(streamed, scale):
    frame = with_one_huge_weight(10**6, 1e10).with_columns(pl.col("w") * scale)
    bounds = frame.select(x.lgbin.fit_bounds(5, 0, weights="w")).item().to_list()
    assert bounds[0] == pytest.approx(571_428.5, abs=5)
    options = {"max_bin": 5, "min_data_in_bin": 0, "weights": "w", "round_bounds": False}
    assert frame.lazy().lgbin.fit("x", **options)["x"].bounds == bounds


@pytest.mark.parametrize("scale", [1, 1e-30])
@pytest.mark.parametrize("method", ["greedy", "lightgbm"])
def test_weights_too_far_apart_to_keep(streamed, scale, method):
    frame = with_one_huge_weight(1000, 1e18).with_columns(pl.col("w") * scale)
    for fit in (
        lambda **options: frame.select(x.lgbin.bin(**options).over("g")),
        lambda **options: frame.lgbin.fit("x", **options),
        lambda **options: frame.lazy().lgbin.fit("x", by="g", **options),
    ):
        with pytest.raises(ValueError, match="column 'x': `weights` are too far apart"):
            fit(max_bin=5, weights="w", method=method)


def test_weights_too_far_apart_for_the_categories_that_are_kept():
    frame = with_one_huge_weight(1000, 1e18)
    assert len(frame.select(x.lgbin.cat_bins(weights="w")).item()) == 1
    with pytest.raises(ValueError, match="column 'x': `weights` are too far apart"):
        frame.select(x.lgbin.cat_bins(0, weights="w"))


def test_weights_that_decay_to_nothing_are_fine():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"x": rng.normal(size=50_000), "w": 0.995 ** np.arange(50_000)})
    bins = frame.with_columns(x.lgbin.bin(4, weights="w")).group_by("x").agg(pl.col("w").sum())
    assert bins["w"].to_list() == pytest.approx([50] * 4, abs=1.5)


def test_a_query_whose_float_sums_differ_between_runs():
    rng = np.random.default_rng(0)
    rows = pl.LazyFrame({"k": rng.integers(0, 400_000, 3 * 10**6), "v": rng.normal(size=3 * 10**6)})
    assert len(rows.group_by("k").agg(pl.col("v").mean()).lgbin.fit("v")["v"].bounds) == 255


TRAIN = pl.DataFrame({"x": [1.0, 9.0], "day": [date(2024, 1, 1)] * 2, "c": [7, 8], "g": [1, None]})


@pytest.mark.parametrize("dtype", [pl.String, pl.Boolean, pl.Date, pl.List(pl.Int8), pl.Null])
@pytest.mark.parametrize("by", [None, "g"])
def test_a_blank_column_is_all_missing(run, dtype, by):
    blank = pl.read_csv(StringIO("x,day,c,g\n,,,\n,,,\n"))
    blank = (
        blank
        if dtype == pl.String
        else blank.select(
            pl.lit(None, dtype).repeat_by(2).explode(empty_as_null=False).alias(name)
            for name in blank.columns
        )
    )
    binner = TRAIN.lgbin.fit(["x", "day", "c"], by=by, categorical="c", missing="bin")
    absent = TRAIN.clear(2)
    for output in ("index", "label"):
        expected = binner.transform(absent, output).drop("g").rows()
        assert run(blank, lambda f, o=output: binner.transform(f, o)).drop("g").rows() == expected
        assert blank.select(binner.exprs(output=output)).rows() == expected
    assert binner.drift(TRAIN, blank).equals(binner.drift(TRAIN, absent))
    for binned in (x.lgbin.bucketize([date.max]), x.lgbin.encode([5]), x.lgbin.bin()):
        assert run(blank, lambda f, e=binned: f.select(e))["x"].to_list() == [None, None]


def test_a_blank_batch_does_not_excuse_the_next():
    binner = TRAIN.lgbin.fit("x")
    assert binner.transform(pl.DataFrame({"x": [None]}, {"x": pl.String})).item() is None
    with pytest.raises(TypeError, match="column 'x' holds text"):
        binner.transform(pl.DataFrame({"x": ["1"]}))


@pytest.mark.parametrize("output", ["index", "one_hot"])
def test_columns_named_like_our_scratch_ones_are_kept(run, output):
    names = ["lgbin:", "lgbin:0", "lgbin::0", "lgbin:segment", "lgbin:target", "lgbin:group"]
    frame = TRAIN.with_columns(pl.lit(5).alias(name) for name in names)
    binned = run(frame, lambda f: frame.lgbin.fit("x", by="g").transform(f, output))
    assert binned[names].equals(frame[names])
    table = frame.lgbin.fit(names[:-1], by=names[-1]).table(frame, "x")
    assert table.filter(bin=0)["mean"].to_list() == [5] * 5


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("output", ["index", "label"])
def test_a_row_that_was_filtered_out_cannot_fail_the_query(engine, output):
    rows = pl.LazyFrame({"g": ["a", "a", "unseen"], "x": [1, 9, 5]})
    binner = rows.head(2).lgbin.fit(by="g", min_data_in_bin=1)
    is_upper = binner.exprs(output=output)[0].cast(pl.String).is_in(["1", "(5, inf]"])
    for seen in (rows.filter(g="a"), rows.join(pl.LazyFrame({"g": ["a"]}), on="g")):
        assert seen.filter(is_upper).collect(engine=engine).rows() == [("a", 9)]
    assert rows.filter(g="a").filter(binner.exprs()[0] > 0).collect(engine=engine).height == 1


def test_bounds_that_were_filtered_out_cannot_fail_the_query(run):
    frame = pl.DataFrame({"x": [5, 5], "b": [[1, 9], [9, 1]], "ok": [True, False]})
    assert len(run(frame, lambda f: f.filter("ok").filter(x.lgbin.bucketize("b") > 0))) == 1


def test_numbers_that_were_read_as_text():
    frame = pl.read_csv(StringIO("x\n" + "\n".join([" ", *map(str, range(500))])))
    with pytest.warns(UserWarning, match="text in 'x' is mostly numbers.*cast it") as caught:
        frame.lgbin.fit()
    assert "min_frequency" not in str(caught[0].message)


@pytest.mark.parametrize(
    "binned",
    [
        x.lgbin.cat_bins(),
        x.lgbin.cat_bins(method="lightgbm"),
        x.lgbin.cat_splits(pl.lit(1)),
        x.lgbin.encode(["a"]),
        x.lgbin.fit_bounds(),
        x.lgbin.fit_bounds(counting="polars"),
        x.lgbin.bin(),
        x.lgbin.bucketize([1]),
    ],
)
def test_an_object_column(binned):
    """Polars refuses some plans itself, but it must not be left to panic."""
    with pytest.raises((TypeError, pl.exceptions.InvalidOperationError), match=r"(?i)object"):
        pl.DataFrame({"x": pl.Series([object()], dtype=pl.Object)}).select(binned)


def test_cat_bins_names_an_object_column():
    with pytest.raises(TypeError, match="column 'x' has type Object"):
        pl.Series("x", [object()], dtype=pl.Object).lgbin.cat_bins()


def test_the_smallest_weights_beside_a_group_with_a_lost_one(streamed):
    weights = [1.0, 1.0, 1e-20, *[5e-324] * 370]
    frame = pl.DataFrame({"g": [0] * 3 + [1] * 370, "x": range(373), "w": weights})
    expected = frame.lgbin.fit("x", by="g", min_data_in_bin=0).segment(1)
    for source in (frame, frame.lazy()):
        assert source.lgbin.fit("x", by="g", min_data_in_bin=0, weights="w").segment(1) == expected


@pytest.mark.skipif(
    not hasattr(pl.Expr, "pipe_with_dtype"), reason="Polars 1 keeps the first type that it infers"
)
@pytest.mark.parametrize(
    "binned",
    [
        x.lgbin.bucketize([1], output="label"),
        x.lgbin.bin(output="interval").over("g"),
        *lgbin.Binner.from_bounds({"x": [1]}).exprs(output="interval"),
    ],
)
def test_one_expression_serves_columns_of_several_types(binned):
    frames = (pl.DataFrame({"x": [value], "g": 0}) for value in (1.5, date(2024, 1, 1)))
    assert len({frame.select(binned).dtypes[0] for frame in frames}) == 2


def test_intervals_of_several_columns_by_their_own_fits():
    frame, every = TRAIN.select("x", "day"), pl.all()
    two_steps = frame.select(every.lgbin.bucketize(every.lgbin.fit_bounds(), output="interval"))
    assert two_steps.equals(frame.select(every.lgbin.bin(output="interval", counting="polars")))


def test_intervals_do_not_call_python_for_each_group(python_calls):
    frame = pl.DataFrame({"x": range(5000), "g": range(5000)})
    assert frame.select(x.lgbin.bin(output="interval").over("g"))["x"].n_unique() == 1
    assert len(python_calls) < 1000
