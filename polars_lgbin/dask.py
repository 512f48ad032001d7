"""Fit and transform on a `dask.distributed` cluster. It needs the `dask` extra."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from os import PathLike, fspath
from typing import Any, TypeAlias, TypeVar

import dask.dataframe as dd
import pandas as pd
import polars as pl
from dask.delayed import delayed
from distributed import Client, as_completed, get_client
from fsspec import url_to_fs

from polars_lgbin import api
from polars_lgbin.binner import Binner
from polars_lgbin.columns.from_pandas import read_pandas
from polars_lgbin.columns.kinds import describe, is_text
from polars_lgbin.counts.probes import Probe
from polars_lgbin.options import FrameOutput, IndexType
from polars_lgbin.streaming.sources import Batch, progress_bar, scan_partition

State = TypeVar("State")
Partitioned: TypeAlias = str | PathLike[str] | Sequence[pl.LazyFrame] | dd.DataFrame

_MERGED_AT_ONCE = 8


def fit(source: Partitioned, client: Client | None = None, *args: Any, **options: Any) -> Binner:
    """The Binner that `polars_lgbin.fit` would give for all partitions, with its options.

    Parameters
    ----------
    source
        A Parquet file, folder or glob; a list of LazyFrames; or a Dask DataFrame. Each file or
        LazyFrame is one partition. Workers must be able to read them.
    client
        By default, the current one.
    """
    client = client or get_client()
    if isinstance(source, dd.DataFrame):
        parts, schema = source.to_delayed(), _pandas_schema(source, client)
    else:
        parts, schema = _lazy_partitions(source)
    cluster = _Cluster(client, parts, schema, options.get("progress"))
    return api.fit(cluster, *args, **options)


def transform(
    source: Partitioned,
    binner: Binner,
    output: FrameOutput = "index",
    suffix: str | None = None,
    *,
    dtype: IndexType = pl.UInt32,
) -> dd.DataFrame:
    """Apply `binner` to each partition, lazily. Bins have Arrow types, which can be null."""
    options = {"output": output, "suffix": suffix, "dtype": dtype}
    if isinstance(source, dd.DataFrame):
        meta = _transform_pandas(source._meta, binner, options)
        return source.map_partitions(_transform_pandas, binner, options, meta=meta)
    partitions, schema = _lazy_partitions(source)
    meta = _transform_polars(pl.LazyFrame(schema=schema), binner, options)
    parts = [delayed(_transform_polars)(part, binner, options) for part in partitions]
    return dd.from_delayed(parts, meta, verify_meta=False)


def _lazy_partitions(source: Partitioned) -> tuple[list[Any], pl.Schema]:
    frames = _scan_files(fspath(source)) if isinstance(source, str | PathLike) else source
    if not isinstance(frames, Sequence) or set(map(type, frames)) != {pl.LazyFrame}:
        raise TypeError("`source` must be a Parquet path, a list of LazyFrames or a Dask DataFrame")
    schema = _first_types(map(pl.LazyFrame.collect_schema, frames))
    return [delayed(frame, traverse=False) for frame in frames], schema


def _pandas_schema(source: dd.DataFrame, client: Client) -> pl.Schema:
    """Dask does not know what its object and category columns hold, so the workers look."""
    schema = read_pandas(source._meta).schema
    vague = source.select_dtypes(["object", "category"], exclude="string")
    if len(vague.columns):
        tasks = [delayed(_types_in)(part) for part in vague.to_delayed()]
        found = _first_types(client.gather(client.compute(tasks)))
        schema.update({name: dtype for name, dtype in found.items() if dtype != pl.Null})
    return schema


def _types_in(part: Any) -> pl.Schema:
    schema = read_pandas(part).schema
    return schema if len(part) else pl.Schema(dict.fromkeys(schema, pl.Null))


def _first_types(schemas: Iterator[pl.Schema] | list[pl.Schema]) -> pl.Schema:
    """Each column's type in the first partition where it has one."""
    schemas = iter(schemas)
    found = pl.Schema(next(schemas))
    while pl.Null in found.values() and (schema := next(schemas, None)):
        found.update(
            {name: schema.get(name, dtype) for name, dtype in found.items() if dtype == pl.Null}
        )
    return found


