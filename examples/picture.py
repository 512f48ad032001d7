"""Draw the README's picture into the PNG file given as an argument."""

import sys

import altair as alt
import nyc
import polars as pl

import polars_lgbin as lgbin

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
alt.hconcat(*charts).save(sys.argv[1], scale_factor=1.5)
