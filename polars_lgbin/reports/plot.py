"""Bins as an Altair chart.

The chart holds only the table's aggregates, under field names of our own, so that users' text is
never read as a field or an expression.
"""

from dataclasses import replace
from typing import Any, TypeAlias

import altair as alt
import polars as pl

from polars_lgbin.columns.callbacks import IntoColumn, as_expr
from polars_lgbin.model.frame_model import FrameModel
from polars_lgbin.model.intervals import Intervals
from polars_lgbin.model.text import make_distinct
from polars_lgbin.reports.bin_rows import GROUP, IS_RANGE
from polars_lgbin.reports.table import count_bins

Chart: TypeAlias = alt.LayerChart | alt.FacetChart

_MOST_SEGMENTS = 60
_MOST_BARS = 20_000
_BAR_COLOURS = ["#7ea6cf", "#f0b26b"]
_MEAN_COLOURS = ["#1f4e79", "#b5560c"]
_FRAMES = ["reference", "current"]
# Vega keys JavaScript objects by these texts, where one such as "constructor" means something else.
_MARK = ":"
_UNMARKED = "slice(datum.value, 1)"


def bin_chart(
    model: FrameModel,
    frame: pl.DataFrame | pl.LazyFrame,
    column: str,
    target: IntoColumn | None,
    compare: pl.DataFrame | pl.LazyFrame | None,
) -> Chart:
    model = replace(model, columns={column: model.column(column)})
    table = _aggregates(model, [frame] if compare is None else [frame, compare], target)
    per_panel = (
        table.group_by(GROUP).agg(pl.col("label").n_unique())["label"].to_numpy().max(initial=1)
    )
    width = int(min(max(260, 34 * per_panel), 420 if model.segments else 900))
    most_labels = width // 18

    x = alt.X("bar:N", sort=None, title=column).axis(
        labelExpr=_UNMARKED,
        labelAngle=-40,
        labelLimit=220,
        labelOverlap=bool(per_panel > most_labels),
        labelSeparation=6,
        ticks=bool(per_panel <= most_labels),
    )
    tooltip: list[Any] = ["label:N", "count:Q", alt.Tooltip("share:Q", format=".2%")]
    base = alt.Chart().encode(x=x, tooltip=tooltip + ([] if target is None else ["mean:Q"]))
    if compare is None:
        bars = base.mark_bar(color=_BAR_COLOURS[0]).encode(y=alt.Y("count:Q", title="rows"))
    else:
        base = base.encode(xOffset=alt.XOffset("frame:N", sort=_FRAMES))
        bars = base.mark_bar().encode(
            y=alt.Y("share:Q", title="share of rows").axis(format="%"),
            color=alt.Color("frame:N", title=None).scale(domain=_FRAMES, range=_BAR_COLOURS),
        )
    if isinstance(
        model.columns[column].matcher, Intervals
    ):  # Paler bars for missing and special values.
        bars = bars.encode(opacity=alt.condition("datum.ordered", alt.value(1), alt.value(0.5)))
    layers = [bars]
    if target is not None:
        name = as_expr(target).meta.output_name(raise_if_undetermined=False) or "target"
        means = base.encode(
            y=alt.Y("mean:Q", title=f"mean of {name}").scale(zero=False),
            color=alt.Color("frame:N", legend=None).scale(domain=_FRAMES, range=_MEAN_COLOURS),
        )
        # A line would suggest an order that categories, special values and missing ones lack.
        line = means.mark_line().transform_filter("datum.ordered")
        layers.append(
            alt.layer(
                line, means.mark_circle(size=45 if per_panel <= most_labels else 8, opacity=1)
            )
        )

    data: Any = {"values": table.drop(GROUP).to_dicts()}
    chart = (
        alt.layer(*layers, data=data)
        .resolve_scale(y="independent", color="independent")
        .properties(width=width, height=220)
    )
    if not model.segments:
        return chart
    facet = alt.Facet("segment:N", sort=None, title=", ".join(model.by)).header(labelExpr=_UNMARKED)
    return chart.facet(facet, columns=3).resolve_scale(x="independent", y="independent")


def _aggregates(
    model: FrameModel, frames: list[pl.DataFrame | pl.LazyFrame], target: IntoColumn | None
) -> pl.DataFrame:
    """The bins to draw: all intervals and kept categories, and any others that have rows."""
    count = pl.col("count")
    tables = [
        count_bins(model, frame, target).with_columns(frame=pl.lit(name))
        for name, frame in zip(_FRAMES, frames, strict=False)
    ]
    table = pl.concat(tables, how="diagonal").filter(
        count.sum().over(GROUP) > 0,
        pl.col("bin").is_not_null() | (count.sum().over(GROUP, "label") > 0),
    )
    if table[GROUP].n_unique() > _MOST_SEGMENTS or len(table) > _MOST_BARS:
        raise ValueError(
            f"a chart shows at most {_MOST_SEGMENTS} segments and {_MOST_BARS:,} bars, not"
            f" {table[GROUP].n_unique():,} and {len(table):,}; filter the frame or use fewer bins"
        )
    titles = {}
    if segments := model.segments:
        for group in table[GROUP].unique():
            key = segments.keys.row(group) if group < len(segments) else ["(unseen)"]
            titles[group] = ", ".join("(null)" if value is None else str(value) for value in key)
        titles = dict(
            zip(titles, make_distinct(pl.Series(titles.values(), dtype=pl.String)), strict=True)
        )
    return table.sort(GROUP, maintain_order=True).select(
        GROUP,
        "frame",
        "label",
        "count",
        "share",
        *([] if target is None else ["mean"]),
        ordered=pl.col(IS_RANGE).fill_null(False),
        bar=_MARK + pl.col("label"),
        segment=_MARK + pl.col(GROUP).replace_strict(titles, default="", return_dtype=pl.String),
    )
