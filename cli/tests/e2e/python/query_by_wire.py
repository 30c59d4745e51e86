"""Queries with PostgreSQL's clients for Python: query_by_wire.py SCENARIO URL."""

import asyncio
import subprocess
import sys
import threading
import time
from datetime import UTC, date, datetime, timedelta
from datetime import time as clock
from decimal import Decimal

import psycopg
from psycopg import errors
from pytest import raises

ENDLESS = "SELECT count(*) FROM generate_series(1, 1000000000000) t (n) WHERE md5(n::text) = ''"
VALUES = [
    True,
    -7,
    2**40,
    1e-7,
    Decimal("-12345678901234567890123456789012.340"),
    "it's \\ é; --",
    b"\x00\xff",
    date(1969, 12, 31),
    clock(9, 30, 0, 5),
    datetime(2031, 5, 17, 9, 30, 0, 125),
    datetime(1931, 5, 17, 9, 30, tzinfo=UTC),
    timedelta(days=-3, seconds=5),
    [1, None, 3],
    None,
]


def values(url: str) -> None:
    with psycopg.connect(url) as connection:
        for binary, placeholder in [(False, "%t"), (True, "%b")]:
            query = "SELECT " + ", ".join([placeholder] * len(VALUES))
            row = connection.execute(query, VALUES, binary=binary).fetchone()
            assert list(row) == VALUES, row
            texts = connection.execute("""SELECT ARRAY['a b', '', 'NULL', '"\\']""", binary=binary)
            assert texts.fetchone() == (["a b", "", "NULL", '"\\'],)
        query = "SELECT id FROM orders WHERE city = ANY(%s) AND day >= %s ORDER BY id LIMIT %s"
        found = connection.execute(query, [["Oslo", "a,b"], "2031-05-18", "5"], prepare=True)
        assert found.fetchall() == [(2,)]


def described(url: str) -> None:
    """asyncpg encodes each value by the type that the server describes for it."""
    import asyncpg

    async def ask() -> None:
        connection = await asyncpg.connect(url)
        types = "bool int bigint float8 numeric(35,3) varchar(20) bytea date time timestamp(6)"
        casts = [*types.split(), "timestamp with time zone", "interval", "text[]", "text"]
        query = "SELECT " + ", ".join(f"${place}::{it}" for place, it in enumerate(casts, 1))
        given = [*VALUES[:-2], ["a", None], None]
        assert list(await connection.fetchrow(query, *given)) == given
        query = """SELECT count(*), max(a.id)::text, 1, '1'::int, a.city, b.city, $1::date
            FROM orders a, orders b WHERE a.total > $2 GROUP BY 5, 6"""
        names = [column.name for column in (await connection.prepare(query)).get_attributes()]
        assert names == ["count", "max", "?column?", "int4", "city", "city", "date"], names
        row = await connection.fetchrow("SELECT -id, *, upper(city) FROM orders")
        assert list(row.keys()) == ["?column?", "id", "city", "total", "day", "upper"], row

    asyncio.run(ask())


def sessions(url: str) -> None:
    with psycopg.connect(url) as connection:
        for statement, error in [
            ("DELETE FROM orders", errors.ReadOnlySqlTransaction),
            ("SELECT * FROM logs", errors.InsufficientPrivilege),
            ("SELECT * FROM generate_series(1, 1001)", errors.ProgramLimitExceeded),
            ("SET TIME ZONE 'Asia/Tokyo'", errors.InvalidParameterValue),
            (f"SET LOCAL statement_timeout = 200; {ENDLESS}", errors.QueryCanceled),
        ]:
            with raises(error):
                connection.execute(statement)
            with raises(errors.InFailedSqlTransaction):
                connection.execute("SELECT 1")
            connection.rollback()

        has_ended = threading.Event()

        def cancel() -> None:
            while not has_ended.wait(0.2):
                connection.cancel_safe()

        connection.autocommit = True
        canceller = threading.Thread(target=cancel)
        canceller.start()
        with raises(errors.QueryCanceled, match="as its client asked"):
            connection.execute(ENDLESS)
        has_ended.set()
        canceller.join()
        assert connection.execute("SELECT current_user").fetchone() == ("ada",)


def settings(url: str) -> None:
    with psycopg.connect(url, autocommit=True, options="-c statement_timeout=50000") as connection:
        for statements in [
            "BEGIN; SET statement_timeout = 1; ROLLBACK",
            "SET statement_timeout = 1; RESET statement_timeout",
            "SET statement_timeout = 1; DISCARD ALL",
        ]:
            connection.execute(statements)
            assert connection.execute("SHOW statement_timeout").fetchone() == ("50000",), statements
        query = """SELECT has_table_privilege('orders', 'select'),
            has_table_privilege('logs', 'select'), 'orders'::regclass::text,
            'abcdef'::pg_catalog.varchar(3), 'abc'::"char" """
        assert connection.execute(query).fetchone() == (True, False, "orders", "abc", "a")


def repeatable(url: str, *add_a_row: str) -> None:
    with psycopg.connect(url) as pinned, psycopg.connect(url) as usual:
        pinned.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ

        def counts() -> list[int]:
            query = "SELECT count(*) FROM orders"
            return [it.execute(query).fetchone()[0] for it in (pinned, usual)]

        assert counts() == [3, 3]
        subprocess.run(add_a_row, check=True, capture_output=True)
        assert counts() == [3, 4]


def frames(url: str) -> None:
    import pandas
    import sqlalchemy

    for driver in ["psycopg", "psycopg2"]:
        engine = sqlalchemy.create_engine(url.replace("postgresql", f"postgresql+{driver}", 1))
        inspector = sqlalchemy.inspect(engine)
        assert inspector.get_table_names() == ["orders"]
        assert inspector.get_view_names() == ["big_orders"]
        assert "total > 5" in inspector.get_view_definition("big_orders")
        table = pandas.read_sql_table("orders", engine).set_index("id")
        assert table.loc[1].tolist() == ["Oslo", 7.5, pandas.Timestamp("2031-05-17")], table
        query = sqlalchemy.text("SELECT city, sum(total) AS t FROM orders WHERE id < :n GROUP BY 1")
        frame = pandas.read_sql(query, engine, params={"n": 3})
        assert frame.to_dict("records") == [{"city": "Oslo", "t": 9.5}], frame


def revoked(url: str, *disable: str) -> None:
    with psycopg.connect(url, autocommit=True) as connection:
        subprocess.run(disable, check=True, capture_output=True)
        deadline = time.monotonic() + 60
        with raises(errors.InvalidPassword):
            while time.monotonic() < deadline:
                connection.execute("SELECT 1")


SCENARIOS = {
    it.__name__: it for it in [values, described, sessions, settings, repeatable, frames, revoked]
}
SCENARIOS[sys.argv[1]](*sys.argv[2:])
print("null")
