"""What a row can get for its bin.

Each output is a table by bin id, which every route looks rows up in.

To add an output that describes a bin, write a function for `_OUTPUTS` and list its name in
`options.Output`. To add a number that comes from the totals, extend `figures` and `options.Figure`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, get_args

import numpy as np
import polars as pl

from polars_lgbin._bins.model import ColumnModel
from polars_lgbin._bins.ranges import Ranges
from polars_lgbin._bins.text import make_distinct
from polars_lgbin._bins.totals import Histogram, Totals, quotient
from polars_lgbin._bins.values import representative_values
from polars_lgbin._core.arrays import Flags, Floats, Ints, offsets_after, offsets_of, sizes_of
from polars_lgbin._core.series import nest, null_unless, nulls
from polars_lgbin.options import MAX_BIN_LIMIT, Figure, IndexType

# What it takes for a small side bin not to be neutral. Saved Binners' outputs depend on these.
_FEWEST_ROWS = 30
_STANDARD_ERRORS = 2

JUST_UNDER = 1 - 1e-12
"""A factor that lets a sum of floats reach a limit which its exact value would reach."""


def labels_of(model: ColumnModel, bin_ids: Ints, dtype: pl.DataType) -> pl.Series:
    """Label some bins: by the user's name, or else by their members. An empty bin gets null."""
    matcher, entries = model.matcher, model.layout.offsets[-1]
    members, offsets = model.layout.members(bin_ids)
    # A label does not mention missing rows that merely count as zero or as rare.
    if model.missing == "lightgbm":
        missing = entries + model.layout.extra_bins.shape[1] - 1
        implied = matcher.implies_missing(model.layout)[model.layout.locate(bin_ids)[0]]
        named = (members != missing) | ~implied.repeat(sizes_of(offsets))
        members, offsets = members[named], offsets_after(named, offsets)
    is_entry = members < entries
    text = matcher.entry_labels(members[is_entry], dtype)
    places = np.where(is_entry, is_entry.cumsum() - 1, len(text) + members - entries)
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
        is_plain = self.models[0].layout.groups == 1
        return make_distinct(text, self.model.layout.locate(bin_ids)[0]) if is_plain else text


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
            model.labels[batch.dtype] = text.slice(bin_ids.start, model.layout.shown_bin_counts[0])


def bin_labels(model: ColumnModel, dtype: pl.DataType) -> pl.Series:
    """The labels of a column without segments, by bin. No two are alike."""
    label_together([(model, dtype)])
    return model.labels[dtype]


def descriptions(model: ColumnModel, bin_ids: Ints, dtype: pl.DataType) -> pl.DataFrame:
    """Each bin's `left` and `right`, or its `category`. Those are null if it has several."""
    members, offsets = model.layout.members(bin_ids)
    filled = sizes_of(offsets) > 0
    fields = model.matcher.fields(members, offsets_of(sizes_of(offsets)[filled]), dtype)
    places = null_unless(pl.Series(filled.cumsum() - 1), pl.Series(filled))
    return pl.DataFrame([field.gather(places) for field in fields])


def _index(
    model: ColumnModel, bin_ids: Ints, dtype: pl.DataType, index_type: IndexType
) -> pl.Series:
    return pl.Series("bin", model.layout.locate(bin_ids)[1]).cast(index_type, strict=False)


def _label(
    model: ColumnModel, bin_ids: Ints, dtype: pl.DataType, index_type: IndexType
) -> pl.Series:
    return labels_of(model, bin_ids, dtype)


def _interval(
    model: ColumnModel, bin_ids: Ints, dtype: pl.DataType, index_type: IndexType
) -> pl.Series:
    bins = _index(model, bin_ids, dtype, index_type)
    return descriptions(model, bin_ids, dtype).insert_column(0, bins).to_struct()


def _value(
    model: ColumnModel, bin_ids: Ints, dtype: pl.DataType, index_type: IndexType
) -> pl.Series:
    return representative_values(model, dtype).gather(bin_ids)


_OUTPUTS: dict[str, Callable[[ColumnModel, Ints, pl.DataType, IndexType], pl.Series]] = {
    "index": _index,
    "label": _label,
    "interval": _interval,
    "value": _value,
}
"""The outputs that describe a bin, and are null where it shows as null.

Any other output is a *figure*: a number for every bin, that of the missing rows too.
"""


def is_figure(output: str) -> bool:
    return output not in _OUTPUTS


