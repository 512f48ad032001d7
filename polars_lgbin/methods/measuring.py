"""The methods that learn from a target. Each loads its code when it is called."""

from collections.abc import Mapping
from typing import Any, Self

from polars_lgbin.columns.callbacks import IntoColumn, Weights
from polars_lgbin.methods.base import Base
from polars_lgbin.options import MergeRule, Trend
from polars_lgbin.streaming.sources import Rows


class Measuring(Base):
    def measure(
        self, frame: Rows, target: IntoColumn | None = None, *, weights: Weights = None
    ) -> Self:
        """Remember each bin's totals, in one pass. They serve outputs, reports and drift.

        Parameters
        ----------
        frame
            It must hold the fitted columns and keys. A LazyFrame is streamed.
        target
            A name or an expression, for the outputs `"woe"` and `"mean"`.
        weights
            A name or an expression. By default, the weights of the fit; False for none.

        Returns
        -------
        Binner
            A new one, without the weights column or any that the target is made from.

        Examples
        --------
        >>> df = pl.DataFrame({"age": [10, 40, 50], "spend": [1, 4, 6]})
        >>> binner = Binner.from_bounds({"age": [18]}).measure(df, "spend")
        >>> binner.transform(df, "mean")["age"].to_list()
        [1.0, 5.0, 5.0]
        """
        from polars_lgbin.measuring.measure import measure, remembered

        measured = measure(
            self._model, frame, target, weights, role="reference", only_features=True
        )
        return type(self)(remembered(measured))

    def merge(
        self,
        frame: Rows,
        target: IntoColumn | None = None,
        *,
        max_bin: int = 10,
        min_share: float = 0.05,
        min_events: float = 1,
        trend: Trend = "auto",
        weights: Weights = None,
        settings: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> Self:
        """Join each column's bins into the best few, exactly, and `measure` them.

        Parameters
        ----------
        frame, weights
            As in `measure`.
        target
            A name or an expression. The bins get the highest information value for a Boolean or
            0/1 one, and the least squared error for any other. With none, the most even shares.
        max_bin
            The most bins, besides those of special values and missing rows.
        min_share
            The least share of its segment's weight that each of them holds.
        min_events
            The least events, and the least non-events, that each of them holds.
        trend
            Of the target's mean from bin to bin: `"ascending"`, `"descending"`, `"auto"` for the
            better of those, `"peak"`, `"valley"` or `"any"`. Categories are ordered by that mean.
        settings
            Those four for single columns, as `{"age": {"trend": "valley"}}`. An Enum that is given
            a trend here keeps its declared order.

        Returns
        -------
        Binner
            A new one, without the weights column or any that the target is made from.

        Examples
        --------
        >>> df = pl.DataFrame({"age": range(20, 28), "bad": [1, 1, 0, 1, 0, 0, 1, 0]})
        >>> df.lgbin.fit(min_data_in_bin=1).merge(df, "bad")
        Binner of 1 column
          age  numbers  2 bins  (-inf, 23.5]  (23.5, inf]
        """
        from polars_lgbin.measuring.merging import merge

        rule = MergeRule(max_bin, min_share, min_events, trend)
        return type(self)(merge(self._model, frame, target, weights, rule, settings))
