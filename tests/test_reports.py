"""`table`, `drift` and `plot`."""

import json
import math

import polars as pl
import pytest
import vl_convert
from frames import mixed
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

from polars_lgbin import Binner

approx = pytest.approx


def test_a_row_for_every_bin():
    binner = pl.DataFrame({"x": [1.0, 3, 5], "c": list("aab")}).lgbin.fit(
        min_data_in_bin=1, special_values=[-9]
    )
    frame = pl.DataFrame({"x": [1, 1, -9, None], "c": ["a", "z", "a", "a"], "y": [2, None, 5, 8]})
    table = binner.table(frame, "y")
    assert table.columns == ["column", "bin", "label", "left", "right", "count", "share", "mean"]
    assert table.rows() == [
        ("x", 0, "(-inf, 2]", -math.inf, 2, 2, 0.5, 2),
        ("x", 1, "(2, 4]", 2, 4, 0, 0, None),
        ("x", 2, "(4, inf]", 4, math.inf, 0, 0, None),
        ("x", 3, "-9", -9, -9, 1, 0.25, 5),
        ("x", None, "missing", None, None, 1, 0.25, 8),
        ("c", 0, "(other)", None, None, 1, 0.25, None),
        ("c", 1, "a", None, None, 3, 0.75, 5),
        ("c", 2, "b", None, None, 0, 0, None),
        ("c", None, "(missing)", None, None, 0, 0, None),
    ]


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"missing": "bin", "by": "g"},
        {"method": "lightgbm", "by": ["g", "flag"]},
        {"method": "lightgbm", "missing": "null", "special_values": [3]},
    ],
)
def test_the_table_agrees_with_a_group_by(lazy, options):
    binner = mixed().lgbin.fit(max_bin=5, weights="w", **options)
    frame = mixed(seed=1)
    table = binner.table(frame.lazy() if lazy else frame, pl.col("w") * 2, weights=False)
    for name in binner:
        expected = binner.transform(frame).group_by(*binner.by, bin=name)
        expected = expected.agg(count=pl.len(), mean=pl.col("w").mean() * 2)
        found = table.filter(pl.col("count") > 0, column=name).select(expected.columns)
        assert_frame_equal(found, expected, check_row_order=False, check_dtypes=False)


@pytest.mark.parametrize("unseen", ["null", "overall"])
def test_unseen_segments_are_counted_too(unseen):
    frame = mixed().rename({"g": "label"})
    binner = frame.filter(pl.col("label").ne_missing("north")).lgbin.fit(
        ["x", "city"], "label", unseen=unseen
    )
    table = binner.table(frame)
    assert table["count"].sum() == 2 * len(frame)
    assert table.filter("unseen")["count"].sum() == 2 * len(frame.filter(label="north"))
    assert set(table["label_key"]) == {"south", "it's", None}


def test_all_columns_take_one_pass():
    frame, scans = mixed(), []

    def read(columns, *_):
        scans.append(columns)
        yield frame.select(columns or pl.all())

    frame.lgbin.fit().table(register_io_source(read, schema=frame.schema), "flag")
    assert len(scans) == 1


def test_weight_of_evidence_agrees_with_optbinning(flights):
    """The figures are those of optbinning 1.0.0, given the same splits as fixed."""
    frame = flights.drop_nulls("arr_delay").with_columns(
        pl.when(pl.col("day") != 1).then("dep_delay")
    )
    binner = Binner.from_bounds({"dep_delay": [-5.5, -0.5, 10.5, 30.5]})
    table = binner.table(frame, pl.col("arr_delay") > 15)
    assert table["count"].to_list() == [67098, 109964, 60094, 33304, 46138, 10748]
    woe = [2.0423524029, 1.5522817277, 0.7121769750, -0.8383597442, -4.0390580117, -0.0722375781]
    assert table["woe"].to_list() == approx(woe, abs=1e-9)
    assert table["iv"].sum() == approx(3.3577092085016664, abs=1e-12)


def test_weight_of_evidence_of_empty_and_one_sided_bins():
    binner = Binner.from_bounds({"x": [0, 1]})
    frame = pl.DataFrame({"x": [0, 0, 0, 2, 2, 2], "y": [0, 0, 1, 0, 0, None]})
    table = binner.table(frame, "y")
    assert table.select("count", "events", "non_events").rows() == [
        (3, 1, 2),
        (0, 0, 0),
        (3, 0, 2),
        (0, 0, 0),
    ]
    assert table["woe"].to_list() == approx([math.log(0.5), 0, 0, 0])
    assert binner.table(frame.filter(y=0), "y")["woe"].is_null().all()
    assert binner.table(frame.clear(), "y")["share"].is_null().all()


