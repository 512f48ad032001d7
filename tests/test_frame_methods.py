"""`fit_bounds`, `bucketize`, `cat_bins` and `encode` as methods of frames."""

import io
import math
from datetime import date

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal
from reference import greedy_bins, greedy_bounds
from strategies import columns, frame_of

import polars_lgbin as lgbin
from polars_lgbin import Binner

INF = math.inf
OUTPUTS = ["index", "label", "numbered", "interval", "value"]
NUMBERS = ["dep_delay", "distance", "time_hour"]


@pytest.fixture(scope="module")
def old(flights):
    rows = flights.filter(pl.col("origin") != "LGA").gather_every(53)
    return rows.select(
        *NUMBERS, "origin", "carrier", "dest", w="hour", late=pl.col("arr_delay") > 0
    )


@pytest.fixture(scope="module")
def new(flights):
    return flights.gather_every(101).select("origin", "carrier", "dest", *NUMBERS)


@pytest.fixture(params=["eager", "eager fit", "lazy fit", "in-memory", "streaming"])
def apply(request):
    """Calls a method on each mix of eager and lazy rows and fits, and checks the plan's schema."""

    def apply(method, rows, fitted, **options):
        rows = rows if request.param in ("eager", "lazy fit") else rows.lazy()
        fitted = fitted if request.param in ("eager", "eager fit") else fitted.lazy()
        result = getattr(rows.lgbin, method)(fitted, **options)
        assert type(result) is type(rows)
        engine = request.param if request.param == "streaming" else "in-memory"
        collected = result.lazy().collect(engine=engine)
        assert collected.schema == result.collect_schema()
        return collected

    return apply


def as_text(frame):
    return frame.with_columns(cs.enum().cast(pl.String))


@pytest.mark.parametrize("by", [None, "origin", ["origin", "late"]])
@pytest.mark.parametrize("weights", [None, "w", pl.col("w") + 1])
def test_fits_are_those_of_the_expressions(run, old, by, weights):
    def expected(fit):
        return (
            old.select(fit) if by is None else old.group_by(by).agg(fit).sort(by, nulls_last=True)
        )

    numbers = pl.col(NUMBERS if weights is not None else [*NUMBERS, "w"])
    found = run(old, lambda rows: rows.lgbin.fit_bounds(max_bin=9, by=by, weights=weights))
    assert_frame_equal(found, expected(numbers.lgbin.fit_bounds(9, weights=weights)))
    texts = pl.col(["carrier", "dest"] if by else ["origin", "carrier", "dest"])
    found = run(old, lambda rows: rows.lgbin.cat_bins(by=by, weights=weights))
    assert_frame_equal(found, expected(texts.lgbin.cat_bins(weights=weights)))


def test_every_option_reaches_the_expression(old):
    options = {"forced_bounds": [7], "special_values": [0], "digits": 1, "counting": "memory"}
    for own in (options, {"method": "lightgbm"}, {"round_bounds": True}):
        found = old.lgbin.fit_bounds(cs.integer(), 6, 900, **own)
        assert found.equals(old.select(cs.integer().lgbin.fit_bounds(6, 900, **own)))
    options = {"max_bin": 5, "special_values": ["HA"], "max_cat_to_onehot": 3}
    for own in (options, {"method": "lightgbm", "min_data_in_bin": 200}):
        found = old.lgbin.cat_bins("carrier", 0.1, **own)
        assert found.equals(old.select(lgbin.cat_bins("carrier", 0.1, **own)))


@pytest.mark.parametrize("by", [[], ["origin"], ["origin", "carrier"]], ids=len)
@pytest.mark.parametrize("output", OUTPUTS)
def test_applying_is_joining_the_lists_onto_the_rows(apply, old, new, by, output):
    for fit, method, names, options in (
        ("fit_bounds", "bucketize", NUMBERS, {"missing": "bin", "special_values": [-1]}),
        ("cat_bins", "encode", ["dest"], {"missing": "bin"}),
    ):
        fitted = getattr(old.lgbin, fit)(names, max_bin=12 + 40 * (fit == "cat_bins"), by=by)
        how = {"on": by, "how": "left"} if by else {"how": "cross"}
        expected = new.join(fitted, maintain_order="left", **how).select(
            pl.col(new.columns),
            *(
                getattr(lgbin, method)(name, f"{name}_right", output=output, **options).name.suffix(
                    "_bin"
                )
                for name in names
            ),
        )
        found = apply(method, new, fitted.reverse(), suffix="_bin", output=output, **options)
        assert_frame_equal(as_text(found), expected)


