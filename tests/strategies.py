"""Awkward columns, small for Hypothesis and large for the fast routes."""

import math
import sys

import numpy as np
import polars as pl
from hypothesis import strategies as st

LARGEST = sys.float_info.max
EDGES = [0.0, -0.0, math.inf, -math.inf, LARGEST, -LARGEST, LARGEST / 1.5, 5e-324, -5e-324]

numbers = st.one_of(
    st.integers(-8, 8).map(float),
    st.floats(-100, 100).map(lambda value: round(value, 1)),
    st.floats(allow_nan=False),
    st.sampled_from(EDGES),
    st.integers(0, 4).map(lambda steps: 1 + steps * sys.float_info.epsilon),
)


def columns_of(values):
    runs = st.lists(st.tuples(values, st.sampled_from([1, 1, 1, 2, 3, 7, 40])), max_size=40)
    return runs.map(lambda runs: [value for value, count in runs for _ in range(count)])


columns = columns_of(st.one_of(numbers, numbers, numbers, st.sampled_from([None, math.nan])))
max_bins = st.sampled_from([1, 2, 3, 4, 5, 8, 16, 255])
min_datas = st.sampled_from([0, 1, 3, 10])


def frame_of(column):
    return pl.DataFrame({"x": pl.Series(column, dtype=pl.Float64)})


def _with(values, share, value, rng):
    return np.where(rng.random(len(values)) < share, value, values)


SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "long tail": lambda rng, n: np.exp(8 * rng.normal(size=n)),
    "prices": lambda rng, n: np.exp(3 + rng.normal(size=n)).round(2),
    "some ties": lambda rng, n: rng.integers(0, n // 4, n).astype(float),
    "few values": lambda rng, n: rng.integers(-20, 20, n) * rng.choice([-1.0, 1.0], n),
    "zero heavy": lambda rng, n: _with(rng.normal(size=n), 0.7, 0, rng),
    "two spikes": lambda rng, n: _with(_with(rng.normal(size=n), 0.2, 0.5, rng), 0.2, -1, rng),
    "times and zeros": lambda rng, n: _with(1.7e9 + 3600 * rng.random(n), 0.4, 0, rng),
    "sorted": lambda rng, n: np.sort(rng.normal(size=n)),
    "outlier": lambda rng, n: np.append(1 + 1e-9 * rng.random(n - 1), 1e300),
    "clusters": lambda rng, n: rng.choice([-1e9, 5, 1e12], n) + rng.random(n),
    "neighbours": lambda rng, n: 1 + rng.integers(0, n, n) * sys.float_info.epsilon,
    "not finite": lambda rng, n: _with(
        rng.normal(size=n), 0.1, rng.choice([*EDGES, math.nan], n), rng
    ),
    "constant": lambda rng, n: np.full(n, 7.0),
    "all missing": lambda rng, n: np.full(n, math.nan),
}


def large(shape, rows=300_000):
    return SHAPES[shape](np.random.default_rng(len(shape)), rows)
