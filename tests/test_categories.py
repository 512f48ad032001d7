"""`cat_bins` and `encode`."""

import math
from collections import Counter
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategies import columns_of

import polars_lgbin as lgbin

x = pl.col("x")
words = columns_of(st.sampled_from(["", "a", "B", "b", "é", "ab", "z", None]))


def frame_of(values, dtype=None):
    return pl.DataFrame({"x": pl.Series(values, dtype=dtype)})


def fit(frame, *args, **options):
    return frame.select(x.lgbin.cat_bins(*args, **options))["x"]


def kept(frame, *args, **options):
    return [row["category"] for row in fit(frame, *args, **options)[0]]


def expected_bins(column, percent=1, max_bin=None):
    counts = Counter(value for value in column if value is not None)
    ranked = sorted(counts, key=lambda value: (-counts[value], value))
    if len(ranked) >= 4:
        ranked = [value for value in ranked if 100 * counts[value] >= percent * counts.total()]
    ranked = ranked[: None if max_bin is None else max_bin - 1]
    return [{"category": v, "bin": i + 1, "count": counts[v]} for i, v in enumerate(ranked)]


def expected_codes(column, bins):
    mapping = {row["category"]: row["bin"] for row in bins}
    return [None if value is None else mapping.get(value, 0) for value in column]


@pytest.mark.filterwarnings("ignore:most rows land")
@given(words, st.sampled_from([0, 1, 7, 20]), st.sampled_from([None, 1, 3]), st.booleans())
def test_bins_follow_the_rule(run, column, percent, max_bin, categorical):
    frame = frame_of(column, pl.Categorical if categorical else pl.String)
    bins = x.lgbin.cat_bins(percent / 100, max_bin=max_bin)
    expected = expected_bins(column, percent, max_bin)
    assert run(frame, lambda f: f.select(bins)).item().to_list() == expected
    codes = run(frame, lambda f: f.select(x.lgbin.encode(bins)))["x"]
    assert codes.to_list() == expected_codes(column, expected)


@given(st.lists(words, max_size=4))
def test_a_group_equals_that_group_alone(run, groups):
    rows = [(key, value) for key, column in enumerate(groups) for value in column]
    frame = pl.DataFrame(rows, {"g": pl.Int64, "x": pl.String}, orient="row")
    bins = x.lgbin.cat_bins(0.1)
    fitted = run(
        frame,
        lambda f: f.group_by("g").agg(bins=bins, weighted=x.lgbin.cat_bins(0.1, weights=pl.lit(1))),
    )
    for key, found, weighted in fitted.rows():
        assert found == weighted == expected_bins(groups[key], 10)
    expected = [
        code for column in groups for code in expected_codes(column, expected_bins(column, 10))
    ]
    joined = frame.join(fitted, on="g", maintain_order="left")
    result = run(
        joined, lambda f: f.select(a=x.lgbin.encode(bins).over("g"), b=x.lgbin.encode("bins"))
    )
    assert result["a"].to_list() == result["b"].to_list() == expected


def test_windows_lists_and_selectors(run):
    frame = pl.DataFrame({"t": range(6), "x": list("abbcbc"), "count": list("zzzzyy")})
    for group in (
        lambda f: f.rolling("t", period="3i", closed="left"),
        lambda f: f.group_by_dynamic("t", every="4i"),
    ):
        windows = run(frame, lambda f, group=group: group(f).agg(x, bins=x.lgbin.cat_bins()))
        assert windows["bins"].to_list() == list(map(expected_bins, windows["x"].to_list()))
    in_lists = x.list.eval(pl.element().lgbin.encode(pl.element().lgbin.cat_bins()))
    assert run(windows, lambda f: f.select(in_lists))["x"].to_list() == [[2, 1, 1, 3], [1, 2]]
    both = run(frame, lambda f: f.select(cs.string().lgbin.encode(cs.string().lgbin.cat_bins())))
    assert both.to_dict(as_series=False) == {"x": [3, 1, 1, 2, 1, 2], "count": [1, 1, 1, 1, 2, 2]}


def test_python_is_not_called_for_each_group(run, python_calls):
    frame = pl.DataFrame({"g": np.arange(20_000) % 5000, "x": np.arange(20_000) % 7})
    run(frame, lambda f: f.select(x.lgbin.encode(x.lgbin.cat_bins()).over("g")))
    run(frame, lambda f: f.group_by("g").agg(x.lgbin.cat_splits("x")))
    assert 0 < len(python_calls) < 1000


