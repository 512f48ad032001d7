"""Saving and loading a Binner."""

import json
import math
import os
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from frames import mixed
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from strategies import numbers

from polars_lgbin import Binner

VERSION_1 = Path(__file__).parent / "data" / "binner_v1.json"


@pytest.mark.parametrize("method", ["greedy", "lightgbm"])
@pytest.mark.parametrize(
    "by", [None, ["g", "flag"], ["x", "money", "city", "grade", "day", "time", "wait"]]
)
def test_a_binner_comes_back_whole(tmp_path, method, by):
    frame = mixed().with_columns(big=pl.lit(2**64 - 1, pl.UInt64), nothing=None)
    binner = frame.lgbin.fit(by=by, method=method, unseen="overall", special_values=[3, math.inf])
    binner.save(tmp_path / "bins.json")
    json.loads((tmp_path / "bins.json").read_text(), parse_constant=pytest.fail)
    loaded = Binner.load(tmp_path / "bins.json")
    assert loaded == binner != frame.lgbin.fit(max_bin=9)
    assert_frame_equal(loaded.to_frame(), binner.to_frame(), check_exact=True)
    assert_frame_equal(loaded.transform(frame, "label"), binner.transform(frame, "label"))


def test_categories_keep_their_types():
    frame = (
        mixed()
        .drop("list")
        .with_columns(
            big=pl.lit(2**64 - 1, pl.UInt64),
            own=pl.lit("a").cast(pl.Categorical(pl.Categories("mine", "here", pl.UInt8))),
        )
    )
    binner = frame.lgbin.fit(categorical=pl.all(), min_frequency=0, max_bin=1000)
    loaded = Binner.from_json(binner.to_json())
    assert_frame_equal(loaded.to_frame(), binner.to_frame(), check_exact=True)
    assert_frame_equal(loaded.transform(frame, "label"), binner.transform(frame, "label"))


@given(st.lists(numbers))
def test_bounds_come_back_bit_for_bit(bounds):
    binner = Binner.from_bounds({"x": [*sorted(bounds), math.inf, math.nan]})
    loaded = Binner.from_json(binner.to_json())
    assert list(map(float.hex, loaded["x"].bounds)) == list(map(float.hex, binner["x"].bounds))


def test_a_version_1_file_still_opens():
    """The file was written once, and is never regenerated."""
    binner = Binner.load(VERSION_1)
    new = pl.DataFrame(
        {
            "shop": ["a", None, "new"],
            "opened": [date(2024, 1, 1)] * 3,
            "price": [0.2, -999.0, None],
            "rain": [None, 0.0, 7.0],
            "size": ["L", "M", None],
            "code": [2**63 + 1, 5, 7],
        },
        schema_overrides={"code": pl.UInt64},
    )
    assert binner.transform(new, "label").drop("shop", "opened").rows() == [
        ("(0.15, 0.4562]", "missing", "L", "9223372036854775809"),
        ("-999", "(-inf, 1e-35]", "M", "5"),
        ("missing", "(2.75, inf]", None, "(other)"),
    ]
    assert binner.segment("a", date(2024, 1, 1))["price"].bounds == [
        0.15000000000000002,
        0.45617283945,
        math.inf,
    ]
    assert binner.to_frame().schema["size"] == pl.List(pl.Enum(["S", "M", "L"]))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: json.dumps(json.loads(text), indent="\t", sort_keys=True).encode(),
    ],
)
def test_a_file_that_an_editor_saved_again(tmp_path, resave):
    (tmp_path / "bins.json").write_bytes(resave(VERSION_1.read_text()))
    assert Binner.load(tmp_path / "bins.json") == Binner.load(VERSION_1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "version 2, which is newer.*upgrade"),
        ('"version": 1', '"version": "1"', "`version` must be an integer"),
        ('"version": 1', '"version": 1, "version": 1', "repeats a field"),
        ("polars_lgbin.Binner", "other", "not a saved Binner"),
        ("]\n}\n", "", "not valid JSON"),
        ('"inf"', "Infinity", "bare Infinity"),
        ('"inf"', "1e9", "column 'price'.*must end in"),
        ('"inf"', '"Infinity"', "column 'price'.*not a number"),
        ("[[0.04", "[[-0.04", "`leeway` must not be negative"),
        ('"Float64"', '"Datetime", "time_unit": "us", "time_zone": "Mars/X"', "Mars/X"),
        ('"inf"', "null", "column 'price'.*holds a NoneType"),
        ('"bounds": [[', '"bounds": [[99, ', "column 'price'.*must be sorted"),
        ('"bounds": [', '"bounds": [["inf"], ', "column 'price'.*one for each segment"),
        ('"bounds"', '"bound"', "field 'bounds' is missing"),
        ('"leeway"', '"extra": 1, "leeway"', "field 'extra' is not known"),
        ('"Float64"', '"Object"', "not a known type"),
        ('"categories": [["', '"categories": [["XL", "', "column 'size'"),
        ('"name": "rain"', '"name": "price"', "nothing else has"),
        ('["a", null]', '["a", "a"]', "each segment once"),
        ('"overall"', '"other"', "`unseen` must be one of"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, old, new, message):
    (tmp_path / "bins.json").write_text(VERSION_1.read_text().replace(old, new, 1))
    with pytest.raises(ValueError, match=f"bins.json .*{message}"):
        Binner.load(tmp_path / "bins.json")


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    path = tmp_path / "bins.json"
    old = Binner.from_bounds({"x": [1]})
    old.save(path)

    def disk_full(_):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="no space left"):
        Binner.from_bounds({"x": [2]}).save(path)
    assert Binner.load(path) == old
    assert list(tmp_path.iterdir()) == [path]


def test_saving_keeps_a_private_file_private(tmp_path):
    path = tmp_path / "bins.json"
    path.touch(mode=0o600)
    Binner.from_bounds({"x": [1]}).save(path)
    assert path.stat().st_mode & 0o777 == 0o600
