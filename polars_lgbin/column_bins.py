"""What `binner[column]` gives: a view of one column's bins, in Python's own types."""

from typing import Any

import polars as pl

from polars_lgbin._bins.edits import bins_to_categories, one_category_each
from polars_lgbin._bins.labels import bin_labels
from polars_lgbin._bins.model import ColumnModel
from polars_lgbin._core.inputs import typed_series
from polars_lgbin.options import Missing


class _ColumnBins:
    __slots__ = ("_model",)

    def __init__(self, model: ColumnModel) -> None:
        self._model = model

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ColumnBins) and other._model is self._model

    def __hash__(self) -> int:
        return id(self._model)

    @property
    def dtype(self) -> pl.DataType:
        """The column's type when it was fitted, or the type of typed bounds."""
        return self._model.dtype

    @property
    def missing(self) -> Missing:
        """The `missing` option of the fit."""
        return self._model.missing

    @property
    def labels(self) -> list[str]:
        """Each bin's label, in the order of the bins."""
        return bin_labels(self._model, self.dtype).to_list()


class NumberBins(_ColumnBins):
    """The bins of a numeric or temporal column. Get them from `binner[column]`.

    Examples
    --------
    >>> bins = pl.DataFrame({"x": [1, 2, 8, 9]}).lgbin.fit(min_data_in_bin=2)["x"]
    >>> bins.bounds, bins.labels
    ([5.0, inf], ['(-inf, 5]', '(5, inf]'])
    """

    __slots__ = ()

    @property
    def bounds(self) -> list[float]:
        """Upper bounds, ending in `inf`, and then NaN where LightGBM has a missing bin.

        Temporal columns count seconds. A typed integer or Decimal of over 12 digits stays one.
        """
        listed = self._model.ranges.listed(self._model.layout)[0]
        bounds = self._model.ranges.bounds.as_python()
        return bounds + listed[len(bounds) :].tolist()

    @property
    def special_values(self) -> tuple[Any, ...]:
        """The values that stay out of the ranges. Those typed as dates or times stay so."""
        specials = self._model.ranges.specials
        if specials.exact is None or not specials.exact.dtype.is_temporal():
            return tuple(specials.as_python())
        typed = specials.exact.to_list()
        if not typed_series(typed, "").cast(specials.exact.dtype).equals(specials.exact):
            typed = list(specials.exact.to_numpy())  # Python's own types end at microseconds.
        return tuple(
            a if b is None else b for a, b in zip(specials.values.tolist(), typed, strict=True)
        )

    @property
    def left_closed(self) -> bool:
        """Whether a value that equals a bound is in the bin above it."""
        return self._model.ranges.left_closed

    def __repr__(self) -> str:
        return f"NumberBins(bounds={_shortened(self.bounds)})"


class CategoryBins(_ColumnBins):
    """The bins of a categorical column. Bin 0 takes rare and unseen categories.

    Examples
    --------
    >>> bins = pl.DataFrame({"city": ["b", "a", "b"]}).lgbin.fit()["city"]
    >>> bins.category_to_bin, bins.labels
    ({'b': 1, 'a': 2}, ['(other)', 'b', 'a'])
    """

    __slots__ = ()

    @property
    def categories(self) -> list[Any]:
        """The kept categories, in the order of their bins."""
        return self._model.categories.as_python()

    @property
    def special_values(self) -> tuple[Any, ...]:
        """The categories that were kept however rare."""
        return (
            ()
            if self._model.categories.specials is None
            else tuple(self._model.categories.specials)
        )

    @property
    def category_to_bin(self) -> dict[Any, int]:
        """The bin of each kept category."""
        return dict(zip(self.categories, self._model.layout.entry_bins.tolist(), strict=True))

    @property
    def bin_to_categories(self) -> dict[int, list[Any]]:
        """The kept categories of each bin."""
        return bins_to_categories(self._model)

    @property
    def bin_to_category(self) -> dict[int, Any]:
        """The category of each bin. It raises where several share one."""
        found = one_category_each(self._model)
        if (rare := int(self._model.layout.extra_bins[0, 0])) in found:
            raise ValueError(
                f"bin {rare} holds {found[rare]!r} and all rare categories; see `bin_to_categories`"
            )
        return found

    @property
    def one_hot(self) -> bool:
        """Whether there are so few categories that a split tries each against the rest."""
        return (
            len(set(self._model.layout.entry_bins.tolist()))
            < self._model.categories.max_cat_to_onehot
        )

    def one_vs_rest(self) -> list[tuple[Any, list[Any]]]:
        """List the splits of one category against the rest.

        Returns
        -------
        list
            Each kept category, with the others.

        Examples
        --------
        >>> pl.DataFrame({"city": ["b", "a", "b"]}).lgbin.fit()["city"].one_vs_rest()
        [('b', ['a']), ('a', ['b'])]
        """
        kept = list(self.bin_to_category.values())
        return [(category, kept[:at] + kept[at + 1 :]) for at, category in enumerate(kept)]

    def __repr__(self) -> str:
        return f"CategoryBins(categories={_shortened(self._model.categories.values.to_list())})"


def _shortened(items: list[Any]) -> str:
    shown = list(map(repr, items if len(items) <= 8 else [*items[:4], *items[-2:]]))
    if len(items) > 8:
        shown.insert(4, "...")
    return f"[{', '.join(shown)}]"
