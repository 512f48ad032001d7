"""A scorecard for late arrivals, from what is known at booking: bins, a model, points and SQL."""

import math
import sqlite3
from contextlib import closing
from importlib.util import find_spec

import numpy as np
import nyc
import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import polars_lgbin as lgbin

features = ["sched_dep_time", "month", "distance", "carrier", "origin", "dest"]
flights = nyc.flights().drop_nulls("arr_delay").with_columns(late=pl.col("arr_delay") > 15)
train, test = flights.filter(pl.col("day") % 3 > 0), flights.filter(pl.col("day") % 3 == 0)

# Delays come and go with the seasons, so the month is free of any trend.
binner = lgbin.fit(train, features).merge(train, "late", settings={"month": {"trend": "any"}})
print(binner.summary(test, "late").select("column", "bins", "iv", "noise", "gini", "trend"))

model = LogisticRegression().fit(binner.transform(train, "woe").select(features), train["late"])

# 600 points stand for odds of 4 to 1 on being in time, and 20 more points double the odds.
per_log_odds = 20 / math.log(2)
base = round(600 - per_log_odds * (math.log(4) + model.intercept_[0]))
table = binner.table()
points = {
    name: (-per_log_odds * weight * table.filter(column=name)["woe"]).round()
    for name, weight in zip(features, model.coef_[0], strict=True)
}
card = binner.with_values("points", points)
print(card.table().filter(column="sched_dep_time").select("label", "share", "mean", "points"))
scores = base + card.transform(test, "points").select(features).sum_horizontal()

bins = card.to_sql("flights", "sqlite", output="points", keep=["id"])
query = f"SELECT {base} + {' + '.join(features)} AS score FROM ({bins}) ORDER BY id"
with closing(sqlite3.connect(":memory:")) as database:
    database.execute(f"CREATE TABLE flights (id, {', '.join(features)})")
    rows = test.select(features).with_row_index().rows()
    database.executemany(f"INSERT INTO flights VALUES (?{', ?' * len(features)})", rows)
    from_sql = [score for (score,) in database.execute(query)]
print(f"SQL and Python agree on all {len(test):,} held-out scores: {from_sql == scores.to_list()}")


def gini(risk):
    return 2 * roc_auc_score(test["late"], risk) - 1


print(f"Held-out Gini: {gini(-scores):.3f}")
if find_spec("optbinning"):
    from optbinning import BinningProcess

    own = {name: {"monotonic_trend": "auto_asc_desc"} for name in features}
    own["month"] = {"monotonic_trend": None}
    peer = BinningProcess(features, max_n_bins=10, min_bin_size=0.05, binning_fit_params=own)
    X, new = (np.array(rows.select(features).rows(), object) for rows in (train, test))
    y = train["late"].cast(int).to_numpy()
    peer.set_params(categorical_variables=features[3:]).fit(X, y)
    risk = LogisticRegression().fit(peer.transform(X), y).decision_function(peer.transform(new))
    print(f"With optbinning's bins: {gini(risk):.3f}")
