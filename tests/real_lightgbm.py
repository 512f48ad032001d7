"""Ask the real LightGBM for its bins, which it has no public way to give."""

import json
import math
import struct
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import lightgbm
import numpy as np
import polars as pl

QUIET = {"verbose": -1, "feature_pre_filter": False, "num_threads": 1}
MISSING_IS_NAN = 2


class Binned(NamedTuple):
    bounds_or_categories: list
    rows: list


def codes_of(column):
    """Text as the integer codes that pandas would hand to LightGBM."""
    if column.dtype == pl.Enum:
        return column.to_physical().cast(pl.Int32)
    return column.rank("dense").cast(pl.Int32) - 1


def bin_column(column, categorical=False, forced=(), **params):
    """None where LightGBM finds only one bin, and so drops the column."""
    with TemporaryDirectory() as folder:
        forced_file, binary, text = (Path(folder, name) for name in ("forced", "binary", "text"))
        if forced:
            forced_file.write_text(json.dumps([{"feature": 0, "bin_upper_bound": list(forced)}]))
            params["forcedbins_filename"] = str(forced_file)
        dataset = lightgbm.Dataset(
            column.to_frame("x"),
            categorical_feature=[0] if categorical else [],
            params=QUIET | params,
        ).construct()
        count = dataset.feature_num_bin(0)
        if count <= 1:
            return None
        dataset.save_binary(binary)
        dataset._dump_text(text)
        lines = text.read_text().splitlines()[-len(column) :]
        rows = [int(line.strip(", ")) for line in lines]
        return Binned(_read_mapper(binary.read_bytes(), count, categorical), rows)


def _read_mapper(saved, count, categorical):
    """Find the one feature's nine 8-byte fields by what they must hold. Its bins follow them."""
    start = -1
    while (start := saved.find(struct.pack("<q", count), start + 1)) >= 0:
        fields = saved[start : start + 72 + 8 * count].ljust(72 + 8 * count)
        missing, trivial, sparse_rate, kind = struct.unpack_from("<qqdq", fields, 8)
        if missing in (0, 1, 2) and (trivial, kind) == (0, categorical) and 0 <= sparse_rate <= 1:
            bins = np.frombuffer(fields, "<i4" if categorical else "<f8", count, 72).tolist()
            if categorical and bins[0] == -1:
                return bins[1:]
            if not categorical and math.inf in bins[-2:]:
                return [*bins[:-1], math.nan] if missing == MISSING_IS_NAN else bins
    raise AssertionError("no bin mapper in LightGBM's file")


def root_split(codes, target, objective, **params):
    """The gain and the left codes of a two-leaf model's one split."""
    params = (
        QUIET | {"objective": objective, "num_leaves": 2, "min_sum_hessian_in_leaf": 0} | params
    )
    dataset = lightgbm.Dataset(codes.to_frame("x"), target, categorical_feature=[0], params=params)
    root = lightgbm.train(params, dataset, 1).dump_model()["tree_info"][0]["tree_structure"]
    return root["split_gain"], {int(code) for code in str(root["threshold"]).split("||")}