@settings(max_examples=40)
@given(columns.filter(len), st.integers(1, 5))
def test_each_segment_follows_the_written_rule(column, groups):
    frame = frame_of(column).with_columns(g=(pl.int_range(pl.len()) % groups).replace(0, None))
    bounds = frame.lazy().lgbin.fit_bounds("x", 4, by="g")
    binned = frame.lazy().lgbin.bucketize(bounds, suffix="_bin").collect()
    assert binned["x", "g"].equals(frame)
    for key, own in bounds.collect().iter_rows():
        rows = binned.filter(pl.col("g").eq_missing(key))
        assert own == greedy_bounds(rows["x"].to_list(), 4)
        assert rows["x_bin"].equals(greedy_bins(rows["x"], 4))


def counted(frame, scans):
    def read(names, *_):
        scans.append(1)
        yield frame.select(names or pl.all())

    return register_io_source(read, schema=frame.schema)


def test_one_lazy_plan_runs_nothing_until_it_is_collected_and_then_reads_afresh():
    rows, scans = pl.DataFrame({"shop": list("aabb"), "x": [1, 2, 8, 9], "c": list("uuvv")}), []
    old, new = counted(rows, scans), counted(rows.with_columns(x=5), scans)
    query = new.lgbin.bucketize(old.lgbin.fit_bounds("x", 2, 1, by="shop"))
    query = query.lgbin.encode(old.lgbin.cat_bins(by="shop"))
    query.collect_schema(), query.explain()
    assert not scans
    assert query.collect().rows() == [("a", 1, 1)] * 2 + [("b", 0, 1)] * 2
    rows.replace_column(1, rows["x"].reverse())
    assert query.collect()["x"].to_list() == [0, 0, 1, 1]


def test_a_lazy_plan_takes_filters_slices_and_a_trip_through_bytes(old, new):
    query = new.lazy().lgbin.bucketize(old.lazy().lgbin.fit_bounds(NUMBERS, by="origin"))
    whole = query.collect()
    assert (
        query.filter(pl.col("distance") > 9).collect().equals(whole.filter(pl.col("distance") > 9))
    )
    assert query.filter(origin="none").collect().equals(whole.clear())
    assert query.slice(5, 9).select("distance").collect().equals(whole[5:14, ["distance"]])
    assert pl.LazyFrame.deserialize(io.BytesIO(query.serialize())).collect().equals(whole)


def test_rows_stream_to_a_file(old, new, tmp_path):
    bounds = old.lgbin.fit_bounds(NUMBERS, by="origin")
    batches = register_io_source(lambda *_: iter([new] * 200), schema=new.schema)
    batches.lgbin.bucketize(bounds).sink_parquet(tmp_path / "binned")
    assert pl.read_parquet(tmp_path / "binned").equals(
        pl.concat([new.lgbin.bucketize(bounds)] * 200)
    )
    # A query that streams has its first rows long before the source ends.
    left = iter([new] * 1000)
    binned = register_io_source(lambda *_: left, schema=new.schema).lgbin.bucketize(bounds)
    assert len(binned.drop_nulls(NUMBERS[0]).head(9).collect(engine="streaming")) == 9
    assert len(list(left)) > 500


def test_a_dict_of_sequences(run):
    rows = pl.DataFrame({"age": [17, 18, None], "day": [date(2024, 1, 1), date(2024, 6, 1), None]})
    bounds = {"age": np.array([18]), "day": [date(2024, 3, 31)]}
    found = run(rows, lambda rows: rows.lgbin.bucketize(bounds, left_closed=True, output="label"))
    assert found.row(1) == ("[18, inf)", "[2024-03-31, inf)")
    assert found.dtypes[0] == pl.Enum(["[-inf, 18)", "[18, inf)"])


@pytest.mark.parametrize("by", [None, "origin"])
@pytest.mark.parametrize("last", [[], ["missing"]])
def test_labels_are_an_ordered_enum(apply, old, new, by, last):
    bounds, labels = old.lgbin.fit_bounds("dep_delay", 3, by=by), ["low", "mid", "high"]
    found = apply("bucketize", new, bounds, labels=labels + last, missing="bin")["dep_delay"]
    assert found.dtype == pl.Enum([*labels, "missing"])
    assert found.to_physical().equals(new.lgbin.bucketize(bounds, missing="bin")["dep_delay"])
    with pytest.raises(ValueError, match="column 'dep_delay': `labels` must name 3 bins"):
        apply("bucketize", new, bounds, labels=["low", "high"])


