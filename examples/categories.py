"""Bin the flights' destinations, and find the carriers that part late flights from the rest."""

import nyc
import polars as pl

import polars_lgbin as lgbin

flights = nyc.flights()
dest = pl.col("dest")

for min_frequency in (0.01, 0.001):
    bins = flights.select(dest.lgbin.cat_bins(min_frequency))["dest"]
    category_to_bin, bin_to_category = lgbin.cat_dicts(bins)
    pooled = flights.select((dest.lgbin.encode(bins) == 0).mean()).item()
    print(
        f"min_frequency={min_frequency}: {len(category_to_bin)} destinations kept,"
        f" led by {bin_to_category[1]}; {pooled:.0%} of the flights in bin 0"
    )

late = pl.col("arr_delay") > 15
flown = flights.drop_nulls("arr_delay")
for column in ("origin", "carrier"):
    splits = flown.select(lgbin.cat_splits(column, late, objective="binary")).item()
    print(f"\nThe best splits of {column}:", splits.struct.unnest().head(3))
