"""Prints what DuckDB and pyarrow find in a snapshot, and deltalake in the live tables."""

import json
import os
import sys

import duckdb
import pyarrow.dataset as ds
import pyarrow.fs
from deltalake import DeltaTable

# Each table's partition columns, and the column that is summed.
TABLES = {
    "events": (["date", "kind"], "log_offset"),
    "logs": (["date"], "log_offset"),
    "pastes": (["date"], "paste_id"),
    "paste_stats": (["date"], "reads"),
}

site, snapshot = json.loads(os.environ["SITE"]), sys.argv[1]
if snapshot.startswith("s3://"):
    s3 = site["s3"]
    files = pyarrow.fs.S3FileSystem(
        endpoint_override=s3["endpoint"],
        region=s3["region"],
        access_key=s3["access_key_id"],
        secret_key=s3["secret_access_key"],
    )
    lake = f"s3://{s3['lake_bucket']}"
    options = {key: s3[key] for key in ("endpoint", "region", "access_key_id", "secret_access_key")}
    options["allow_http"] = "true"
else:
    files, lake, options = pyarrow.fs.LocalFileSystem(), f"{site['data_dir']}/lake", {}


def dataset(table):
    folder = f"{snapshot.removeprefix('s3://')}/{table}"
    return ds.dataset(folder, filesystem=files, partitioning="hive")


def with_duckdb(table):
    if snapshot.startswith("s3://"):
        # DuckDB's own S3 reader is an extension that it would have to download.
        return duckdb.from_arrow(dataset(table)).to_arrow_table()
    glob = f"{snapshot}/{table}/**/*.parquet"
    return duckdb.read_parquet(glob, hive_partitioning=True).to_arrow_table()


def with_deltalake(table):
    live = DeltaTable(f"{lake}/{table}", storage_options=options)
    return live.to_pyarrow_table(engine="datafusion")


def partitions(read):
    found = []
    for table, (keys, summed) in TABLES.items():
        groups = read(table).group_by(keys).aggregate([([], "count_all"), (summed, "sum")])
        for group in groups.to_pylist():
            part = "/".join([table, *(str(group[key]) for key in keys)])
            found.append({"part": part, "n": group["count_all"], "total": group[f"{summed}_sum"]})
    return sorted(found, key=lambda group: group["part"])


fragments = list(dataset("events").get_fragments())
chunks = [
    fragment.metadata.row_group(0).column(column)
    for fragment in fragments
    for column in range(fragment.metadata.num_columns)
]
ids = [fragment.to_table(columns=["paste_id"])["paste_id"].to_pylist() for fragment in fragments]
report = {
    "duckdb": partitions(with_duckdb),
    "pyarrow": partitions(lambda table: dataset(table).to_table()),
    "deltalake": partitions(with_deltalake),
    "files": len(fragments),
    "codecs": sorted({chunk.compression for chunk in chunks}),
    "has_statistics": all(chunk.is_stats_set for chunk in chunks),
    "sorted_by_paste": all(each == sorted(each) for each in ids),
}
print(json.dumps(report), flush=True)
