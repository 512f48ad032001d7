"""Load a frame into each real SQL engine, and run a query there."""

import importlib.util
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing, contextmanager
from functools import cache
from io import BytesIO
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import polars as pl
import psycopg
import pytest

DIALECTS = ["duckdb", "sqlite", "postgresql", "spark", "clickhouse"]
ALL_DIALECTS = [*DIALECTS, "databricks", "snowflake", "bigquery"]
POSTGRES_TYPES = {
    pl.Boolean: "boolean",
    pl.Float32: "real",
    pl.Float64: "double precision",
    pl.Int32: "integer",
    pl.Int64: "bigint",
    pl.Decimal: "numeric",
    pl.Date: "date",
    pl.Datetime: "timestamptz",
    pl.Time: "time",
    pl.Duration: "interval",
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Engine:
    """A connection. Making a table replaces any of that name."""

    lacks = ()
    """The types of column that it has no counterpart for."""
    has_nanoseconds = True

    def __init__(self, connection):
        self.connection = connection

    def execute(self, statement):
        return self.connection.execute(statement)

    def rows(self, query):
        return self.execute(query).fetchall()

    def holdable(self, frame):
        return frame.drop(pl.selectors.by_dtype(self.lacks))

    def run(self, table, frame, query):
        self.load(frame, table)
        return self.rows(query)

    def create(self, columns, table="t"):
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
        self.connection.execute(f"CREATE TABLE {quoted(table)} {columns}")

    def column(self, sql_type, *values):
        """Make `t` with a column `x` of these values, spelt in SQL, and read it."""
        self.create(f"(id INTEGER, x {sql_type})")
        for at, value in enumerate(values):
            self.connection.execute(f"INSERT INTO t VALUES ({at}, {value})")
        return self.read()

    def read(self):
        return pl.read_database("SELECT * FROM t", self.connection, infer_schema_length=None)


class DuckDB(Engine):
    dialect = "duckdb"

    def load(self, frame, table="t"):
        self.connection.register("arrow_rows", frame.to_arrow())
        self.create("AS FROM arrow_rows", table)

    def read(self):
        """Polars cannot take an INTERVAL from Arrow, so that goes through Python."""
        table = self.connection.table("t")
        if "INTERVAL" in table.types:
            return pl.DataFrame(table.fetchall(), table.columns, orient="row")
        return table.pl()


class SQLite(Engine):
    dialect = "sqlite"

    def load(self, frame, table="t"):
        stored = frame.with_columns(
            pl.col(pl.Date).cast(pl.String),
            pl.col(pl.Time).dt.to_string("%H:%M:%S%.f"),
            pl.selectors.datetime(time_zone="*").dt.to_string("%Y-%m-%dT%H:%M:%S%.f%:z"),
            pl.selectors.datetime(time_zone=[None]).dt.to_string("%Y-%m-%d %H:%M:%S%.f"),
            pl.selectors.duration().dt.total_microseconds() / 1e6,
            pl.selectors.decimal().cast(pl.Float64),
        )
        self.create(f"({', '.join(map(quoted, frame.columns))})", table)
        marks = ", ".join("?" * frame.width)
        self.connection.executemany(f"INSERT INTO {quoted(table)} VALUES ({marks})", stored.rows())


class Postgres(Engine):
    dialect = "postgresql"
    has_nanoseconds = False

    def load(self, frame, table="t"):
        naive = frame.select(pl.selectors.datetime(time_zone=[None])).columns
        types = (
            "timestamp" if name in naive else POSTGRES_TYPES.get(dtype.base_type(), "text")
            for name, dtype in frame.schema.items()
        )
        columns = map("{} {}".format, map(quoted, frame.columns), types)
        self.create(f"({', '.join(columns)})", table)
        with self.connection.cursor().copy(f"COPY {quoted(table)} FROM STDIN") as copy:
            for row in frame.rows():
                copy.write_row(row)


class FromFiles(Engine):
    """It loads each frame from a new Parquet file, under plain names."""

    def __init__(self, connection, folder):
        super().__init__(connection)
        self.paths = (f"{folder}/{number}.parquet" for number in count())

    def written(self, frame):
        path = next(self.paths)
        frame.rename({name: f"c{at}" for at, name in enumerate(frame.columns)}).write_parquet(path)
        return path


class Spark(FromFiles):
    dialect = "spark"
    lacks = (pl.Time,)
    has_nanoseconds = False

    def execute(self, statement):
        return self.connection.sql(statement)

    def rows(self, query):
        return list(map(tuple, self.execute(query).collect()))

    def load(self, frame, table="t"):
        frame = frame.with_columns(pl.selectors.datetime().dt.cast_time_unit("us"))
        path = self.written(frame.with_columns(pl.selectors.duration().dt.total_microseconds()))
        columns = (
            f"c{at} * INTERVAL 1 MICROSECOND" if dtype == pl.Duration else f"c{at}"
            for at, dtype in enumerate(frame.dtypes)
        )
        rows = self.connection.read.parquet(path).selectExpr(*columns).toDF(*frame.columns)
        rows.createOrReplaceTempView(f"`{table}`")


class ClickHouse(FromFiles):
    dialect = "clickhouse"
    lacks = (pl.Time, pl.Duration)

    def execute(self, statement):
        return self.connection.query(statement, "ArrowStream")

    def rows(self, query):
        found = self.execute(query).bytes()
        return pl.read_ipc_stream(BytesIO(found)).rows() if found else []

    def load(self, frame, table="t"):
        names = (quoted(name).replace("\\", "\\\\") for name in frame.columns)
        columns = ", ".join(f"c{at} AS {name}" for at, name in enumerate(names))
        rows = f"SELECT {columns} FROM file('{self.written(frame)}')"
        self.execute(f"CREATE OR REPLACE TABLE {quoted(table)} ENGINE = Memory AS {rows}")


def required(module, program=sys.executable):
    """Import a part of the `engines` extra. The run that CI keeps for them cannot skip it."""
    if not (importlib.util.find_spec(module) and shutil.which(program)):
        stop = pytest.fail if os.environ.get("LGBIN_ENGINES") else pytest.skip
        stop('Spark and ClickHouse need `pip install ".[engines]"`, and Spark needs Java')
    return importlib.import_module(module)


@cache
def spark_session():
    """One for each process, as it is slow to start. Java ends when the process does."""
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.master": "local[1]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
    }
    with warnings.catch_warnings(action="ignore"):
        required("pyspark", "java")
        from pyspark.sql import SparkSession

        return SparkSession.builder.config(map=settings).getOrCreate()