@dataclass
class _Cluster:
    client: Client
    parts: list[Any]
    schema: pl.Schema
    progress: bool | None
    _passes: int = 0

    @property
    def partitions(self) -> int:
        return len(self.parts)

    def scan(self, probe: Probe[Batch, State], columns: list[str]) -> State:
        self._passes += 1
        shared = delayed(probe, traverse=False)
        schema = delayed({name: self.schema[name] for name in columns}, traverse=False)
        level = [
            delayed(_summarise)(shared, schema, part, at) for at, part in enumerate(self.parts)
        ]
        ticks = [delayed(bool)(summary) for summary in level]
        while len(level) > 1:
            starts = range(0, len(level), _MERGED_AT_ONCE)
            level = [delayed(_merge)(shared, *level[at : at + _MERGED_AT_ONCE]) for at in starts]
        futures = self.client.compute([*level, *ticks])
        try:
            with progress_bar(self.progress, self._passes, len(ticks), " partitions") as bar:
                for _ in as_completed(futures[1:], with_results=True):
                    if bar is not None:
                        bar.update()
            return futures[0].result()
        finally:
            self.client.cancel(futures)


def _scan_files(path: str) -> list[pl.LazyFrame]:
    filesystem, pattern = url_to_fs(path)
    is_folder = filesystem.isdir(pattern)
    files = filesystem.find(pattern) if filesystem.exists(pattern) else filesystem.glob(pattern)
    # Writers leave markers such as _SUCCESS and _metadata beside the data.
    files = sorted(file for file in files if not file.rpartition("/")[2].startswith(("_", ".")))
    if not files:
        raise FileNotFoundError(f"no Parquet file matches {path!r}")
    if "://" in path:
        files = list(map(filesystem.unstrip_protocol, files))
    scan = partial(pl.scan_parquet, glob=False, hive_partitioning=is_folder)
    if is_folder:  # One file's path does not settle the types of the keys in it.
        schema = scan(files).collect_schema()
        keys = {name: dtype for name, dtype in schema.items() if f"/{name}=" in files[0]}
        scan = partial(scan, hive_schema=keys or None)
    return list(map(scan, files))


def _summarise(
    probe: Probe[Batch, State], schema: dict[str, pl.DataType], part: Any, number: int
) -> State:
    if isinstance(part, pl.LazyFrame):
        frame = part
    elif len(part):
        frame = read_pandas(part.rename(columns=str)[list(schema)]).lazy()
    else:
        frame = pl.LazyFrame(schema=schema)
    own = frame.collect_schema()
    for name, dtype in schema.items():
        found = own.get(name)
        if found not in (dtype, pl.Null) and not (found and is_text(found) and is_text(dtype)):
            raise TypeError(
                f"{describe(name)} is {found or 'absent'} in partition {number},"
                f" but {dtype} in the first"
            )
    return scan_partition(probe, list(schema), frame.cast(schema), number)  # type: ignore[arg-type]


def _merge(probe: Probe[Batch, State], *summaries: State) -> State:
    return reduce(probe.merge, summaries)


def _transform_polars(part: pl.LazyFrame, binner: Binner, options: dict[str, Any]) -> Any:
    binned = api.transform(part, binner, **options).collect()
    # Labels become pandas' own categories: it cannot read Arrow's back from Parquet.
    columns = {
        column.name: column.to_pandas(
            use_pyarrow_extension_array=column.dtype not in (pl.Enum, pl.Categorical)
        )
        for column in binned
    }
    return pd.DataFrame(columns)


def _transform_pandas(part: Any, binner: Binner, options: dict[str, Any]) -> Any:
    """Only the columns that the Binner reads go through Polars, so the others stay as they are."""
    part = part.rename(columns=str)
    frame = pl.DataFrame(schema=dict.fromkeys(part.columns, pl.Null)).clear(len(part))
    if len(part):
        needed = part.columns.intersection([*binner.columns, *binner.by])
        frame = frame.with_columns(read_pandas(part[needed]))
    binned = _transform_polars(frame.lazy(), binner, options)
    binned.index = part.index
    for name in part.columns.difference(binner.columns if options["suffix"] is None else []):
        binned[name] = part[name].array
    return binned
