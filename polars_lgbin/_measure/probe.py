"""One pass that adds up the rows of every cell, for columns that share weights and segments."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_lgbin._bins.model import ColumnModel
from polars_lgbin._bins.segments import Segments
from polars_lgbin._bins.totals import (
    CategoryWeights,
    Dispersion,
    TargetKind,
    Totals,
    Wholes,
    quotient,
)
from polars_lgbin._core.arrays import NO_INDICES, Flags, Floats, Indices, Ints, cached, group_ids_of
from polars_lgbin._core.threads import parallel_map
from polars_lgbin._measure.exact_sums import ONES, Digits, ExactSums, digits_of, some_digits
from polars_lgbin._measure.terms import (
    POWERS,
    Placed,
    Term,
    Terms,
    all_categories,
    among,
    beyond_the_reference,
    checked_target,
    checked_weights,
    extremes_of,
    joined_tallies,
    tally_rare,
    terms_of,
)
from polars_lgbin._transform.appliers import ColumnApplier

Role: TypeAlias = Literal["table", "reference", "merge", "current"]
"""All but the first take `surveys`. A merge is a reference whose target will be tested."""

_MOST_CELLS = 50_000_000

_MOMENTS = ("known", "total", "target_squares")


class Input(NamedTuple):
    """A target or weights."""

    column: str
    """Its name in the batches."""
    name: str
    """Its name for the user."""
    shown: str
    """As an expression."""
    sources: frozenset[str]
    """The frame's columns that it is made from."""
    dtype: pl.DataType

    def read(self, frame: pl.DataFrame) -> pl.Series:
        return frame[self.column].alias(self.name)


@dataclass
class Tally:
    """What a pass has found so far. A *whole* is one group of one part."""

    keys: pl.DataFrame | None = None
    """Of the parts, in the order in which they came."""
    sums: dict[tuple[str | None, str], ExactSums] = field(default_factory=dict)
    """By column and term, with a row for each part. None stands for the wholes."""
    extremes: dict[str, Floats] = field(default_factory=dict)
    rare: dict[str, list[pl.DataFrame]] = field(default_factory=partial(defaultdict, list))
    targets: set[float] = field(default_factory=set)

    @property
    def parts(self) -> int:
        return 1 if self.keys is None else len(self.keys)

    def add(self, column: str | None, width: int, cells: Indices, terms: list[Term]) -> None:
        for name, digits, rows in terms:
            sums = self.sums.setdefault((column, name), ExactSums(width))
            sums.add(cells if rows is None else cells.take(rows), digits, self.parts)

    def floats(self, column: str | None, term: str, width: int) -> Floats:
        """Of shape (parts, width)."""
        return self.sums.get((column, term), ExactSums(width)).floats(self.parts)

    def widen(self, column: str, extremes: Floats) -> None:
        self.extremes[column] = np.minimum(self.extremes.get(column, np.inf), extremes)

    def add_rare(self, column: str, tallies: list[pl.DataFrame]) -> None:
        if tallies:
            self.rare[column] = joined_tallies(self.rare[column] + tallies)

    def add_targets(self, values: set[float]) -> None:
        self.targets = set(sorted(self.targets | values)[:3])

    def part_ids(self, keys: pl.DataFrame) -> Indices:
        """Each row's part. New keys become new parts."""
        if keys.is_empty():
            self.keys = keys if self.keys is None else self.keys
            return NO_INDICES
        if self.keys is None or self.keys.is_empty():
            parts, found = Segments.with_rows(keys, "null")
            self.keys = parts.keys
            return found
        found = Segments(self.keys, "null").find(keys.get_columns())
        if (is_new := found == len(self.keys)).any():
            parts, ids = Segments.with_rows(keys.filter(is_new), "null")
            found[is_new] = ids + len(self.keys)
            self.keys = pl.concat([self.keys, parts.keys], rechunk=True)
        return found


