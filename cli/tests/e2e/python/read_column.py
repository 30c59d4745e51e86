"""Prints one column of a snapshot's table as each reader finds it, nulls first.

Usage: read_column.py FOLDER COLUMN
"""

import json
import sys
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq

folder, column = sys.argv[1:]
files = list(Path(folder).rglob("*.parquet"))
found = {
    "duckdb": duckdb.read_parquet(f"{folder}/**/*.parquet").to_arrow_table()[column].to_pylist(),
    "pandas": [None if pd.isna(value) else value for value in pd.read_parquet(folder)[column]],
    "polars": pl.read_parquet(folder)[column].to_list(),
}
report = {reader: sorted(values, key=lambda it: it or "") for reader, values in found.items()}
schemas = {pq.read_schema(file).to_string() for file in files}
print(json.dumps({"files": len(files), "schemas": len(schemas), **report}), flush=True)