def test_a_target_that_is_not_numeric():
    with pytest.raises(TypeError, match=r"`target` \(column 'g'\) must be numbers"):
        mixed().lgbin.fit("x").table(mixed(), "g")


def test_drift():
    binner = Binner.from_bounds({"x": [0, 1]})
    before, after = pl.DataFrame({"x": [0, 0, 0, 1]}), pl.LazyFrame({"x": [0, 1, 1, None]})
    parts = [0.5 * math.log(3), 0.25 * math.log(2), 0, 0.125 * math.log(2)]
    assert binner.drift(before, after, detail=True)["psi"].to_list() == approx(parts)
    assert binner.drift(before, after).rows() == [("x", approx(sum(parts)), 2 * (1 / 4 + 1 / 4), 0)]


def test_drift_by_segment():
    frame = mixed()
    binner = frame.lgbin.fit(by="g", max_bin=5)
    assert set(binner.drift(frame, pl.concat([frame, frame]))["psi"]) == {0}
    moved = frame.drop_nulls("g").with_columns(pl.col("x") + 9 * (pl.col("g") == "north"))
    drift = dict(binner.drift(frame, moved).filter(column="x").select("g", "psi").rows())
    assert 1 < drift.pop("north") < math.inf
    assert drift == {"south": 0, "it's": 0, None: None}


@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("column", ["x", "city", "day"])
@pytest.mark.parametrize("compare", [None, mixed(seed=1).lazy()])
def test_charts_render_and_hold_only_aggregates(by, column, compare):
    frame = mixed(6000)
    binner = frame.lgbin.fit(by=by, max_bin=5)
    spec = binner.plot(frame, column, "flag", compare=compare).to_dict()
    (rows,) = spec["datasets"].values()
    assert len(rows) < 60
    assert sum(row["count"] for row in rows) == 6000 + (0 if compare is None else 400)
    assert "mean of flag" in vl_convert.vegalite_to_svg(json.dumps(spec))


def test_a_chart_keeps_bin_order_and_text():
    name = "a.b[0]:Q 'x'"
    frame = pl.DataFrame({name: ["z<i>"] * 3 + ['datum."a"'] * 2, "n": [9, 10, 100, 1000, 2]})
    binner = frame.lgbin.fit(min_data_in_bin=1)
    svg = vl_convert.vegalite_to_svg(binner.plot(frame, name).to_json())
    assert svg.index(">z&lt;i&gt;<") < svg.index('>datum."a"<')
    assert f">{name}<" in svg
    svg = vl_convert.vegalite_to_svg(binner.plot(frame, "n", "n").to_json())
    places = [svg.index(f">{label}<") for label in binner["n"].labels]
    assert places == sorted(places)


@pytest.mark.parametrize("by", [None, "g"])
def test_a_chart_of_names_that_javascript_knows(by):
    names = ["constructor", "__proto__", "toString"]
    frame = pl.DataFrame({"c": names, "g": names})
    svg = vl_convert.vegalite_to_svg(frame.lgbin.fit("c", by).plot(frame, "c").to_json())
    assert [svg.count(f">{name}<") for name in names] == [2 if by else 1] * 3


def test_too_many_segments_for_a_chart():
    frame = pl.DataFrame({"g": range(100), "x": 1})
    with pytest.raises(ValueError, match="at most 60 segments"):
        frame.lgbin.fit(by="g").plot(frame, "x")


def test_an_empty_side_never_counts_as_the_larger():
    binner = Binner.from_bounds({"x": [3]})
    rare_events = pl.DataFrame({"x": [1] * 1000 + [5] * 20, "y": [1] * 5 + [0] * 1015})
    assert binner.table(rare_events, "y")["woe"][1] == 0
    reference = pl.DataFrame({"x": [1] * 99_999 + [5]})
    assert binner.drift(reference, reference.head(10))["psi"][0] < 1e-6


def test_segments_that_read_alike_get_a_panel_each():
    frame = pl.DataFrame({"a": ["p, q", "p"], "b": ["r", "q, r"], "x": 1})
    (rows,) = frame.lgbin.fit(by=["a", "b"]).plot(frame, "x").to_dict()["datasets"].values()
    assert len({row["segment"] for row in rows}) == 2