class _Rows(NamedTuple):
    """What all columns share of a batch."""

    frame: pl.DataFrame
    group_ids: Indices | None
    part_ids: Indices | None
    whole_ids: Indices
    weights: Digits
    terms: Terms
    starts: dict[int, Indices]
    """The first cell of each row's part, for the columns with some number of cells."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """A probe. Its results add up exactly, so rows may come in any order and from any machine."""

    columns: dict[str, ColumnModel]
    segments: Segments | None
    target: Input | None
    weights: Input | None
    by: list[str]
    role: Role

    @property
    def groups(self) -> int:
        return next(iter(self.columns.values())).layout.groups

    @property
    def counts_rows(self) -> bool:
        """Whether a weight is a number of rows, and not just how much its row matters."""
        return self.weights is None or self.weights.dtype.is_integer()

    def add(self, tally: Tally, frame: pl.DataFrame) -> Tally:
        weights = None
        if self.weights:
            weights = checked_weights(self.weights.read(frame), next(iter(self.columns)))
            if not weights.all():
                frame, weights = frame.filter(weights > 0), weights[weights > 0]
        target = self.target and checked_target(self.target.read(frame), self.target.shown)
        group_ids = part_ids = None
        whole_ids = np.zeros(len(frame), np.uint32)
        if segments := self.segments:
            whole_ids = group_ids = segments.group_ids(
                [frame[key] for key in segments.keys.columns]
            )
        if self.by:
            part_ids = tally.part_ids(frame[self.by])
            self._check_size(tally)
            whole_ids = part_ids if group_ids is None else part_ids * self.groups + group_ids
        if len(frame):
            terms = terms_of(target, weights, self.counts_rows, self.role == "merge")
            tally.add_targets(terms.targets)
            digits = ONES if weights is None or self.role == "table" else digits_of(weights)
            rows = _Rows(frame, group_ids, part_ids, whole_ids, digits, terms, {})
            parallel_map(partial(self._add_column, tally, rows), [*self.columns, None])
        return tally

    def merge(self, tally: Tally, other: Tally) -> Tally:
        parts = np.zeros(1, np.uint32) if other.keys is None else tally.part_ids(other.keys)
        self._check_size(tally)
        for key, sums in other.sums.items():
            tally.sums.setdefault(key, ExactSums(sums.width)).merge(sums, parts, tally.parts)
        for name, extremes in other.extremes.items():
            tally.widen(name, extremes)
        wholes = (parts[:, None] * self.groups + np.arange(self.groups, dtype=np.uint32)).ravel()
        for name, found in other.rare.items():
            moved = [each.with_columns(whole=wholes[each["whole"].to_numpy()]) for each in found]
            tally.add_rare(name, moved)
        tally.add_targets(other.targets)
        return tally

    @cached
    def _finders(self) -> dict[str, ColumnApplier]:
        return {name: ColumnApplier(model.by_cell) for name, model in self.columns.items()}

    def _check_size(self, tally: Tally) -> None:
        cells = sum(int(model.layout.cell_offsets[-1]) for model in self.columns.values())
        if self.by and tally.parts * cells > _MOST_CELLS:
            raise ValueError(
                f"`by` gives at least {tally.parts:,} parts of {cells:,} bins each, past the limit"
                f" of {_MOST_CELLS:,} in all; use coarser keys, or `select` fewer columns"
            )

    def _add_column(self, tally: Tally, rows: _Rows, name: str | None) -> None:
        terms = rows.terms.of_cells
        if name is None:
            tally.add(
                None,
                self.groups,
                rows.whole_ids,
                terms + rows.terms.of_weights + rows.terms.of_wholes,
            )
            return
        model, column = self.columns[name], rows.frame[name]
        cells, width = (
            self._finders[name].table_rows(column, rows.group_ids),
            len(model.layout.is_entry),
        )
        placed = Placed(model, column, cells, rows.group_ids)
        if self.role != "table" and column.null_count() < len(column):
            if not model.has_ranges:
                tally.add_rare(name, tally_rare(placed, rows.whole_ids, rows.weights))
            elif self.role != "current":
                tally.widen(name, extremes_of(placed))
            elif len(outside := beyond_the_reference(placed)):
                terms = [*terms, Term("outside", some_digits(rows.weights, outside), outside)]
        if self.role == "merge" and self.target:
            terms = terms + rows.terms.of_weights
        if self.role == "merge" and rows.terms.excess:
            is_apart = ~model.ordinary_cells.take(cells)
            tally.add(name, self.groups, rows.whole_ids, among(rows.terms.excess, is_apart))
        if rows.part_ids is not None:
            if width not in rows.starts:
                rows.starts[width] = rows.part_ids * np.uint32(width)
            cells += rows.starts[width]
        tally.add(name, width, cells, terms)


def results_of(measurement: Measurement, tally: Tally, order: Indices) -> dict[str, ColumnModel]:
    """`order` puts the parts in the order of their keys."""
    kind: TargetKind = "binary" if tally.targets <= {0, 1} else "number"
    kind = kind if measurement.target else "none"

    def floats(column: str | None, term: str, width: int = measurement.groups) -> Floats:
        return tally.floats(column, term, width)

    known, lacking = floats(None, "known"), floats(None, "lacking")
    weight = known + lacking

    def effective(weight: Floats, *terms: str) -> Floats:
        if measurement.counts_rows:
            return weight
        squares = np.sum([floats(None, f"{term}_squares") for term in terms], axis=0)
        return np.fmax(quotient(weight, squares) * weight, weight > 0)  # Squares can underflow.

    wholes = Wholes(*[np.full(known.shape, np.nan)] * len(Wholes._fields))
    rows = effective(weight, "known", "lacking")
    wholes = wholes._replace(row_weight=quotient(weight, rows), effective_rows=rows)
    if kind == "binary":
        events = floats(None, "total")
        others = np.maximum(known - events, 0)
        event_rows, other_rows = effective(events, "event"), effective(others, "non_event")
        wholes = wholes._replace(
            event_weight=quotient(events, event_rows),
            non_event_weight=quotient(others, other_rows),
            effective_events=event_rows,
            effective_non_events=other_rows,
        )
    if kind == "number":
        moments = np.array([tally.sums[None, term].fractions(tally.parts) for term in _MOMENTS])
        wholes = wholes._replace(
            effective_known=effective(known, "known"),
            variation=_variation(moments).reshape(known.shape),
        )
        kurtosis = _kurtosis(tally, wholes.variation[0]) if measurement.role == "merge" else None

    given, results = measurement.weights, {}
    weights = given.name if given and given.shown != "weights" else None
    for name, model in measurement.columns.items():
        width, own, categories = len(model.layout.is_entry), wholes, None
        sums = np.array([floats(name, term, width) for term in ("lacking", "known", "total")])
        sums[0] += sums[1]
        dispersion = None
        if measurement.role == "merge" and kind != "none":
            dispersion = Dispersion(
                None if measurement.counts_rows else _powers_of_weights(tally, name, width, kind),
                np.array([_variation(moments - _moments_apart(tally, name, model)), kurtosis])
                if kind == "number"
                else np.zeros((2, measurement.groups)),
            )
        is_reference = measurement.role in ("reference", "merge")
        if is_reference and model.has_ranges:
            lowest, highest = tally.extremes.get(name, np.full((2, measurement.groups), np.inf))
            own = own._replace(lowest=lowest[None] + 0.0, highest=0.0 - highest[None])
        elif is_reference:
            found = all_categories(model, sums[0], tally.rare[name], order)
            categories = CategoryWeights.of(*found[:3], measurement.groups)
        totals = Totals(
            sums[:, order],
            np.array(own)[:, order],
            kind,
            bool(given),
            weights,
            categories,
            dispersion,
        )
        if model.totals and not np.isnan(noise := Wholes(*model.totals.wholes).search_noise).all():
            # The very rows that a merge was made on still flatter its bins.
            are_same = _are_the_same(model.totals.sums, totals.sums, model.layout.cell_offsets)
            totals = totals.with_search_noise(np.where(are_same, noise, np.nan))
        # A report on a frame shows what each bin holds, with none of them neutral.
        min_share = None if measurement.role == "table" else model.min_share
        results[name] = replace(model, totals=totals, min_share=min_share)
    return results


def _are_the_same(saved: Floats, sums: Floats, offsets: Ints) -> Flags:
    """For each part and group. Joined bins were added up as floats, so rounding may differ."""
    gap, size = (
        np.add.reduceat(np.abs(each), offsets[:-1], axis=-1) for each in (saved - sums, saved)
    )
    return np.logical_and.reduce(gap <= 1e-12 * size)


def _powers_of_weights(tally: Tally, name: str, width: int, kind: TargetKind) -> Floats:
    powers = np.zeros((2, 2, width))
    for at, rows in enumerate(("non_event", "event") if kind == "binary" else ("known",)):
        for power, term in enumerate((f"{rows}_squares", f"{rows}_fourths")):
            powers[power, at] = tally.floats(name, term, width)
    return powers


def _kurtosis(tally: Tally, variation: Floats) -> Floats:
    """Each group's excess. It is taken as 0 where the target's mean is so far off as to hide it."""
    known, *sums = (tally.sums[None, term].floats(1)[0] for term in ("known", "total", *POWERS))
    with np.errstate(all="ignore"):
        mean, squares, cubes, fourths = np.array(sums) / known
        central = fourths - 4 * mean * cubes + 6 * mean**2 * squares - 3 * mean**4
        normal = (variation / known) ** 2
        return np.where(normal > 1e-13 * fourths, central / normal - 3, 0)


def _moments_apart(tally: Tally, name: str, model: ColumnModel) -> NDArray[Any]:
    """The `_MOMENTS` of each group's missing and special rows."""
    cells, groups = np.flatnonzero(~model.ordinary_cells), model.layout.groups
    owners = group_ids_of(model.layout.cell_offsets)[cells]
    known, total = (
        np.array(tally.sums[name, term].regrouped(cells, owners, groups).fractions(1))
        for term in _MOMENTS[:2]
    )
    return np.array([known, total, total + tally.sums[name, "excess"].fractions(1)])


def _variation(moments: NDArray[Any]) -> Floats:
    """From the `_MOMENTS` of each group as fractions, since it is a small difference of them."""
    return np.array(
        [
            float(max(squares - total**2 / known, 0)) if known > 0 else 0.0
            for known, total, squares in moments.T
        ]
    )
