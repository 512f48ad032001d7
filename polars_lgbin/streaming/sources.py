"""Data that is read a batch at a time, as often as a fit needs."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import polars as pl

from polars_lgbin.counts.probes import Probe
from polars_lgbin.runtime.arrays import BLOCK_ROWS

State = TypeVar("State")

_SECONDS_BEFORE_A_BAR = 2


class Batch(NamedTuple):
    frame: pl.DataFrame
    partition: int


@runtime_checkable
class Source(Protocol):
    """Partitions of rows, in order."""

    @property
    def schema(self) -> pl.Schema: ...
    @property
    def partitions(self) -> int: ...
    def scan(self, probe: Probe[Batch, State], columns: list[str]) -> State:
        """One pass over `columns` of every row."""


def batches(frame: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """The rows in order. There is always a batch, if only an empty one."""
    yield frame.clear().collect()
    yield from frame.collect_batches(chunk_size=2 * BLOCK_ROWS)


def scan_partition(
    probe: Probe[Batch, State],
    columns: list[str],
    frame: pl.LazyFrame,
    partition: int,
    bar: Any = None,
) -> State:
    state = probe.start()
    for batch in batches(frame.select(columns)):
        state = probe.add(state, Batch(batch, partition))
        if bar is not None:
            bar.update(len(batch))
    return state


def progress_bar(progress: bool | None, number: int, total: int | None, unit: str) -> Any:
    """A bar for one pass. By default it needs tqdm, a terminal or notebook, and a slow pass."""
    if progress is False or (progress is None and not find_spec("tqdm")):
        return nullcontext()
    from tqdm.auto import tqdm

    return tqdm(
        desc=f"lgbin pass {number}",
        total=total,
        unit=unit,
        unit_scale=unit == " rows",
        leave=False,
        delay=0 if progress else _SECONDS_BEFORE_A_BAR,
        disable=False if progress else None,
    )


@dataclass
class LazySource:
    frame: pl.LazyFrame
    progress: bool | None
    partitions: int = 1
    _passes: int = 0
    _rows: int | None = None

    @property
    def schema(self) -> pl.Schema:
        return self.frame.collect_schema()

    def scan(self, probe: Probe[Batch, State], columns: list[str]) -> State:
        self._passes += 1
        with progress_bar(self.progress, self._passes, self._rows, " rows") as bar:
            state = scan_partition(probe, columns, self.frame, 0, bar)
            self._rows = None if bar is None else bar.n
        return state
