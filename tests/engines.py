"""Load a frame into each real SQL engine, and run a query there."""

import os
import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import polars as pl
import psycopg
import pytest

POSTGRES_TYPES = {
    pl.Boolean: "boolean",
    pl.Float32: "real",
    pl.Float64: "double precision",
    pl.Int64: "bigint",
    pl.Decimal: "numeric",
    pl.Date: "date",
    pl.Datetime: "timestamptz",
    pl.Time: "time",
    pl.Duration: "interval",
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def in_duckdb(table, frame, query):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.register("arrow_rows", frame.to_arrow())
        connection.execute(f"CREATE TABLE {quoted(table)} AS FROM arrow_rows")
        return connection.execute(query).fetchall()


def in_sqlite(table, frame, query):
    stored = frame.with_columns(
        pl.col(pl.Date).cast(pl.String),
        pl.col(pl.Time).dt.to_string("%H:%M:%S%.f"),
        pl.selectors.datetime(time_zone="*").dt.to_string("%Y-%m-%dT%H:%M:%S%.f%:z"),
        pl.selectors.datetime(time_zone=None).dt.to_string("%Y-%m-%d %H:%M:%S%.f"),
        pl.selectors.duration().dt.total_microseconds() / 1e6,
        pl.selectors.decimal().cast(pl.Float64),
    )
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(
            f"CREATE TABLE {quoted(table)} ({', '.join(map(quoted, frame.columns))})"
        )
        marks = ", ".join("?" * frame.width)
        connection.executemany(f"INSERT INTO {quoted(table)} VALUES ({marks})", stored.rows())
        return connection.execute(query).fetchall()


def in_postgres(port, table, frame, query):
    columns = (f"{quoted(c.name)} {POSTGRES_TYPES.get(c.dtype.base_type(), 'text')}" for c in frame)
    with psycopg.connect(host="127.0.0.1", port=port, user="postgres") as connection:
        connection.execute(f"CREATE TEMPORARY TABLE {quoted(table)} ({', '.join(columns)})")
        with connection.cursor().copy(f"COPY {quoted(table)} FROM STDIN") as copy:
            for row in frame.rows():
                copy.write_row(row)
        return connection.execute(query).fetchall()


@contextmanager
def postgres_server():
    """Start a throwaway server on loopback, and give its port."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), shutil.which("pg_ctl")]
    if not found[0]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no PostgreSQL server is installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def control(*arguments):
            command = [found[0], "--silent", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True)

        control("init", "-o", "-U postgres -A trust -E UTF8 --no-locale --no-sync")
        settings = f"-p {port} -h 127.0.0.1 -k '' -F -c timezone=UTC -c jit=off"
        control("start", "-l", f"{folder}/log", "-o", settings)
        try:
            yield port
        finally:
            control("stop", "-m", "immediate")