def figures(model: ColumnModel, output: str) -> Floats:
    """The weight of evidence, the target's mean or the user's own number, for each bin id."""
    if output not in get_args(Figure):
        values = model.values_or_nans(output)
        if np.isnan(values).any():
            raise ValueError(
                f"{'some' if output in model.values else 'its'} bins have no {output!r}, as none"
                " were given or an edit has dropped them; measure again if need be, and give them"
                " with `with_values`"
            )
        return values
    totals = measured_totals(model, f"`output={output!r}`")
    if totals.target == "none" or (output == "woe" and totals.target != "binary"):
        raise ValueError(
            f"`output={output!r}` needs a {'0/1 or Boolean ' * (output == 'woe')}target;"
            " `measure` again with one, such as `pl.col('y') == 1`"
        )
    bins, neutral = totals.by_bin(model.layout), neutral_bins(model)
    if output == "woe":
        return np.where(neutral, 0.0, np.nan_to_num(bins.evidence()[0]))
    overall = np.nan_to_num(
        bins.overall_means(), nan=bins.target_sum.sum() / (bins.known.sum() or 1)
    )
    return np.where((bins.known > 0) & ~neutral, bins.means(), bins.spread(overall))


def measured_totals(model: ColumnModel, purpose: str) -> Totals:
    if model.totals is None:
        raise ValueError(
            f"{purpose} needs its totals; call `merge` or `measure` on the reference rows first,"
            " and again after any edit that splits a bin"
        )
    return model.totals


def output_table(
    model: ColumnModel,
    output: str,
    dtype: pl.DataType,
    index_type: IndexType = pl.UInt32,
    *,
    bin_ids: Ints | None = None,
    as_enum: bool = False,
) -> pl.Series:
    """The output of every bin id, or only of `bin_ids`, with bounds shown in the type `dtype`.

    With `as_enum`, the labels of a single group become an Enum in the order of the bins.
    """
    layout = model.layout
    check_numbering(model)
    if bin_ids is None:
        bin_ids = np.arange(layout.bin_offsets[-1])
    if is_figure(output):
        return pl.Series(figures(model, output)[bin_ids])
    if as_enum and output == "label":
        return _as_enum(bin_labels(model, dtype), layout.shows_null)
    table = _OUTPUTS[output](model, bin_ids, dtype, index_type)
    return null_unless(table, pl.Series(~layout.shows_null[bin_ids]))


def _as_enum(text: pl.Series, shows_null: Flags) -> pl.Series:
    """Labels as an Enum in their order.

    A last bin that shows as null has no label, and gains a null.
    """
    enum = pl.Enum(text.drop_nulls() if text.has_nulls() else text)
    table = text.clone().append(nulls(pl.String(), len(shows_null) - len(text)))
    return null_unless(table, pl.Series(~shows_null)).cast(enum)


def check_numbering(model: ColumnModel) -> None:
    """Refuse bin numbers with huge gaps.

    Users may number categories freely, and a table has them all.
    """
    layout = model.layout
    if layout.bin_offsets[-1] > layout.offsets[-1] + layout.extra_bins.size + MAX_BIN_LIMIT:
        raise ValueError(
            f"labels and intervals need `bins` that leave at most {MAX_BIN_LIMIT:,} numbers unused"
        )


def side_bins(model: ColumnModel) -> Flags:
    """Mark the *side bins*: those of only missing rows, special values,
    or rare and unseen categories.
    """
    members = model.ordinary_members & model.layout.is_entry
    if not model.has_ranges:
        members &= model.measured.sums[1, 0] > 0
    return ~model.layout.bins_with(members)


def under_share(bins: Histogram, share: float) -> Flags:
    """Mark the bins that hold less than this share of their section's known rows."""
    return bins.known < JUST_UNDER * share * bins.spread(bins.sum(bins.known))


def neutral_bins(model: ColumnModel) -> Flags:
    """Mark the side bins of a merged column that are scored like the average row.

    A merge sets no floor on a side bin's size, so a few rows could give it an extreme score by
    chance. One under `min_share` is therefore *neutral*, unless it has enough rows and a mean that
    clearly differs.
    """
    totals = model.measured
    if model.min_share is None or totals.target == "none":
        return np.zeros(model.layout.bin_offsets[-1], np.bool_)
    bins = totals.by_bin(model.layout)
    rows = bins.in_rows(totals.target)
    mean = rows.overall_means()
    variance = mean * (1 - mean)
    if totals.target == "number":
        variance = quotient(bins.stats.variation, bins.sum(bins.known))
    distances = rows.known * (rows.means() - rows.spread(mean)) ** 2
    speaks = (rows.known >= JUST_UNDER * _FEWEST_ROWS) & (
        distances >= _STANDARD_ERRORS**2 * rows.spread(variance)
    )
    return side_bins(model) & (bins.known > 0) & under_share(bins, model.min_share) & ~speaks
