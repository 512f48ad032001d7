"""From the sums of a finished pass to each column's totals."""

from dataclasses import replace

import numpy as np

from polars_lgbin.counts.exact_sums import ExactSums
from polars_lgbin.measuring import surveys
from polars_lgbin.measuring.measurement import Measurement, Tally
from polars_lgbin.model.column_model import ColumnModel
from polars_lgbin.model.intervals import Intervals
from polars_lgbin.model.rare import RareCategories
from polars_lgbin.model.totals import TargetKind, Totals, Wholes, quotient
from polars_lgbin.runtime.arrays import Floats, Indices


def results_of(measurement: Measurement, tally: Tally, order: Indices) -> dict[str, ColumnModel]:
    """`order` puts the parts in the order of their keys."""
    kind: TargetKind = "binary" if tally.targets <= {0, 1} else "number"
    kind = kind if measurement.target else "none"

    def floats(column: str | None, term: str, width: int = measurement.groups) -> Floats:
        return tally.sums.get((column, term), ExactSums(width)).floats(tally.parts)

    known, weight = floats(None, "known"), floats(None, "known") + floats(None, "lacking")

    def weighted(term: str, otherwise: Floats) -> Floats:
        return floats(None, term) if measurement.weights else otherwise

    def row_weight(weight: Floats, rows: Floats) -> Floats:
        return np.fmin(quotient(weight, rows), 1)

    def effective(weight: Floats, squares: Floats) -> Floats:
        return np.nan_to_num(quotient(weight, squares) * weight)

    lacking, nothing = floats(None, "lacking"), np.full(known.shape, np.nan)
    known_rows, known_squares = weighted("known_rows", known), weighted("known_squares", known)
    wholes = Wholes(*[nothing] * len(Wholes._fields))._replace(
        row_weight=row_weight(weight, known_rows + weighted("lacking_rows", lacking)),
        effective_rows=effective(weight, known_squares + weighted("lacking_squares", lacking)),
        known_row_weight=row_weight(known, known_rows),
    )
    if kind == "binary":
        events = floats(None, "total")
        others = np.maximum(known - events, 0)
        wholes = wholes._replace(
            effective_events=effective(events, weighted("event_squares", events)),
            effective_non_events=effective(others, weighted("non_event_squares", others)),
        )
    if kind == "number":
        wholes = wholes._replace(
            effective_known=effective(known, known_squares),
            variation=_variation(tally).reshape(known.shape),
        )

    given, results = measurement.weights, {}
    weights = given.name if given and given.shown != "weights" else None
    for name, model in measurement.columns.items():
        width, own, rare = len(model.layout.is_entry), wholes, None
        sums = np.array([floats(name, term, width) for term in ("lacking", "known", "total")])
        sums[0] += sums[1]
        if measurement.role == "current":
            sums[1] = sums[2]
            if name in tally.rare and model.totals:
                rows = weight.ravel(), wholes.effective_rows.ravel()
                found = surveys.newcomers(model.totals, tally.rare[name], *rows)
                sums[1:, :, model.rare_cells] = found.reshape(2, *weight.shape)
        elif measurement.role == "reference" and isinstance(model.matcher, Intervals):
            lowest, highest = tally.extremes.get(name, np.full((2, measurement.groups), np.inf))
            own = wholes._replace(lowest=lowest[None] + 0.0, highest=0.0 - highest[None])
        elif measurement.role == "reference":
            rare = RareCategories.none(measurement.groups)
            if name in tally.rare:
                groups, values, summed = surveys.rare_weights(tally.rare[name])
                rare = rare.of(groups, values, summed / weight[0, groups], rare.ceilings)
        totals = Totals(sums[:, order], np.array(own)[:, order], kind, bool(given), weights, rare)
        results[name] = replace(model, totals=totals)
    return results


def _variation(tally: Tally) -> Floats:
    terms = ("known", "total", "target_squares")
    sums = zip(*(tally.sums[None, term].fractions(tally.parts) for term in terms), strict=True)
    return np.array(
        [
            float(max(squares - total**2 / known, 0)) if known else 0.0
            for known, total, squares in sums
        ]
    )
