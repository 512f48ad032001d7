"""A frame with a column of every kind."""

import numpy as np
import polars as pl


def mixed(rows=400, seed=0):
    rng = np.random.default_rng(seed)

    def holed(values, dtype=None):
        column = pl.Series(values)
        column = column if dtype is None else column.cast(dtype)
        return column.zip_with(pl.Series(rng.random(rows) > 0.1), column.clear(1))

    return pl.DataFrame(
        {
            "g": holed(rng.choice(["north", "south", "it's"], rows)),
            "flag": holed(rng.random(rows) < 0.5),
            "x": holed(np.where(rng.random(rows) < 0.05, np.nan, rng.normal(size=rows))),
            "small": holed(rng.normal(size=rows), pl.Float32),
            "n": holed(rng.integers(0, 12, rows)),
            "money": holed(rng.exponential(50, rows).round(2), pl.Decimal(10, 2)),
            "city": holed(rng.choice(["Oslo", "", "Łódź", "O'Hare"], rows), pl.Categorical),
            "grade": holed(rng.choice(["low", "high"], rows), pl.Enum(["low", "mid", "high"])),
            "day": holed(rng.integers(-200, 20_000, rows), pl.Date),
            "time": holed(
                rng.integers(0, 10**7, rows) + 17 * 10**14, pl.Datetime("us", "Europe/Oslo")
            ),
            "clock": holed(rng.integers(0, 86_400_000, rows) * 10**6, pl.Time),
            "wait": holed(rng.integers(-(10**6), 10**9, rows), pl.Duration("ms")),
            "w": rng.integers(0, 30, rows) / 20,
            "list": [[1]] * rows,
        }
    )


def around_the_bounds(frame, binner):
    """`frame`, and more rows whose `x` lies on each of its bounds, next to one, or at infinity."""
    bounds = binner.to_frame()["x"].explode(empty_as_null=False).to_numpy()
    values = np.concatenate(
        [bounds, np.nextafter(bounds, np.inf), np.nextafter(bounds, -np.inf), [-np.inf, 0]]
    )
    keys = frame.unique(binner.by or "flag", maintain_order=True).drop("x")
    return pl.concat([frame, keys.join(pl.DataFrame({"x": values}), how="cross")], how="diagonal")


EXPORTED_FITS = [
    {"max_bin": 40},
    {"max_bin": 5, "missing": "bin", "special_values": [3, 0.1], "forced_bounds": [0]},
    {"max_bin": 9, "method": "lightgbm", "by": "g", "categorical": "n"},
    {"max_bin": 4, "by": ["g", "flag", "grade"], "unseen": "overall", "special_values": [3]},
    {"max_bin": 4, "by": "n", "unseen": "null", "missing": "lightgbm"},
    {"max_bin": 999, "categorical": pl.all(), "min_frequency": 0, "by": "flag"},
]
