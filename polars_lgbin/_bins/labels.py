"""The labels of bins, and their `left` and `right`. `text` writes the single values in them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from polars_lgbin._bins.model import ColumnModel
from polars_lgbin._bins.ranges import Ranges
from polars_lgbin._bins.text import make_distinct
from polars_lgbin._core.arrays import Ints, offsets_after, offsets_of, sizes_of
from polars_lgbin._core.series import nest, null_unless


def labels_of(model: ColumnModel, bin_ids: Ints, dtype: pl.DataType) -> pl.Series:
    """Label some bins: by the user's name, or else by their members. An empty bin gets null."""
    matcher, entries = model.matcher, model.layout.offsets[-1]
    contents, offsets = model.layout.contents(bin_ids)
    # A label does not mention missing rows that merely count as zero or as rare.
    if model.missing == "lightgbm":
        missing = entries + model.layout.extra_bins.shape[1] - 1
        implied = matcher.implies_missing(model.layout)[model.layout.locate(bin_ids)[0]]
        named = (contents != missing) | ~implied.repeat(sizes_of(offsets))
        contents, offsets = contents[named], offsets_after(named, offsets)
    is_entry = contents < entries
    text = matcher.entry_labels(contents[is_entry], dtype)
    places = np.where(is_entry, is_entry.cumsum() - 1, len(text) + contents - entries)
    text = text.append(matcher.extra_labels(dtype)).gather(places)
    if (sizes_of(offsets) != 1).any():
        text = nest(text, offsets).list.join(matcher.separator)
        text = null_unless(text, pl.Series(sizes_of(offsets) > 0))
        text = make_distinct(text, model.layout.locate(bin_ids)[0])
    return text if model.names is None else model.names.gather(bin_ids).fill_null(text)


class LabelBatch(NamedTuple):
    """Columns whose labels are made in the same way, joined as the groups of one model.

    Labelling takes a dozen calls to Polars, whether for one column or for hundreds at once.
    """

    models: list[ColumnModel]
    model: ColumnModel
    dtype: pl.DataType
    """The type to show bounds in."""

    @property
    def slices(self) -> list[slice]:
        """Each column's bin ids in the joined model."""
        sizes = np.array([model.layout.bin_offsets[-1] for model in self.models])
        return [slice(*ends) for ends in pairwise(offsets_of(sizes).tolist())]

    def labels(self, bin_ids: Ints) -> pl.Series:
        """Label some bins of the joined model.

        No two of a column are alike, unless it has segments.
        """
        text = labels_of(self.model, bin_ids, self.dtype)
        has_no_segments = self.models[0].layout.groups == 1
        return (
            make_distinct(text, self.model.layout.locate(bin_ids)[0]) if has_no_segments else text
        )


def label_batches(columns: Iterable[tuple[ColumnModel, pl.DataType]]) -> list[LabelBatch]:
    """Sort columns into batches. Each comes with the type that its bounds are to be shown in."""
    kinds: dict[tuple[Any, pl.DataType], list[ColumnModel]] = defaultdict(list)
    for model, dtype in columns:
        matcher = model.matcher
        kind: Any = model
        if (
            isinstance(matcher, Ranges)
            and not len(matcher.specials)
            and matcher.bounds.exact is None
        ):
            kind = model.missing, matcher.left_closed, model.layout.groups
        kinds[kind, dtype].append(model)
    batches = []
    for (_, dtype), models in kinds.items():
        bare = [replace(each, totals=None, values={}, monitor=None) for each in models]
        batches.append(
            LabelBatch(models, ColumnModel.concat(bare) if bare[1:] else models[0], dtype)
        )
    return batches


def label_together(models: Iterable[tuple[ColumnModel, pl.DataType]]) -> None:
    """Fill the cache of `bin_labels` for many columns at once."""
    for batch in label_batches((each, dtype) for each, dtype in models if dtype not in each.labels):
        text = batch.labels(np.arange(batch.model.layout.bin_offsets[-1]))
        for model, bin_ids in zip(batch.models, batch.slices, strict=True):
            model.labels[batch.dtype] = text.slice(
                bin_ids.start, model.layout.shown_bins_per_group[0]
            )


def bin_labels(model: ColumnModel, dtype: pl.DataType) -> pl.Series:
    """The labels of a column without segments, by bin. No two are alike."""
    label_together([(model, dtype)])
    return model.labels[dtype]


def descriptions(model: ColumnModel, bin_ids: Ints, dtype: pl.DataType) -> pl.DataFrame:
    """Each bin's `left` and `right`, or its `category`. Those are null if it has several."""
    contents, offsets = model.layout.contents(bin_ids)
    filled = sizes_of(offsets) > 0
    fields = model.matcher.fields(contents, offsets_of(sizes_of(offsets)[filled]), dtype)
    places = null_unless(pl.Series(filled.cumsum() - 1), pl.Series(filled))
    return pl.DataFrame([field.gather(places) for field in fields])
