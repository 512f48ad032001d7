"""Fit on the first half of 2013, save, load, and watch the second half through those bins.

The Binner and a chart go to the folder given as an argument, or else to a temporary one.
"""

import sys
from pathlib import Path
from tempfile import mkdtemp

import nyc
import polars as pl

import polars_lgbin as lgbin

folder = Path(sys.argv[1] if len(sys.argv) > 1 else mkdtemp())
flights = nyc.flights().with_columns(late=pl.col("arr_delay") > 15)
first_half, second_half = flights.filter(pl.col("month") <= 6), flights.filter(pl.col("month") > 6)

features = ["dep_delay", "distance", "hour", "carrier"]
lgbin.fit(first_half, features, max_bin=8).save(folder / "bins.json")

binner = lgbin.Binner.load(folder / "bins.json")
print(binner)
print(binner.transform(second_half.lazy(), output="label").select(features).head().collect())

table = binner.table(second_half, target="late")
print(table.filter(column="hour").select("label", "count", "mean", "woe"))
print(table.group_by("column").agg(pl.col("iv").sum()).sort("iv", descending=True))
print(binner.drift(first_half, second_half))

binner.plot(first_half, "hour", target="late", compare=second_half).save(folder / "hour.html")
print("The chart is", folder / "hour.html")
