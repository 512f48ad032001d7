"""Draw the manual's pictures into the folder given as an argument, or else a temporary one."""

import sys
from pathlib import Path
from tempfile import mkdtemp

import altair as alt
import nyc
import polars as pl

import polars_lgbin as lgbin

folder = Path(sys.argv[1] if len(sys.argv) > 1 else mkdtemp())

minutes_late = pl.col("dep_delay").clip(0).alias("minutes late")
flights = nyc.flights().select(minutes_late).drop_nulls()
deciles = [flights["minutes late"].quantile(tenth / 10, "lower") for tenth in range(1, 10)]
binners = {
    "Quantile": lgbin.Binner.from_bounds({"minutes late": sorted(set(deciles))}),
    "Greedy": lgbin.fit(flights, max_bin=10),
}
charts = [
    binner.plot(flights, "minutes late").properties(
        title=f"{name} binning: {len(binner['minutes late'].bounds)} of 10 bins", width=340
    )
    for name, binner in binners.items()
]
alt.hconcat(*charts).save(folder / "bins.png", scale_factor=1.5)

flights = nyc.flights().drop_nulls("arr_delay").with_columns(late=pl.col("arr_delay") > 15)
sample = flights.gather_every(16)
fine = sample.lgbin.fit("sched_dep_time")
charts = [
    binner.plot(sample, "sched_dep_time", "late", pool=False).properties(
        title=f"{len(binner['sched_dep_time'].bounds)} {name} bins", width=width
    )
    for name, binner, width in (("fine", fine, 900), ("merged", fine.merge(sample, "late"), 400))
]
alt.hconcat(*charts).save(folder / "merged.png")

week = pl.date("year", "month", "day").dt.truncate("1w").alias("week")
january = nyc.flights().filter(month=1)
binner = january.lgbin.fit(["dep_delay", "air_time", "distance", "hour", "carrier", "dest"])
binner.measure(january).plot_drift(nyc.flights(), week).save(folder / "drift.png")
print("The pictures are in", folder)
