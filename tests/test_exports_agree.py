"""`transform`, native expressions and the three SQL engines, on edited and segmented Binners."""

import json
from contextlib import ExitStack, contextmanager

import polars as pl
import pytest
from edited_binners import NARROW, cases
from engines import DIALECTS, assert_same_bins, connected
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from polars_lgbin import Binner


@pytest.fixture(scope="module")
def engines():
    with ExitStack() as stack:
        yield [stack.enter_context(connected(dialect)) for dialect in DIALECTS]


def as_stored(engine, frame, fitted):
    """Load the frame, and give the table as Polars reads it."""
    frame = frame.with_columns(
        pl.col(pl.Float16).cast(pl.Float32),
        pl.col(pl.Int128, pl.UInt128).cast(pl.Decimal(38, 0), strict=False),
        pl.col(pl.Categorical, pl.Enum).cast(pl.String),
    )
    engine.load(frame)
    stored = engine.read()
    for column in frame.select("x", "k"):
        dtype, own = column.dtype, fitted[column.name]
        if engine.dialect == "sqlite" and isinstance(dtype, pl.Datetime):
            column = column if own == dtype == pl.Datetime("ns") else column.dt.cast_time_unit("us")
        is_unchanged = {
            "duckdb": not isinstance(dtype, pl.Duration),
            "sqlite": dtype.is_temporal() or dtype == own == pl.Boolean,
            "postgresql": dtype == own == pl.Float32,
        }
        if is_unchanged[engine.dialect]:
            stored = stored.with_columns(column)
    return stored


@contextmanager
def refusals_for(frame, fitted):
    """Only Decimals of a type that was not fitted may be refused."""
    causes = []
    for column in frame:
        if column.dtype.is_decimal() and column.dtype != fitted[column.name]:
            is_narrow = fitted[column.name] in NARROW
            causes += ["holds a decimal", *["does not suit"] * is_narrow]
    try:
        yield
    except Exception as error:
        if not any(cause in str(error).splitlines()[0] for cause in causes):
            raise


@settings(max_examples=100)
@given(cases(), st.sampled_from(["index", "label", "one_hot", "value"]))
def test_all_give_the_same_bins(engines, case, output):
    binner, frame, fitted = case
    with refusals_for(frame, fitted):
        own = (
            "index" if output in ("label", "value") and frame["x"].dtype != fitted["x"] else output
        )
        found = frame.select(binner.exprs(native=True, output=own))
        assert_frame_equal(found, binner.transform(frame, own).drop("id", "k", "j"))
    for engine in engines:
        stored = as_stored(engine, frame, fitted)
        # A query cannot know a Decimal's scale, or any column's type in SQLite.
        dtype = stored["x"].dtype
        is_unknown = dtype != fitted["x"] and (engine.dialect == "sqlite" or dtype.is_decimal())
        own = "label" if output == "label" and not is_unknown else "index"
        with refusals_for(stored, fitted):
            assert_same_bins(engine, binner, stored, output=own)


@pytest.mark.parametrize(
    ("values", "bins", "expected"),
    [
        ([1.0, 2.0, 3.0, 9.0], [1, 0, 1, 2, 0], [1, 0, 1, 2, 0]),
        (["a", "b", "c", "d"], [2, 0, 2, 1, None], [2, 0, 2, 1, None]),
    ],
)
def test_layouts_that_only_a_file_can_hold(engines, values, bins, expected):
    frame = pl.DataFrame({"id": range(5), "x": [*values, None]})
    binner = frame[:3].lgbin.fit(
        "x", min_data_in_bin=1, special_values=[9] if bins[-1] == 0 else ()
    )
    saved = json.loads(binner.to_json())
    saved["columns"][0]["bins"] = [bins]
    binner = Binner.from_json(json.dumps(saved))
    assert frame.select(binner.exprs(native=True))["x"].to_list() == expected
    for engine in engines:
        engine.load(frame)
        assert assert_same_bins(engine, binner, frame) == expected
        assert_same_bins(engine, binner, frame, output="label")
