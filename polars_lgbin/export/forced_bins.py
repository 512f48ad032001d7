"""LightGBM's forced-bins file: `[{"feature": 0, "bin_upper_bound": [...]}, ...]`."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from polars_lgbin.model.frame_model import FrameModel
from polars_lgbin.model.intervals import Intervals
from polars_lgbin.rules.greedy import ZERO
from polars_lgbin.runtime.files import write_whole

# Two bounds around zero, the final inf, and a bin for missing values.
_LIGHTGBMS_OWN_BINS = 4


def write_forced_bins(model: FrameModel, path: str | Path, features: Sequence[str]) -> int:
    """Return the `max_bin` with which LightGBM keeps every bound."""
    if model.segments:
        raise ValueError("LightGBM has one set of bins; pick a segment with `Binner.segment`")
    if isinstance(features, str):
        raise TypeError("`features` must be a list of names")
    if not any(name in model.columns for name in features):
        raise ValueError("`features` names none of the Binner's columns")
    _check_path(path)
    entries, most = [], 0
    for feature, name in enumerate(features):
        column = model.columns.get(name)
        if column is not None and isinstance(column.matcher, Intervals):
            uppers = column.matcher.thresholds(column.dtype)  # LightGBM closes bins on the right.
            kept = uppers[np.isfinite(uppers) & (np.abs(uppers) > ZERO)]
            entries.append({"feature": feature, "bin_upper_bound": kept.tolist()})
            most = max(most, len(kept))
    write_whole(path, json.dumps(entries, indent=2) + "\n")
    return most + _LIGHTGBMS_OWN_BINS


def read_forced_bins(path: str | Path, features: Sequence[str]) -> dict[str, list[float]]:
    _check_path(path)
    forced: dict[str, list[float]] = {}
    try:
        for entry in json.loads(Path(path).read_bytes()):
            if entry["feature"] not in range(len(features)):
                raise ValueError(f"there is no feature {entry['feature']!r} among {len(features)}")
            forced.setdefault(features[entry["feature"]], []).extend(entry["bin_upper_bound"])
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"`forcedbins_filename` {path} cannot be used: {error!r}") from None
    return forced


def _check_path(path: str | Path) -> None:
    """LightGBM gets its parameters as one `key=value key=value` text, and trims their quotes."""
    if found := re.search(r"""[\s=]|^['"]|['"]$""", str(path), re.ASCII):
        raise ValueError(
            f"LightGBM would ignore the forced bins at {str(path)!r}, as it cannot read the"
            f" {found[0]!r} in that path; use another path, or a relative one"
        )
