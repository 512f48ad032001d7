"""Train the same LightGBM model on bins as on raw data, and read a trained model's own bins."""

import lightgbm
import numpy as np
import nyc
import polars as pl

import polars_lgbin as lgbin

flights = nyc.flights().with_columns(late=(pl.col("arr_delay") > 15).fill_null(True))
raw = flights.select("dep_delay", "distance", "sched_dep_time", "month")
params = {
    "objective": "binary",
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}

# Missing values stay missing, so that the trees can still send them either way.
binned = lgbin.fit_like_lightgbm(raw, params, missing="null").transform(raw)


def train(features, params):
    return lightgbm.train(params, lightgbm.Dataset(features, flights["late"]), num_boost_round=20)


model = train(raw, params)
on_bins = train(binned, params | {"min_data_in_bin": 1})
expected = model.predict(raw)
print(f"Trained on the bins, the same on all {len(raw):,} flights:", end=" ")
print(np.allclose(on_bins.predict(binned), expected, rtol=0, atol=1e-12))

binner = lgbin.Binner.from_booster(model)
print(binner)
print(lgbin.booster_splits(model).top_k(3, by="gain"))
small = binner.transform(raw, dtype=pl.UInt8)
print(
    f"{raw.estimated_size('mb'):.1f} MB as {small.estimated_size('mb'):.1f} MB predicts the same:",
    end=" ",
)
print(np.array_equal(model.predict(binner.inverse_transform(small)), expected))
