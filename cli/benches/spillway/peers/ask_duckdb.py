"""Times DuckDB on a snapshot, and prints the query's seconds and rows as JSON.

Usage: ask_duckdb.py SNAPSHOT MEMORY QUERY
"""

import json
import re
import sys
import time
from decimal import Decimal

import duckdb

# As Spillway's view does, this sorts only the rows that share an id with a wanted one.
UNIQUE_EVENTS = re.compile(r"unique_events WHERE (.+)")
FIRST_COPIES = r"""(
    SELECT * FROM events WHERE event_id IN (SELECT event_id FROM events WHERE \1)
    QUALIFY row_number() OVER (
        PARTITION BY date, event_id, producer ORDER BY received_at, log_partition, log_offset
    ) = 1
) WHERE \1"""
PERCENTILE = re.compile(r"approx_percentile_cont\((.+?)\) WITHIN GROUP \(ORDER BY (.+)\) AS")


def connect(snapshot: str, memory: str) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"memory_limit": memory, "autoinstall_known_extensions": False})
    db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    for table in ["events", "pastes", "paste_stats", "logs"]:
        db.read_parquet(f"{snapshot}/{table}/**/*.parquet", hive_partitioning=True).create_view(
            table
        )
    # A table with no rows has no folder in a snapshot.
    db.execute("CREATE TABLE rejected (flow TEXT)")
    db.execute("CREATE MACRO json_get_str(document, name) AS document ->> name")
    db.execute("CREATE MACRO json_get_float(document, name) AS CAST(document ->> name AS DOUBLE)")
    return db


def answer(db: duckdb.DuckDBPyConnection, query: str) -> dict[str, object]:
    query = UNIQUE_EVENTS.sub(FIRST_COPIES, PERCENTILE.sub(r"approx_quantile(\2, \1) AS", query))
    began, cpu_before = time.perf_counter(), time.process_time()
    result = db.sql(query).to_arrow_table()
    return {
        "seconds": time.perf_counter() - began,
        "cpu_seconds": time.process_time() - cpu_before,
        "rows": result.to_pylist(),
    }


def as_json(value: object) -> float | str:
    """Sums come as decimals."""
    return float(value) if isinstance(value, Decimal) else str(value)


def main() -> None:
    snapshot, memory, query = sys.argv[1:]
    print(json.dumps(answer(connect(snapshot, memory), query), default=as_json))


if __name__ == "__main__":
    main()
