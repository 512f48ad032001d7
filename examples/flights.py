"""Bin the departure delays of New York's 336,776 flights of 2013, overall and per carrier."""

import nyc
import polars as pl

import polars_lgbin as lgbin

delay = pl.col("dep_delay")


def count_bins(flights, *segment):
    label = lgbin.bin(delay, 6, output="label")
    return (
        flights.with_columns(bin=label.over(*segment) if segment else label)
        .group_by(*segment, "bin")
        .agg(flights=pl.len(), lowest=delay.min())
    )


flights = nyc.flights().lazy()
delays = (
    pl.concat(
        [count_bins(flights).with_columns(carrier=pl.lit("all")), count_bins(flights, "carrier")],
        how="diagonal",
    )
    .filter(pl.col("carrier").is_in(["all", "AA", "EV", "UA"]))
    .sort(pl.col("carrier") != "all", "carrier", "lowest", nulls_last=True)
    .select("carrier", pl.col("bin").alias("delay in minutes").fill_null("cancelled"), "flights")
    .collect()
)
with pl.Config(tbl_rows=-1, tbl_hide_dataframe_shape=True, tbl_formatting="ASCII_MARKDOWN"):
    print(delays)

# Most hours are dry, so every decile of the rainfall is 0.
precip = pl.col("precip")
rain = nyc.weather().select(precip)
print(f"\nRainfall is zero in {rain.select((precip == 0).mean()).item():.0%} of hours. Of 10 bins:")
print("  lgbin.bin fills", rain.select(precip.lgbin.bin(10).n_unique()).item())
if hasattr(precip, "bin_quantiles"):
    quantile_bins = precip.bin_quantiles(10, labels=False)
    print("  bin_quantiles fills", rain.select(quantile_bins.n_unique()).item())