def test_exactly_one_percent_is_kept():
    assert kept(frame_of(["a"] * 194 + list("bbccde") + [None] * 50)) == ["a", "b", "c"]


def test_few_categories_are_exempt():
    assert kept(frame_of(["a"] * 999 + ["b", "c"])) == ["a", "b", "c"]
    assert kept(frame_of(["a"] * 999 + ["b", "c"]), max_cat_to_onehot=3) == ["a"]


def test_an_enum_breaks_ties_by_its_declared_order():
    assert kept(frame_of(list("abc"), pl.Enum(list("cxab")))) == ["c", "a", "b"]


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (["", "a"], pl.String),
        (["a", "b"], pl.Categorical()),
        (["b", "a"], pl.Enum(["b", "a"])),
        ([False, True], pl.Boolean),
        ([-128, 127], pl.Int8),
        ([-(2**63), 0], pl.Int64),
        ([2**62, 2**62 + 1], pl.Int64),
        ([2**64 - 2, 2**64 - 1], pl.UInt64),
        ([-(2**100), 1], pl.Int128),
        ([-math.inf, 0.0], pl.Float32),
        ([Decimal("1.5"), Decimal("2.25")], pl.Decimal(6, 2)),
        ([date(1969, 1, 1), date(2024, 1, 1)], pl.Date),
        ([datetime(2024, 1, 1), datetime(2024, 1, 2)], pl.Datetime("ms")),
    ],
)
def test_category_types(run, values, dtype):
    frame = frame_of([values[1], None, values[0]], dtype)
    bins = run(frame, lambda f: f.select(x.lgbin.cat_bins()))["x"]
    fields = {"category": dtype, "bin": pl.UInt32, "count": pl.get_index_type()}
    assert bins.dtype == pl.List(pl.Struct(fields))
    to_bin, to_category = lgbin.cat_dicts(bins)
    assert (to_bin, to_category) == ({values[0]: 1, values[1]: 2}, {1: values[0], 2: values[1]})
    for form in (bins, bins[0], bins[0].to_list(), to_bin, values, x.lgbin.cat_bins()):
        assert frame.select(x.lgbin.encode(form))["x"].to_list() == [2, None, 1]


def test_nan_is_missing_and_zero_has_one_sign():
    frame = frame_of([-0.0, math.nan, 0.0, None, 1.0])
    assert list(map(repr, kept(frame))) == ["0.0", "1.0"]
    assert frame.select(x.lgbin.encode(fit(frame)))["x"].to_list() == [1, None, 1, None, 2]


TEXT = [
    pl.String,
    pl.Categorical,
    pl.Categorical(pl.Categories("other")),
    pl.Enum(["new", "b", "a"]),
]


@pytest.mark.parametrize("fitted", TEXT)
@pytest.mark.parametrize("applied", TEXT)
@pytest.mark.parametrize("repeats", [1, 40_000])
def test_text_is_matched_by_value(fitted, applied, repeats):
    bins = fit(frame_of(list("aab"), fitted))
    codes = frame_of(["new", "b", None, "a"] * repeats, applied).select(x.lgbin.encode(bins))
    assert codes["x"].to_list() == [0, 2, None, 1] * repeats


@given(*[st.lists(st.integers(-9, 9) | st.integers(-(2**63), 2**63 - 1), unique=True)] * 2)
def test_integers_are_matched_exactly(known, others):
    column = [*others, *known, -(2**63), 2**63 - 1] * 3
    expected = [known.index(value) + 1 if value in known else 0 for value in column]
    assert frame_of(column).select(x.lgbin.encode(known))["x"].to_list() == expected


@pytest.mark.parametrize(
    ("fitted", "applied", "expected"),
    [
        (pl.Series([5, -1], dtype=pl.Int32), pl.Series([5, 2**32 + 5, -1]), [1, 0, 2]),
        (pl.Series([300, -1, 44]), pl.Series([44, 255], dtype=pl.UInt8), [3, 0]),
        (pl.Series([1.5, 2.0]), pl.Series([1, 2]), [0, 2]),
        (pl.Series([1, 2]), pl.Series([1.5, 2.0]), [0, 2]),
        (pl.Series([0.1]), pl.Series([0.1, 0.2], dtype=pl.Float32), [1, 0]),
        (pl.Series([7]), pl.Series([True]), [0]),
        (
            pl.Series([date(2024, 1, 1)]),
            pl.Series([datetime(2024, 1, 1, h) for h in (0, 9)]),
            [1, 0],
        ),
    ],
)
def test_other_widths(fitted, applied, expected):
    assert frame_of(applied).select(x.lgbin.encode(fitted))["x"].to_list() == expected


