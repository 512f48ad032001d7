"""A LightGBM model trained on our bins predicts exactly what one trained on the raw data does."""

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
bins = lgbin.fit_like_lightgbm(raw, params).transform(raw)
binned = raw.select(pl.when(pl.col(name).is_not_null()).then(bins[name]) for name in raw.columns)


def predict(features, params):
    model = lightgbm.train(params, lightgbm.Dataset(features, flights["late"]), num_boost_round=20)
    return model.predict(features)


one_bin_each = params | {"min_data_in_bin": 1, "max_bin": 255}
same = np.array_equal(predict(raw, params), predict(binned, one_bin_each))
print(f"The same predictions on all {len(raw):,} flights: {same}")
