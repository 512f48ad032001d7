"""Columns of many shapes and types."""

from itertools import cycle

import numpy as np
import polars as pl


def _with_nulls(rng, rows):
    column = pl.Series(rng.normal(size=rows))
    return column.zip_with(pl.Series(rng.random(rows) > 0.2), column.clear(1))


SHAPES = {
    "smooth": lambda rng, rows: rng.normal(size=rows),
    "long-tailed": lambda rng, rows: rng.lognormal(0, 2.5, rows),
    "rounded prices": lambda rng, rows: rng.lognormal(3, 1, rows).round(2),
    "70% zeros": lambda rng, rows: rng.exponential(size=rows) * (rng.random(rows) > 0.7),
    "sorted": lambda rng, rows: np.sort(rng.normal(size=rows)),
    "20% null": _with_nulls,
    "100 chunks": lambda rng, rows: pl.concat(
        map(pl.Series, np.array_split(rng.normal(size=rows), 100)), rechunk=False
    ),
    "Float32": lambda rng, rows: rng.normal(size=rows).astype(np.float32),
    "Int64, all distinct": lambda rng, rows: rng.integers(0, 10**12, rows),
    "Int32, 5,000 values": lambda rng, rows: rng.integers(0, 5000, rows, np.int32),
    "Datetime, one day": lambda rng, rows: pl.Series(
        rng.integers(0, 86_400 * 10**6, rows) + 17 * 10**14
    ).cast(pl.Datetime("us")),
}


def frame_of(rows, columns=1, shape="smooth"):
    rng = np.random.default_rng(2027)
    return pl.DataFrame({f"x{at}": SHAPES[shape](rng, rows) for at in range(columns)})


def mixed_frame(rows, columns=20):
    """Columns of every shape in turn, each in one chunk."""
    rng = np.random.default_rng(2027)
    shapes = cycle(make for shape, make in SHAPES.items() if "chunks" not in shape)
    return pl.DataFrame({f"x{at}": next(shapes)(rng, rows) for at in range(columns)})


def with_groups(rows, groups):
    return frame_of(rows).with_columns(g=np.random.default_rng(1).integers(0, groups, rows))


def size(rows, columns=1):
    short = f"{rows // 10**6}M" if rows >= 10**6 else f"{rows:,}"
    return f"{short} x {columns:,}"


def with_target(frame):
    """A 0/1 target on which most columns bear, some rising and some falling."""
    rng = np.random.default_rng(7)
    ranks = frame.select((pl.all().rank() / pl.len()).fill_null(0.5) - 0.5).to_numpy()
    odds = ranks @ rng.normal(0, 0.8, frame.width) - 2
    return frame.with_columns(y=rng.random(len(frame)) < 1 / (1 + np.exp(-odds)))
