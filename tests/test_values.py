"""The outputs "woe", "mean" and "value", named values, and `inverse_transform`."""

import math
from datetime import date

import polars as pl
import pytest
from edited_binners import cases
from frames import EXPORTED_FITS, mixed
from hypothesis import given, settings
from polars.testing import assert_frame_equal

from polars_lgbin import Binner


@pytest.mark.parametrize("output", ["woe", "mean"])
@pytest.mark.parametrize("options", EXPORTED_FITS[:3])
def test_figures_are_those_of_the_table(run, output, options):
    frame = mixed()
    binner = frame.lgbin.fit(["x", "n", "city", "time"], **options).measure(frame, "flag")
    found, bins = run(frame, lambda rows: binner.transform(rows, output)), binner.transform(frame)
    for name in binner:
        table = binner.table().filter(column=name)
        keys = bins.select(*binner.by, bin=name)
        expected = keys.join(table, keys.columns, "left", nulls_equal=True, maintain_order="left")[
            output
        ]
        assert not found[name].has_nulls()
        assert found[name].filter(expected.is_not_null()).equals(expected.drop_nulls())
    for native in (False, True):
        exprs = binner.exprs(native, output=output)
        assert_frame_equal(run(frame, lambda rows, exprs=exprs: rows.with_columns(exprs)), found)


def test_bins_that_had_no_rows():
    frame = pl.DataFrame(
        {"g": list("aaaabbc"), "x": [0, 0, 0, 9, 0, 9, 0], "y": [1, 1, 0, 0, 0, 0, None]}
    )
    binner = frame.lgbin.fit("x", by="g").with_bounds("x", [1, 5]).measure(frame, "y")
    new = pl.DataFrame({"g": list("aabc"), "x": [3, None, 0, 0]})
    assert binner.transform(new, "woe")["x"].to_list() == [0, 0, 0, 0]
    assert binner.transform(new, "mean")["x"].to_list() == [0.5, 0.5, 0, 1 / 3]


@pytest.mark.parametrize(
    ("target", "output", "message"),
    [
        (..., "woe", r"'x'.*call `merge` or `measure`"),
        (None, "mean", r"'x'.*needs a target"),
        ("n", "woe", r"'x'.*needs a 0/1"),
        ("n", "points", "must be one of.*`with_values`"),
    ],
)
def test_a_figure_that_is_not_there(target, output, message):
    binner = mixed().lgbin.fit("x")
    with pytest.raises(ValueError, match=message):
        (binner if target is ... else binner.measure(mixed(), target)).exprs(output=output)


def test_named_values_follow_the_table():
    frame = pl.DataFrame({"size": pl.Series(["L", "L", "S", None], dtype=pl.Enum(["S", "L"]))})
    binner = frame.lgbin.fit().with_values("points", {"size": [0, 1, 2, -1]})
    assert binner.table(frame).select("label", "points").rows()[1:3] == [("S", 1), ("L", 2)]
    assert Binner.from_json(binner.to_json()).transform(frame, "points")["size"].to_list() == [
        2,
        2,
        1,
        -1,
    ]


def test_named_values_of_segments():
    frame = pl.DataFrame({"g": list("aabz"), "x": [1, 2, 3, 4]})
    binner = frame[:3].lgbin.fit(by="g", min_data_in_bin=1, unseen="null")
    whole = binner.with_values("points", {"x": binner.table(frame).with_row_index()["index"]})
    assert whole.transform(frame, "points")["x"].to_list() == [0, 1, 3, None]
    half = binner.with_values("points", {"x": [0, 1, 2]}, segment="a")
    with pytest.raises(ValueError, match="'x': some bins have no 'points'"):
        Binner.from_json(half.to_json()).transform(frame, "points")
    assert half.with_values("points", {"x": [3, 4]}, segment="b") == whole


