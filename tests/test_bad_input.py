"""Bad input to the numeric expressions gets an error that names the culprit and the cause."""

import math
from datetime import date, datetime, timedelta

import polars as pl
import pytest

import polars_lgbin as lgbin

x = pl.col("x")
NAN = math.nan


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_bin": 0}, "`max_bin` must be from 1 to 1,000,000, not 0"),
        ({"max_bin": 10**12}, "`max_bin` must be from 1 to 1,000,000"),
        ({"max_bin": 2.5}, "`max_bin` must be an integer"),
        ({"max_bin": True}, "`max_bin` must be an integer"),
        ({"min_data_in_bin": -1}, "`min_data_in_bin` must be from 0"),
        ({"method": "quantile"}, "`method` must be one of"),
        ({"counting": "fast"}, "`counting` must be one of"),
        ({"missing": None}, "`missing` must be one of"),
        ({"output": "labels"}, "`output` must be one of"),
        ({"dtype": pl.Float64}, "`dtype` must be a Polars integer type"),
        ({"max_bin": 257, "dtype": pl.UInt8}, "`dtype` UInt8 is too small"),
        ({"max_bin": 256, "dtype": pl.UInt8, "missing": "bin"}, "`dtype` UInt8 is too small"),
        ({"max_bin": 2, "forced_bounds": [1, 2]}, "`forced_bounds` need a `max_bin` of at least 3"),
        ({"forced_bounds": [NAN]}, "`forced_bounds` must be finite"),
        ({"forced_bounds": 5}, "`forced_bounds` must be a flat sequence"),
        ({"weights": [1, 2]}, "`weights` must be a column name or an expression"),
    ],
)
def test_options_are_checked_when_the_expression_is_built(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        x.lgbin.bin(**options)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ([2, 1], "must be sorted in ascending order, but 1.0 follows 2.0"),
        ([1, NAN, 2], "hold a NaN before their end"),
        ([1, NAN, NAN], "hold a NaN before their end"),
        ([None, 1], "must not hold a null"),
        (["a"], "must be a flat sequence"),
        ([[1, 2]], "must be a flat sequence"),
        ([date(2020, 1, 1), 5], "all of one type"),
        ([x.min()], "must be a flat sequence"),
        (16, "must be a flat sequence"),
        (pl.Series([[1.0], [2.0]]), "holds 2 lists"),
    ],
)
def test_typed_bounds_are_checked_when_the_expression_is_built(bounds, message):
    with pytest.raises((TypeError, ValueError), match=f"`bounds`.*{message}"):
        x.lgbin.bucketize(bounds)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ([[1.0], [2.0, 1.0]], "must be sorted"),
        ([[NAN, 1.0], [1.0]], "hold a NaN"),
        ([[None, 1.0], [1.0]], "must not hold a null"),
        ([1.0, 2.0], "must be a list column"),
    ],
)
def test_bounds_in_a_column(run, bounds, message):
    frame = pl.DataFrame({"x": [1, 2], "b": bounds})
    with pytest.raises((TypeError, ValueError), match=f"`bounds` for column 'x' {message}"):
        run(frame, lambda f: f.select(x.lgbin.bucketize("b")))


def test_bins_that_do_not_fit_the_dtype():
    with pytest.raises(ValueError, match="UInt8 is too small: `bounds` has bins up to 256"):
        x.lgbin.bucketize(range(256), dtype=pl.UInt8)
    many = x.lgbin.bucketize(x.lgbin.fit_bounds(300), dtype=pl.UInt8)
    with pytest.raises(ValueError, match="UInt8 is too small: column 'x' has bins up to 299"):
        pl.DataFrame({"x": range(3000)}).select(many)


@pytest.mark.parametrize(
    "binned",
    [
        x.lgbin.fit_bounds(),
        x.lgbin.fit_bounds(counting="polars"),
        x.lgbin.bin(),
        x.lgbin.bucketize([1]),
        x.lgbin.bucketize([1], output="label"),
    ],
)
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pl.Series(["1"]), "String, .* `cat_bins`"),
        (pl.Series(["1"], dtype=pl.Categorical), "Categorical.* `cat_bins`"),
        (pl.Series([[1]]), "List"),
        (pl.Series([{"a": 1}]), "Struct"),
        (pl.Series([b"1"]), "Binary"),
    ],
)
def test_types_that_cannot_be_binned(run, binned, column, message):
    with pytest.raises(TypeError, match=f"column 'x' has type {message}"):
        run(pl.DataFrame({"x": column}), lambda f: f.select(binned))


@pytest.mark.parametrize(
    ("column", "bound", "message"),
    [
        ([1], date(2020, 1, 1), "holds numbers"),
        ([datetime(2020, 1, 1)], datetime.fromisoformat("2020-01-01T00:00+09:00"), "time zone"),
        ([date(2020, 1, 1)], timedelta(1), "holds dates"),
        (pl.Series([0]).cast(pl.Datetime("us", "Asia/Tokyo")), datetime(2020, 1, 1), "time zone"),
    ],
)
def test_typed_bounds_of_another_kind(column, bound, message):
    for binned in (x.lgbin.bucketize([bound]), x.lgbin.bin(forced_bounds=[bound])):
        with pytest.raises(TypeError, match=f"column 'x'.*{message}"):
            pl.DataFrame({"x": column}).select(binned)


@pytest.mark.parametrize(
    ("weight", "message"),
    [(-1.0, "negative"), (math.inf, "infinite"), (NAN, "NaN"), (None, "null"), ("a", "numbers")],
)
def test_bad_weights(run, weight, message):
    frame = pl.DataFrame({"x": [1], "w": [weight]})
    with pytest.raises((TypeError, ValueError), match=f"'w'.* for column 'x' must .*{message}"):
        run(frame, lambda f: f.select(x.lgbin.fit_bounds(weights="w")))


def test_weights_of_another_length():
    with pytest.raises(ValueError, match="`weights` must have one value for each row"):
        pl.DataFrame({"x": [1, 2, 3]}).select(x.lgbin.fit_bounds(weights=x.head(2)))


@pytest.mark.parametrize(
    ("values", "counts", "message"),
    [
        ([1, 2], [1], "of one length"),
        ([1, 1], [1, 1], "strictly ascending"),
        ([NAN], [1], "without NaN"),
        ([1, 2], [1, -1], "`counts` must be finite and not negative"),
    ],
)
def test_the_bare_rule_checks_its_arrays(values, counts, message):
    with pytest.raises(ValueError, match=message):
        lgbin.greedy_find_bin(values, counts, 4)


@pytest.mark.parametrize("binned", [lgbin.bucketize, lgbin.encode])
def test_a_list_column_of_another_length(binned):
    frame = pl.DataFrame({"g": 0, "x": [None, 5.0, 5.0], "b": [[9.0], [1.0], [9.0]]})
    for rows in (x.drop_nulls(), x.repeat_by(1000).explode(empty_as_null=False)):
        with pytest.raises(ValueError, match="must give one list, or one for each row"):
            frame.select(binned(rows, "b"))
        with pytest.raises((ValueError, pl.exceptions.ShapeError)):
            frame.group_by("g").agg(binned(rows, "b"))