@pytest.mark.parametrize(
    ("missing", "code"), [("auto", None), ("null", None), ("bin", 3), ("lightgbm", 0)]
)
def test_missing(missing, code):
    frame = frame_of(["a", "b", None, "c", None]).with_columns(g=pl.Series([0, 0, 0, 1, 1]))
    fixed = x.lgbin.encode(["a", "b"], missing=missing, dtype=pl.UInt8)
    assert frame.select(fixed)["x"].to_list() == [1, 2, code, 0, code]
    grouped = x.lgbin.encode(x.lgbin.cat_bins(), missing=missing).over("g")
    assert frame.select(grouped)["x"].to_list() == [1, 2, code, 1, code and 2]


def test_categories_may_share_a_bin():
    assert frame_of(list("abc")).select(x.lgbin.encode({"a": 7, "b": 7}))["x"].to_list() == [
        7,
        7,
        0,
    ]


@given(st.lists(st.tuples(st.sampled_from([*"abcdef", None]), st.integers(0, 90))))
def test_weights_equal_repeated_rows(rows):
    frame = pl.DataFrame(rows, {"x": pl.String, "w": pl.Int64}, orient="row")
    repeated = [value for value, weight in rows for _ in range(weight)]
    assert fit(frame, 0.07, weights="w")[0].to_list() == expected_bins(repeated, 7)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: x.lgbin.cat_bins(2), "`min_frequency` must be from 0 to 1"),
        (lambda: x.lgbin.cat_bins(math.nan), "`min_frequency` must be from 0 to 1"),
        (lambda: x.lgbin.cat_bins(max_bin=0), "`max_bin` must be from 1"),
        (lambda: x.lgbin.encode({"a": 1, 2: 2}), "all of one type, not numbers and text"),
        (lambda: x.lgbin.encode({1: "a"}), "must map each category to an integer"),
        (lambda: x.lgbin.encode({"a": -1}), "must map each category to an integer"),
        (lambda: x.lgbin.encode({"a": 1, None: 2}), "null or NaN"),
        (lambda: x.lgbin.encode({"a", "b"}), "`bins` must be a dict, a sequence"),
        (lambda: x.lgbin.encode(({"a": 1}, {1: "a"})), "`bins` must be a flat sequence"),
        (lambda: lgbin.cat_dicts(fit(frame_of([1, 2]).cast(pl.Time))), "nanoseconds"),
        (lambda: x.lgbin.encode(["a", "a"]), "'a' twice"),
        (lambda: x.lgbin.encode({"a": 256}, dtype=pl.UInt8), "UInt8 is too small"),
        (lambda: frame_of([1]).select(x.lgbin.encode(["1"])), "'x' holds numbers.* are for text"),
        (lambda: frame_of(["1"]).select(x.lgbin.encode([1])), "'x' holds text.* are for numbers"),
        (
            lambda: frame_of([[1]]).select(x.lgbin.cat_bins()),
            "'x' has type List.*cannot be a category",
        ),
    ],
)
def test_bad_input(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_values_with_the_same_hash_are_told_apart(monkeypatch):
    monkeypatch.setattr(pl.Series, "hash", lambda self, seed: self.str.len_bytes().cast(pl.UInt64))
    codes = frame_of(["a", "b", "aa", "ccc"]).select(x.lgbin.encode(["a", "aa"]))
    assert codes["x"].to_list() == [1, 0, 2, 0]


def test_exactly_one_percent_of_the_weight_is_kept():
    frame = pl.DataFrame({"x": list("abcde"), "w": [0.01, 0.009, 0.321, 0.33, 0.33]})
    assert kept(frame, weights="w") == list("deca")


@pytest.mark.skipif(not hasattr(x, "pipe_with_dtype"), reason="Polars 1.44 hides a column's type")
def test_objects_are_no_categories():
    with pytest.raises(TypeError, match="'x' has type Object"):
        fit(frame_of([object()]))