@contextmanager
def connected(dialect):
    if dialect == "spark":
        with TemporaryDirectory() as folder:
            yield Spark(spark_session(), folder)
    elif dialect == "clickhouse":
        with TemporaryDirectory() as folder, closing(required("chdb").connect()) as connection:
            connection.query("SET session_timezone = 'UTC'")
            yield ClickHouse(connection, folder)
    elif dialect == "duckdb":
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            connection.execute("SET TimeZone = 'UTC'")
            yield DuckDB(connection)
    elif dialect == "sqlite":
        with closing(sqlite3.connect(":memory:")) as connection:
            yield SQLite(connection)
    else:
        with (
            postgres_server() as port,
            psycopg.connect(
                host="127.0.0.1", port=port, user="postgres", autocommit=True
            ) as connection,
        ):
            yield Postgres(connection)


def engine_fixture(*dialects):
    @pytest.fixture(scope="module", params=dialects or DIALECTS)
    def engine(request):
        with connected(request.param) as engine:
            yield engine

    return engine


def assert_same_bins(engine, binner, frame, table="t", output="index"):
    """`frame` is what `table` holds, and its `id` counts its rows."""
    found = engine.rows(binner.to_sql(table, engine.dialect, output=output, keep=["id"]))
    found = sorted((row[0], *row[1 + len(binner.by) :]) for row in found)
    expected = binner.transform(frame, output).select("id", *binner).rows()
    for got, row in zip(found, expected, strict=True):
        assert got == row, f"{engine.dialect} gives {got}, not {row}, for {frame.row(row[0])}"
    return [row[1] for row in found]


@contextmanager
def postgres_server():
    """Start a throwaway server on loopback, and give its port."""
    found = [shutil.which("pg_ctl"), *Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")]
    found = [path for path in found if path]
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no PostgreSQL server is installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def control(*arguments):
            command = [found[0], "--silent", "-D", f"{folder}/data", *arguments]
            variables = os.environ | {"LD_PRELOAD": ""}  # It hangs under our sanitizer.
            subprocess.run(command, user=user, cwd=folder, env=variables, check=True)

        control("init", "-o", "-U postgres -A trust -E UTF8 --no-locale --no-sync")
        settings = f"-p {port} -h 127.0.0.1 -k '' -F -c timezone=UTC"
        control("start", "-l", f"{folder}/log", "-o", settings)
        try:
            yield port
        finally:
            control("stop", "-m", "immediate")
