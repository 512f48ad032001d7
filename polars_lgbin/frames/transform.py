"""Apply a frame's bins to a DataFrame, or in a lazy query."""

from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from polars_lgbin.apply.numbers import Bucketizer
from polars_lgbin.columns.floats import null_unless, stack
from polars_lgbin.columns.kinds import describe
from polars_lgbin.expressions.callbacks import map_rows
from polars_lgbin.frames.bins import NumberBins
from polars_lgbin.frames.fitted import Fitted
from polars_lgbin.options import IndexType, Output, Presentation, check_choice, check_index_type
from polars_lgbin.rules.bounds import Bounds
from polars_lgbin.runtime.caching import cached
from polars_lgbin.runtime.threads import parallel_map

FrameOutput: TypeAlias = Literal["index", "interval", "label", "one_hot"]

_SEGMENT = "lgbin:segment"
_FEW_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Transform:
    fitted: Fitted
    output: FrameOutput
    suffix: str | None
    index_type: IndexType
    _checked: list[object] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        check_choice("output", self.output, FrameOutput)
        if self.suffix is not None and not isinstance(self.suffix, str):
            raise TypeError(f"`suffix` must be a string or None, not {self.suffix!r}")
        check_index_type(self.index_type)
        if self.index_type != pl.UInt32 and self.output != "label":
            for name, bins in self.fitted.bins.items():
                bins.applier(self.index_type).check_fits(describe(name))

    @property
    def per_row(self) -> Output:
        """What each column's bins give, before any one-hot expansion."""
        return "index" if self.output == "one_hot" else self.output

    @cached
    def names(self) -> dict[str, list[str]]:
        """The columns that each fitted column gives."""
        stems = {name: name + (self.suffix or "") for name in self.fitted.bins}
        if self.output != "one_hot":
            return {name: [stem] for name, stem in stems.items()}
        return {
            name: [f"{stems[name]}_{bin}" for bin in range(bins.applier().bin_counts.max())]
            for name, bins in self.fitted.bins.items()
        }

    def check(self, schema: pl.Schema) -> None:
        self.fitted.check(schema)
        kept = [name for name in schema if self.suffix is not None or name not in self.names]
        uses = Counter([*kept, *(new for names in self.names.values() for new in names)])
        for name, count in uses.items():
            if count > 1:
                raise ValueError(
                    f"the result would overwrite {describe(name)}; pass another `suffix`"
                )

    def outputs(self, name: str, binned: pl.Expr) -> list[pl.Expr]:
        """The named result columns, from an expression that gives `per_row`."""
        if self.output != "one_hot":
            return [binned.alias(self.names[name][0])]
        return [
            binned.eq_missing(bin).cast(pl.UInt8).alias(new)
            for bin, new in enumerate(self.names[name])
        ]

    def exprs(self) -> list[pl.Expr]:
        group_ids = self._group_ids() if self.fitted.segments else None
        return [
            new for name in self.names for new in self.outputs(name, self._binned(name, group_ids))
        ]

    def lazily(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        schema = frame.collect_schema()
        self.check(schema)
        group_ids = None
        if self.fitted.segments:  # Found once, for all columns.
            frame, group_ids = (
                frame.with_columns(self._group_ids().alias(_SEGMENT)),
                pl.col(_SEGMENT),
            )
        # One-hot columns share their column's bins, so those too are found once.
        held = {name: f"lgbin:{at}" for at, name in enumerate(self.names)}
        frame = frame.with_columns(self._binned(name, group_ids).alias(held[name]) for name in held)
        new = {name: self.outputs(name, pl.col(held[name])) for name in held}
        old = {name: [pl.nth(at)] for at, name in enumerate(schema)}
        layout = (old | new).values() if self.suffix is None else [*old.values(), *new.values()]
        return frame.select(chain.from_iterable(layout))

    def eagerly(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self.output == "one_hot":
            return self.lazily(frame.lazy()).collect(engine="in-memory")
        columns = dict(zip(frame.columns, frame.get_columns(), strict=True))
        # Checking takes longer than binning a few rows, and callers repeat one schema.
        schema = frame.columns, frame.dtypes
        if schema not in self._checked:
            self.check(frame.schema)
            self._checked[:] = [schema]
        binned: dict[str, pl.Series] = {}
        rows = len(frame)
        for names, bucketizer in self._stacks if rows <= _FEW_ROWS else ():
            bins = bucketizer.indices(*stack([columns[name] for name in names]))
            binned |= {name: bins.slice(at * rows, rows) for at, name in enumerate(names)}
        group_ids = None
        if segments := self.fitted.segments:
            group_ids = pl.Series(segments.group_ids([columns[key] for key in self.fitted.by]))
        rest = [name for name in self.names if name not in binned]
        results = parallel_map(lambda name: self._apply(name, columns[name], group_ids), rest)
        binned |= zip(rest, results, strict=True)
        return pl.DataFrame(columns | {new: binned[name] for name, (new,) in self.names.items()})

    @cached
    def _stacks(self) -> list[tuple[list[str], Bucketizer]]:
        """Columns that, when short, are binned in one go as the groups of one long column."""
        alike: dict[Presentation, dict[str, Bounds]] = {}
        if self.output == "index" and not self.fitted.segments:
            for name, bins in self.fitted.bins.items():
                if isinstance(bins, NumberBins) and not bins.special_values:
                    presentation = Presentation(bins.missing, "index", self.index_type)
                    alike.setdefault(presentation, {})[name] = bins.fitted
        return [
            (list(bounds), Bucketizer(Bounds.concat(list(bounds.values())), presentation))
            for presentation, bounds in alike.items()
        ]

    def _group_ids(self) -> pl.Expr:
        segments = self.fitted.segments
        assert segments is not None
        keys = [pl.col(key) for key in self.fitted.by]
        return map_rows(lambda *keys: pl.Series(segments.group_ids(list(keys))), keys, pl.UInt32())

    def _binned(self, name: str, group_ids: pl.Expr | None) -> pl.Expr:
        bins, dtype = self.fitted.bins[name], Presentation(dtype=self.index_type).index_type
        if self.per_row != "index":
            dtype = bins.shown(self.per_row, self.index_type, group_ids is None).dtype
        inputs = [pl.col(name)] if group_ids is None else [pl.col(name), group_ids]
        return map_rows(partial(self._apply, name), inputs, dtype)

    def _apply(self, name: str, column: pl.Series, segment: pl.Series | None = None) -> pl.Series:
        bins, segments = self.fitted.bins[name], self.fitted.segments
        if segment is None or segments is None:
            return bins.apply(column, None, self.per_row, self.index_type)
        if segments.unseen != "null":
            return bins.apply(column, segment.to_numpy(), self.per_row, self.index_type)
        group_ids = np.minimum(segment.to_numpy(), len(segments) - 1)
        return null_unless(
            bins.apply(column, group_ids, self.per_row, self.index_type), segment < len(segments)
        )
