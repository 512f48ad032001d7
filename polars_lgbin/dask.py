"""Fit, measure, merge and transform on a `dask.distributed` cluster. It needs the `dask` extra."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from io import StringIO
from os import PathLike, fspath
from typing import Any, TypeAlias, TypeVar

import dask.dataframe as dd
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
from dask.delayed import delayed
from dask.utils import natural_sort_key
from distributed import Client, as_completed, get_client
from fsspec import url_to_fs

from polars_lgbin import api
from polars_lgbin._core.batches import Batch, Probe, progress_bar, scan_partition
from polars_lgbin._core.dtypes import describe, is_text
from polars_lgbin._core.inputs import Columns, columns_come_last
from polars_lgbin._core.pandas import read_pandas, with_declared_categories
from polars_lgbin.binner import Binner
from polars_lgbin.options import FrameOutput, IndexType, record

State = TypeVar("State")
Partitioned: TypeAlias = str | PathLike[str] | Sequence[pl.LazyFrame] | dd.DataFrame

_MERGED_AT_ONCE = 8
# What Dask and pandas call an index that has no name, when they write it to Parquet.
_STORED_INDEX = re.compile(r"__null_dask_index__|__index_level_\d+__")


@columns_come_last
def fit(
    source: Partitioned,
    client: Client | None = None,
    columns: Columns | None = None,
    **options: Any,
) -> Binner:
    """The Binner that `polars_lgbin.fit` would give for all partitions, with its options.

    Parameters
    ----------
    source
        A Parquet file, folder or glob; a list of LazyFrames; or a Dask DataFrame. Each file or
        LazyFrame is one partition. Workers must be able to read them.
    client
        By default, the current one.
    columns
        As in `polars_lgbin.fit`.
    """
    cluster = _cluster(source, client, options.get("progress"))
    if isinstance(source, dd.DataFrame):
        dtypes = zip(cluster.schema, source.dtypes, strict=True)
        options["categorical"] = with_declared_categories(options.get("categorical"), dtypes)
    return api.fit(cluster, columns, **options)


def measure(
    source: Partitioned, binner: Binner, *args: Any, client: Client | None = None, **options: Any
) -> Binner:
    """What `binner.measure` would give for all partitions, with its options, in one pass.

    `source` and `client` are as in `fit`. An expression must read each row by itself.
    """
    return api.check_binner(binner).measure(_cluster(source, client, None), *args, **options)


def merge(
    source: Partitioned, binner: Binner, *args: Any, client: Client | None = None, **options: Any
) -> Binner:
    """What `binner.merge` would give for all partitions, with its options. See `measure`."""
    return api.check_binner(binner).merge(_cluster(source, client, None), *args, **options)


def transform(
    source: Partitioned,
    binner: Binner,
    output: FrameOutput = "index",
    suffix: str | None = None,
    *,
    dtype: IndexType = pl.UInt32,
) -> dd.DataFrame:
    """Apply `binner` to each partition, lazily. Bins have Arrow types, which can be null.

    An interval comes as a column for each field, such as `x_bin`, `x_left` and `x_right`.
    """
    options = {"output": output, "suffix": suffix, "dtype": dtype}
    if isinstance(source, dd.DataFrame):
        meta = _transform_pandas(source._meta, binner, options)
        return source.map_partitions(_transform_pandas, binner, options, meta=meta)
    partitions, schema = _lazy_partitions(source)
    meta = _transform_polars(pl.LazyFrame(schema=schema), binner, options)
    parts = [delayed(_transform_polars)(part, binner, options) for part in partitions]
    return dd.from_delayed(parts, meta, verify_meta=False)


@record
class ParquetFile:
    """One file of a data set.

    Workers plan its scan, as a plan cannot pass between versions of Polars.
    """

    path: str
    keys: pl.DataFrame
    """One row, with the keys of the `key=value` folders that the file is in."""

    def scan(self) -> pl.LazyFrame:
        # Polars would also take keys from the folders above the data set.
        frame = pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
        stored = frame.collect_schema()
        return frame.with_columns(
            pl.lit(key).first() for key in self.keys if key.name not in stored
        )


def _cluster(source: Partitioned, client: Client | None, progress: bool | None) -> "_Cluster":
    client = client or get_client()
    if isinstance(source, dd.DataFrame):
        return _Cluster(client, source.to_delayed(), _pandas_schema(source, client), progress)
    parts, stored = _lazy_partitions(source)
    schema = pl.Schema({name: stored[name] for name in stored if not _STORED_INDEX.fullmatch(name)})
    return _Cluster(client, parts, schema, progress)


def _lazy_partitions(source: Partitioned) -> tuple[list[Any], pl.Schema]:
    if isinstance(source, str | PathLike):
        parts: list[Any] = list_files(fspath(source))
    elif isinstance(source, Sequence) and set(map(type, source)) == {pl.LazyFrame}:
        parts = list(source)
    else:
        raise TypeError("`source` must be a Parquet path, a list of LazyFrames or a Dask DataFrame")
    schema = _first_types(_scan(part).collect_schema() for part in parts)
    return [delayed(part, traverse=False) for part in parts], schema


def _scan(part: pl.LazyFrame | ParquetFile) -> pl.LazyFrame:
    return part.scan() if isinstance(part, ParquetFile) else part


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
    """Partitions on a cluster, as a `Source`.

    Workers run each pass's probe, and merge its states.
    """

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


def _summarise(
    probe: Probe[Batch, State], schema: dict[str, pl.DataType], part: Any, number: int
) -> State:
    if isinstance(part, pl.LazyFrame | ParquetFile):
        frame = _scan(part)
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


def _transform_polars(
    part: pl.LazyFrame | ParquetFile, binner: Binner, options: dict[str, Any]
) -> Any:
    binned = _to_pandas(_transform_flat(_scan(part), binner, options))
    if index := list(filter(_STORED_INDEX.fullmatch, binned.columns)):
        return binned.set_index(index).rename_axis([None] * len(index))
    return binned


def _transform_flat(part: pl.LazyFrame, binner: Binner, options: dict[str, Any]) -> pl.DataFrame:
    """Transform, and unnest intervals, since pandas cannot read a struct from Parquet."""
    binned = api.transform(part, binner, **options).collect()
    if options["output"] != "interval":
        return binned
    names = [name + (options["suffix"] or "") for name in binner.columns]
    return binned.unnest([name for name in names if binned[name].dtype == pl.Struct], separator="_")


def _to_pandas(frame: pl.DataFrame) -> Any:
    # Dask must know a column's categories ahead, and only an Enum's are known. Those become pandas'
    # own, as it cannot read Arrow's back from Parquet.
    columns = {
        column.name: column.to_pandas(use_pyarrow_extension_array=column.dtype != pl.Enum)
        for column in frame.cast({pl.Categorical: pl.String})
    }
    return pd.DataFrame(columns)


def _transform_pandas(part: Any, binner: Binner, options: dict[str, Any]) -> Any:
    """Only the columns that the Binner reads go through Polars, so the others stay as they are."""
    part = part.rename(columns=str)
    frame = pl.DataFrame(schema=dict.fromkeys(part.columns, pl.Null)).clear(len(part))
    if len(part):
        needed = part.columns.intersection([*binner.columns, *binner.by])
        frame = frame.with_columns(read_pandas(part[needed]))
    binned = _to_pandas(_transform_flat(frame.lazy(), binner, options))
    binned.index = part.index
    for name in part.columns.difference(binner.columns if options["suffix"] is None else []):
        binned[name] = part[name].array
    return binned


def list_files(path: str) -> list[ParquetFile]:
    """The files of a folder or a glob, or a single one, in the order that Dask reads them."""
    filesystem, root = url_to_fs(path)

    def listing(source: Any, **options: Any) -> ds.FileSystemDataset:
        return ds.dataset(source, filesystem=filesystem, format="parquet", **options)

    matches = [root] if filesystem.exists(root) else filesystem.glob(root)
    found = {
        file
        for match in matches
        if _hidden_parts(match) <= _hidden_parts(root)
        # With a schema given, PyArrow lists a folder without opening a file.
        for file in (
            listing(match, schema=pa.schema([])).files if filesystem.isdir(match) else [match]
        )
    }
    files = sorted(sorted(found), key=natural_sort_key)
    # An empty file is a writer's marker. Any other that is not Parquet must fail when it is read.
    files = [file for file, size in zip(files, filesystem.sizes(files), strict=True) if size]
    if not files:
        raise FileNotFoundError(f"no Parquet file matches {path!r}")
    keys = pl.DataFrame()
    if filesystem.isdir(root):
        keys = _keys([file.removeprefix(root.rstrip("/")) for file in files])
    if "://" in path:
        files = list(map(filesystem.unstrip_protocol, files))
    return [ParquetFile(file, keys.slice(at, 1)) for at, file in enumerate(files)]


def _hidden_parts(path: str) -> int:
    """Count the names in a path that start with `_` or a dot.

    PyArrow skips those, so our wildcards do.
    """
    return len(re.findall("/[_.]", path))


def _keys(paths: list[str]) -> pl.DataFrame:
    """The folder keys of each path, as a row.

    PyArrow parses them, and Polars infers their types.
    """
    names = dict.fromkeys(
        name for path in paths for name in re.findall("/([^/=]+)=[^/]*(?=/)", path)
    )
    if not names:
        return pl.DataFrame()
    partitioning = ds.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    rows = [ds.get_partition_keys(partitioning.parse(path)) for path in paths]
    text = pl.DataFrame(rows, dict.fromkeys(names, pl.String)).write_csv()
    return pl.read_csv(StringIO(text), try_parse_dates=True, infer_schema_length=None)
