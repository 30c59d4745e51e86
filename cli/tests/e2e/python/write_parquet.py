"""Writes WRITER.parquet with each of several writers, and prints the rows that each file holds."""

import json
from datetime import datetime

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

UUID = "550e8400-e29b-41d4-a716-446655440000"

duckdb.sql(
    f"SELECT UUID '{UUID}' AS id, INTERVAL '14 months 3 days' AS span, MAP {{1: NULL}} AS ranks"
).write_parquet("duckdb.parquet")
never = datetime.fromisoformat("9999-12-31")
times = pa.table({"until": [never, None, never], "times": [[never], [], None]})
pq.write_table(times, "pyarrow.parquet", use_deprecated_int96_timestamps=True)
pd.DataFrame({"took": pd.to_timedelta(["1.5s"]), "size": pd.Categorical(["s"])}).to_parquet(
    "pandas.parquet"
)
pl.DataFrame({"point": [{"name": "x", "at": [1.0, float("inf")]}]}).write_parquet("polars.parquet")
pl.DataFrame({"n": pl.Series([2**100], dtype=pl.Int128)}).write_parquet("int128.parquet")

rows = {
    "duckdb": [{"id": UUID, "span": "P14M3DT0.000S", "ranks": '{"1":null}'}],
    "pyarrow": [
        {"until": "9999-12-31T00:00:00Z", "times": '["9999-12-31T00:00:00"]'},
        {"until": None, "times": "[]"},
        {"until": "9999-12-31T00:00:00Z", "times": None},
    ],
    "pandas": [{"took": "PT1.5S", "size": "s"}],
    "polars": [{"point": '{"name":"x","at":[1.0,"inf"]}'}],
}
print(json.dumps(rows), flush=True)