def test_a_bin_that_a_lazy_plan_cannot_foresee_is_no_silent_null(old):
    bounds = old.lazy().lgbin.fit_bounds("dep_delay", 4, method="lightgbm")
    with pytest.raises(ValueError, match="has a bin called 'missing'"):
        old.lazy().lgbin.bucketize(bounds, labels=["early", "on time", "late"]).collect()


def test_a_binner_from_the_same_frame(old, new):
    bounds = old.lgbin.fit_bounds(NUMBERS, 7, by=["origin", "carrier"])
    binner = Binner.from_bounds(bounds.reverse())
    assert binner.by == ["origin", "carrier"]
    assert binner.to_frame().equals(bounds)
    found = Binner.from_json(binner.to_json()).transform(new)
    assert found.equals(new.lgbin.bucketize(bounds))
    assert found.filter(origin="LGA")["distance"].is_null().all()
    plain = old.lgbin.fit_bounds("distance", 7)
    assert Binner.from_bounds(plain) == Binner.from_bounds({"distance": plain["distance"]})


@pytest.mark.parametrize("method", ["greedy", "lightgbm"])
@pytest.mark.parametrize("by", [None, "origin"])
def test_bounds_after_a_trip_through_json(apply, old, new, method, by):
    bounds = old.lgbin.fit_bounds(["dep_delay", "distance"], 5, by=by, method=method)
    loaded = pl.read_json(io.StringIO(bounds.write_json()))
    assert loaded["distance"][0][-1] is None
    assert apply("bucketize", new, loaded).equals(new.lgbin.bucketize(bounds))
    assert Binner.from_bounds(loaded) == Binner.from_bounds(bounds)
    delays = new["dep_delay"]
    expected = delays.lgbin.bucketize(bounds["dep_delay"][0])
    for own in (loaded["dep_delay"][:1], loaded["dep_delay"][0].to_list()):
        assert delays.lgbin.bucketize(own).equals(expected)


@pytest.mark.parametrize(
    ("bounds", "error", "message"),
    [
        ({"x": [[1.0], [2.0]]}, ValueError, "2 rows, but no key"),
        ({"g": ["a", "a"], "x": [[1.0], [2.0]]}, ValueError, "several rows for .*'g': 'a'"),
        ({"g": ["a", "b"], "x": [[1.0], None]}, ValueError, "column 'x' hold a null in place"),
        ({"g": ["a"], "x": [1.0]}, ValueError, "no list column"),
        ({"h": ["a"], "x": [[1.0]]}, pl.exceptions.ColumnNotFoundError, "`bounds` names 'h'"),
        ({"g": [1], "x": [[1.0]]}, TypeError, "column 'g' holds text"),
        ({"x": [[2.0, 1.0]]}, ValueError, "column 'x' must be sorted"),
        ({"x": [[1.0, None, 2.0]]}, ValueError, "column 'x' must not hold a null"),
        ({"g": [[1.0]]}, TypeError, "column 'g' has type String"),
        ({"g": [["a"]]}, TypeError, "apply them with `encode`"),
    ],
)
def test_bad_bounds(apply, bounds, error, message):
    with pytest.raises(error, match=message):
        apply("bucketize", pl.DataFrame({"g": ["a"], "x": [1.0]}), pl.DataFrame(bounds))


def test_bad_calls(apply, old):
    bounds = old.lgbin.fit_bounds(["dep_delay", "distance"], 4)
    with pytest.raises(TypeError, match="apply bounds with `bucketize`"):
        apply("encode", old, bounds)
    with pytest.raises(ValueError, match="would overwrite column 'dep_delay'"):
        apply("bucketize", old, bounds, suffix="")
    with pytest.raises(TypeError, match=r"binner\.transform"):
        old.lgbin.bucketize(old.lgbin.fit("distance"))
    with pytest.raises(TypeError, match=r"must be a frame.*not list"):
        old.lgbin.bucketize([1, 2])
    with pytest.raises(TypeError, match="write `max_bin=10`"):
        old.lgbin.fit_bounds(10)
    with pytest.raises(ValueError, match="'distance' is in `by`"):
        old.lgbin.fit_bounds("distance", by="distance")
    with pytest.raises(ValueError, match="no column to bin"):
        old.select(NUMBERS).lgbin.cat_bins()
