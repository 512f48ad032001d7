"""How far rows have moved between bins: the population stability index."""

import polars as pl

from polars_lgbin.model.frame_model import FrameModel
from polars_lgbin.reports.table import WITHIN, count_bins, divergence, with_keys


def drift_table(
    model: FrameModel,
    reference: pl.DataFrame | pl.LazyFrame,
    current: pl.DataFrame | pl.LazyFrame,
    detail: bool,
) -> pl.DataFrame:
    before, after = count_bins(model, reference, None), count_bins(model, current, None)
    table = before.select(*WITHIN, "bin", "label").with_columns(
        reference_count=before["count"],
        current_count=after["count"],
        reference_share=before["share"],
        current_share=after["share"],
    )
    table = table.with_columns(
        psi=divergence(pl.col("current_count"), pl.col("reference_count"))[1]
    )
    if not detail:
        psi = pl.col("psi")
        table = table.group_by(WITHIN, maintain_order=True).agg(
            pl.when(psi.count() > 0).then(psi.sum())
        )
    return with_keys(table, model)
