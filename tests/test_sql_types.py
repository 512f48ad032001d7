"""Tables with each engine's own types, read into Polars as a user would."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest
from engines import DIALECTS, assert_same_bins, connected, engine_fixture

from polars_lgbin import Binner

engine = engine_fixture()
duckdb = engine_fixture("duckdb")
postgres = engine_fixture("postgresql")
sqlite = engine_fixture("sqlite")

UNSUITED = "column 'x' does not suit its bins"
KINDS = {
    "text": ["1", "2"],
    "numbers": [1.0, 2.0],
    "dates": [date(2024, 1, 1), date(2024, 1, 2)],
    "durations": [timedelta(1), timedelta(2)],
    "times": [datetime(1, 1, 1, hour).time() for hour in (1, 2)],
}


def fit(values, **options):
    return pl.DataFrame({"x": values}).lgbin.fit(min_data_in_bin=1, **options)


def assert_fails(engine, binner, message=UNSUITED):
    query = binner.to_sql("t", engine.dialect)
    with pytest.raises(Exception, match=message.replace("'", "'+")):
        engine.rows(query)


def test_a_collation_joins_no_categories_or_segments(engine):
    collation = "NOCASE"
    if engine.dialect == "postgresql":
        engine.connection.execute(
            "CREATE COLLATION nocase (provider=icu, locale='und-u-ks-level2', deterministic=false)"
        )
    frame = engine.column(f"TEXT COLLATE {collation}", "'a'", "'a'", "'A'")
    assert assert_same_bins(engine, frame.lgbin.fit("x"), frame) == [1, 1, 2]
    by_x = frame.lgbin.fit("id", by="x").with_bounds("id", [-1], segment="A")
    found = engine.rows(by_x.to_sql("t", engine.dialect, suffix="_bin"))
    assert sorted(found) == [(0, "a", 0), (1, "a", 0), (2, "A", 1)]


def test_a_default_collation_in_duckdb():
    with connected("duckdb") as engine:
        engine.connection.execute("SET default_collation = 'nocase.noaccent'")
        frame = engine.column("TEXT", "'a'", "'a'", "'A'", "'á'")
        assert assert_same_bins(engine, frame.lgbin.fit("x"), frame) == [1, 1, 2, 3]


def test_padded_text(postgres):
    frame = postgres.column("char(3)", "'NY'", "'NY'", "'LAX'")
    assert assert_same_bins(postgres, frame.lgbin.fit("x"), frame) == [1, 1, 2]
    assert assert_same_bins(postgres, fit(["NY"]), frame) == [0, 0, 0]


def test_enums_and_domains(postgres):
    postgres.connection.execute("CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN age AS int")
    assert assert_same_bins(postgres, fit(["ok"]), postgres.column("mood", "'ok'")) == [1]
    assert assert_same_bins(postgres, fit([1, 3]), postgres.column("age", "3")) == [1]


@pytest.mark.parametrize("read_as", [pl.Float64, pl.Float32])
def test_reals(postgres, read_as):
    frame = postgres.column("real", "0.1", "0.1", "-99.9", "0.7").cast({"x": read_as})
    as_categories = frame.lgbin.fit("x", categorical="x")
    assert assert_same_bins(postgres, as_categories, frame) == [1, 1, 2, 3]
    edited = frame.lgbin.fit("x", special_values=[-99.9]).with_bounds("x", [0.1])
    assert assert_same_bins(postgres, edited, frame) == [0, 0, 2, 1]


def test_text_that_duckdb_reads_as_booleans(duckdb, tmp_path):
    (path := tmp_path / "t.csv").write_text("x\nyes\nno\nyes\n")
    duckdb.create(f"AS FROM '{path}'")
    assert_fails(duckdb, pl.read_csv(path).lgbin.fit(), f"{UNSUITED}.*text.*BOOLEAN")


@pytest.mark.parametrize("zone", ["Z", "+00", "+0000", "+00:00", "-0330", "+05", " +05:45"])
def test_offsets_in_sqlite(sqlite, zone):
    texts = (f"'2024-01-01 {hour:02}:00:00.25{zone}'" for hour in range(24))
    frame = sqlite.column("TEXT", *texts)
    frame = frame.with_columns(pl.col("x").str.to_datetime("%Y-%m-%d %H:%M:%S%.f%#z"))
    binner = frame.lgbin.fit("x").with_bounds("x", frame["x"][[3, 12]])
    assert assert_same_bins(sqlite, binner, frame) == [0] * 4 + [1] * 9 + [2] * 11


@pytest.mark.parametrize(
    "value",
    ["''", "'now'", "'01/02/2024'", "'2024-02-30'", "'12:00'", "'2024-01-01 12:00:00 CET'", "17e8"],
)
def test_what_is_no_date_in_sqlite(sqlite, value):
    sqlite.column("", value)
    assert_fails(sqlite, fit(KINDS["dates"]))


@pytest.mark.parametrize("sql_type", ["DATE", "TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_NS"])
def test_infinite_dates(duckdb, sql_type):
    frame = duckdb.column(sql_type, "'-infinity'", "'2024-01-02'", "'infinity'")
    binner = Binner.from_bounds({"x": [date(2024, 1, 1), date(2024, 1, 3)]})
    assert assert_same_bins(duckdb, binner, frame) == [0, 1, 2]


def test_intervals_of_months_and_years(engine):
    if engine.dialect == "sqlite":
        frame = engine.column("", "365 * 86400", "366 * 86400.0")
        frame = frame.with_columns(x=pl.duration(seconds="x"))
    else:
        frame = engine.column("INTERVAL", "'1 year'", "'1 year 1 month'")
    binner = fit(KINDS["durations"]).with_bounds("x", frame["x"])
    assert assert_same_bins(engine, binner, frame) == [0, 1]


def test_a_zone_on_one_side_only(engine):
    naive = pl.Series([datetime(2024, 7, 1), datetime(2024, 7, 2)])
    engine.column("TIMESTAMP", "'2024-07-02 00:00:00'")
    assert_fails(engine, fit(naive.dt.replace_time_zone("Europe/Oslo")))
    assert engine.rows(fit(naive.dt.replace_time_zone("UTC")).to_sql("t", engine.dialect)) == [(1,)]


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_a_session_in_another_zone(dialect):
    with connected(dialect) as engine:
        engine.connection.execute("SET TimeZone = 'Asia/Kolkata'")
        frame = engine.column("TIMESTAMPTZ", "'2024-01-01 00:00:00Z'", "'2024-01-01 00:01:00Z'")
        bound = datetime(2024, 1, 1, tzinfo=UTC)
        binner = frame.lgbin.fit("x").with_bounds("x", frame["x"][:1])
        assert assert_same_bins(engine, binner, frame) == [0, 1]
        assert_fails(engine, Binner.from_bounds({"x": [bound.replace(tzinfo=None)]}))


@pytest.mark.parametrize("fitted", KINDS)
def test_another_kind_fails_unless_it_is_blank(engine, fitted):
    frame = pl.DataFrame({"id": [0, 1], "x": KINDS[fitted]})
    binners = [frame.lgbin.fit("x", missing="bin"), frame.lgbin.fit("x", categorical="x")]
    by_x = frame.with_columns(y=1).lgbin.fit("y", by="x", unseen="overall")
    # SQLite stores dates and times as text, and durations as numbers.
    alike = [{"text", "dates"}, {"text", "times"}, {"numbers", "durations"}]
    for kind in KINDS.keys() - {fitted}:
        other = frame.with_columns(x=pl.Series(KINDS[kind]), y=1)
        if engine.dialect != "sqlite" or {kind, fitted} not in alike:
            engine.load(other)
            for binner in (*binners, by_x):
                assert_fails(engine, binner)
        engine.load(blank := other.with_columns(other["x"].clear(2)))
        for binner in (*binners, by_x):
            assert_same_bins(engine, binner, blank)


@pytest.mark.parametrize("output", ["index", "label"])
def test_plain_bounds_suit_any_numeric_or_temporal_column(engine, output):
    binner = Binner.from_bounds({"x": [0.5, 3600, 86_400, 1_704_067_200]}, left_closed=True)
    binner = binner.with_merged("x", [1, None])
    columns = [[0, 3600], [Decimal("0.50"), Decimal("0.49")]]
    if engine.dialect != "sqlite":
        columns += [[True, False], KINDS["dates"], KINDS["durations"], KINDS["times"]]
    for values in columns:
        engine.load(pl.DataFrame({"id": [0, 1, 2], "x": [*values, None]}))
        assert_same_bins(engine, binner, engine.read(), output=output)


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_decimals_beyond_a_float(dialect):
    with connected(dialect) as engine:
        frame = engine.column("DECIMAL(38, 20)", "'18'", "'18.00000000000000000001'", "'0.1'")
        fitted = frame.lgbin.fit("x").with_bounds("x", [0.1, 18])
        assert assert_same_bins(engine, fitted, frame) == [1, 2, 0]
        assert assert_same_bins(engine, Binner.from_bounds({"x": [0.1]}), frame) == [1, 1, 0]
        assert_fails(engine, Binner.from_bounds({"x": [18]}), "column 'x' holds a decimal of over")


def test_names_that_differ_in_case(duckdb):
    frame = pl.DataFrame({"x": [1, 9], "X": [9, 1]})
    for dialect in ("duckdb", "sqlite"):
        with pytest.raises(ValueError, match="cannot tell column 'x' from 'X'"):
            frame.lgbin.fit().to_sql("t", dialect)
    duckdb.load(frame)
    assert_fails(duckdb, frame.lgbin.fit("X"), "No matching columns.*X")


def test_names_in_postgres(postgres):
    frame = pl.DataFrame({"id": [0, 1], "x": [1, 9], "X": [9, 1]})
    postgres.load(frame)
    assert_same_bins(postgres, Binner.from_bounds({"x": [5], "X": [5]}), frame)
    with pytest.raises(ValueError, match=r"cannot tell column.*another `suffix`"):
        Binner.from_bounds({"x" * 63: [5]}).to_sql("t", "postgresql", suffix="_bin")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_empty_name(dialect):
    with pytest.raises(ValueError, match="column '', whose name is empty"):
        pl.DataFrame({"": [1, 2], "x": [1, 2]}).lgbin.fit().to_sql("t", dialect)


def test_a_column_with_a_name_that_the_query_uses(engine):
    frame = pl.DataFrame({"x": [5], "lgbin:0": [0], "lgbin:1": [0], "layer": [0], "source": [0]})
    frame = frame.with_columns(sought=0, reached=0, stride=0, place=0)
    query = Binner.from_bounds({"x": [1]}).to_sql("t", engine.dialect, suffix="_bin")
    assert engine.run("t", frame, query) == [(5, *[0] * 8, 1)]