def test_a_join_keeps_only_values_that_agree():
    binner = Binner.from_bounds({"x": [0, 1]}).with_values("points", {"x": [5, 5, 7, 0]})
    frame = pl.DataFrame({"x": [0, 1, 2, None]})
    assert binner.with_merged("x", [0, 1]).transform(frame, "points")["x"].to_list() == [5, 5, 7, 0]
    with pytest.raises(ValueError, match="some bins have no 'points'"):
        binner.with_merged("x", [1, 2]).transform(frame, "points")


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("points", {"x": [1, 2]}, "'x'.*must hold 3 numbers"),
        ("points", {"x": [1, 2, None]}, "'x'.*finite numbers, not None"),
        ("points", {"x": [1, 2, math.nan]}, "'x'.*finite numbers"),
        ("points", {"x": "abc"}, "'x'.*must be a list"),
        ("woe", {"x": [1, 2, 3]}, "choose another name"),
        ("points", {}, "at least one column"),
    ],
)
def test_bad_named_values(name, values, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Binner.from_bounds({"x": [0]}).with_values(name, values)


@settings(max_examples=300)
@given(cases())
def test_a_value_lies_in_its_bin(case):
    binner, frame, fitted = case
    bins, values = binner.transform(frame), binner.transform(frame, "value")
    has_value = values["x"].is_not_null()
    assert_frame_equal(binner.transform(values).filter(has_value), bins.filter(has_value))
    if '"bounds"' in binner.to_json() and frame["x"].dtype == fitted["x"]:
        assert values.schema["x"] == fitted["x"]
        is_present = frame["x"].is_not_null() & bins["x"].is_not_null()
        assert has_value.filter(
            is_present
            & (frame["x"].cast(str, strict=False) != "NaN" if frame["x"].dtype.is_float() else True)
        ).all()
    if frame["x"].dtype == fitted["x"]:
        has_bin = bins["x"].is_not_null()
        assert_frame_equal(binner.inverse_transform(bins).filter(has_bin), values.filter(has_bin))


@pytest.mark.parametrize(
    ("values", "bounds", "expected"),
    [
        ([1.0, 20, 99], [18, 66], [0, 42, 90]),
        ([0, 1, 2], [0.5, 1.5], [0, 1, 2]),
        ([False, True], [0.5], [False, True]),
        ([-5.0, 5.0], [], [0, 0]),
        (
            [date(2020, 1, 1), date(2030, 1, 1)],
            [date(2024, 6, 2)],
            [date(2024, 6, 1), date(2024, 6, 3)],
        ),
    ],
)
def test_values_are_natural(run, values, bounds, expected):
    frame = pl.DataFrame({"x": [*values, None]})
    found = run(
        frame, lambda rows: rows.select(pl.col("x").lgbin.bucketize(bounds, output="value"))
    )
    assert found["x"].to_list() == [*expected, None]
    assert found.schema == frame.schema


def test_values_in_groups(run):
    frame = mixed().select("g", "n", "day", "city")
    exprs = pl.col("n", "day").lgbin.bin(4, output="value").over("g")
    city = (
        pl.col("city")
        .lgbin.encode(pl.col("city").lgbin.cat_bins(max_bin=4), output="value")
        .over("g")
    )
    found = run(frame, lambda rows: rows.with_columns(exprs, city))
    assert_frame_equal(found, frame.lgbin.bin(by="g", max_bin=4, output="value"))


def test_back_from_bins(run):
    frame = mixed().drop("list")
    binner = frame.lgbin.fit(by="g", max_bin=7, missing="bin")
    found = run(
        frame, lambda rows: binner.inverse_transform(binner.transform(rows, dtype=pl.UInt8))
    )
    assert_frame_equal(found, binner.transform(frame, "value"))
    assert found.schema == frame.schema


@pytest.mark.parametrize("bins", [[2], [-1], [0.5], ["low"]])
def test_numbers_that_are_no_bins(bins):
    with pytest.raises((TypeError, ValueError), match=r"'x' .*bin"):
        Binner.from_bounds({"x": [0]}).inverse_transform(pl.DataFrame({"x": bins}))
