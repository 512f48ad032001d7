"""Workers agree on whether the rows changed, however each of them is set up."""

import math
from itertools import count

import numpy as np
import polars as pl
import pytest
from frames import mixed

pytestmark = pytest.mark.usefixtures("streamed")

TWO_PASSES = {"method": "lightgbm"}


def changing(first, later):
    """A LazyFrame that gives `first` once, and `later` from then on."""
    frames = iter([first])
    return first.lazy().map_batches(lambda rows: next(frames, later) if len(rows) else rows)


def test_a_polars_that_hashes_differently(monkeypatch):
    frame = mixed().select("x", "city", "w")
    expected = frame.lgbin.fit(weights="w")
    original, seeds = pl.Series.hash, count()
    monkeypatch.setattr(pl.Series, "hash", lambda self, *_: original(self, next(seeds)))
    assert frame.lazy().lgbin.fit(weights="w") == expected


def test_the_signs_of_zero_and_nan_are_no_change():
    first = pl.DataFrame({"x": [0.0, np.nan, 1.0]})
    later = pl.DataFrame({"x": [1.0, -np.nan, -0.0]})
    assert changing(first, later).lgbin.fit(**TWO_PASSES) == first.lgbin.fit(**TWO_PASSES)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ([9, 13, 14], [10, 11, 15]),
        ([1.0, 2.0], [-1.0, -2.0]),
        ([0.0, 0.0], [0.0]),
        ([1.0, None], [1.0, -math.inf]),
        (["a", "b"], ["a", None]),
        (["a", "b"], ["a", "bb"]),
    ],
)
def test_changes_that_a_plain_sum_would_miss(first, later):
    source = changing(pl.DataFrame({"x": first}), pl.DataFrame({"x": later}))
    with pytest.raises(ValueError, match="gave other rows"):
        source.lgbin.fit(**TWO_PASSES)
