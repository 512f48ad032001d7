"""Other ways to fit bins and apply them. Each takes a frame and gives a function to time."""

import lightgbm
import polars as pl
import xgboost
from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper
from sklearn.preprocessing import KBinsDiscretizer

physical = pl.all().to_physical()


def as_matrix(frame):
    """Made before the clock starts."""
    return frame.select(physical.cast(pl.Float64)).to_numpy(order="fortran")


def bin_quantiles(frame, bins=255):
    return lambda: frame.select(physical.bin_quantiles(bins, labels=False))


def lightgbm_dataset(frame, bins=255, **params):
    matrix = as_matrix(frame)
    params |= {"max_bin": bins, "num_threads": pl.thread_pool_size(), "verbose": -1}
    return lambda: lightgbm.Dataset(matrix, params=params).construct()


def kbins(frame, bins=255):
    matrix = as_matrix(frame)
    discretizer = KBinsDiscretizer(bins, encode="ordinal", quantile_method="averaged_inverted_cdf")
    return lambda: discretizer.fit_transform(matrix)


def histogram_binner(frame, bins=255):
    matrix = as_matrix(frame)
    return lambda: _BinMapper(bins + 1, n_threads=pl.thread_pool_size()).fit_transform(matrix)


def quantile_dmatrix(frame, bins=255):
    matrix = as_matrix(frame)
    return lambda: xgboost.QuantileDMatrix(matrix, max_bin=bins)
