"""The files of a Parquet data set, as partitions for a cluster. It needs the `dask` extra."""

import re
from dataclasses import dataclass
from io import StringIO
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
from dask.utils import natural_sort_key
from fsspec import url_to_fs


@dataclass(frozen=True, eq=False)
class ParquetFile:
    """Workers plan the scan themselves, as a plan does not pass between versions of Polars."""

    path: str
    keys: pl.DataFrame
    """One row, from the `key=value` folders that the file is in."""

    def scan(self) -> pl.LazyFrame:
        # Polars would also take keys from the folders above the data set.
        frame = pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
        stored = frame.collect_schema()
        return frame.with_columns(
            pl.lit(key).first() for key in self.keys if key.name not in stored
        )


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
    """PyArrow passes over names that start with `_` or a dot. So does a wildcard."""
    return len(re.findall("/[_.]", path))


def _keys(paths: list[str]) -> pl.DataFrame:
    """A row for each path. PyArrow parses them, and Polars infers the types from all together."""
    names = dict.fromkeys(
        name for path in paths for name in re.findall("/([^/=]+)=[^/]*(?=/)", path)
    )
    if not names:
        return pl.DataFrame()
    partitioning = ds.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    rows = [ds.get_partition_keys(partitioning.parse(path)) for path in paths]
    text = pl.DataFrame(rows, dict.fromkeys(names, pl.String)).write_csv()
    return pl.read_csv(StringIO(text), try_parse_dates=True, infer_schema_length=None)
