"""Checks that Spark agrees with `spillway sql` on each partition of a small lake.

It reads a snapshot and the live Delta tables, before and after compaction.
Usage: compare.py PATH_TO_SPILLWAY
"""

import json
import subprocess
import sys
import tempfile
import time
import urllib.request

from delta import configure_spark_with_delta_pip
from pyspark.sql import SparkSession

QUERIES = {
    "events": "SELECT date, kind, count(*) AS n, sum(log_offset) AS total FROM {} GROUP BY 1, 2",
    "logs": "SELECT date, count(*) AS n, sum(log_offset) AS total FROM {} GROUP BY 1",
    "pastes": "SELECT date, count(*) AS n, sum(paste_id) AS total FROM {} GROUP BY 1",
    "paste_stats": "SELECT date, count(*) AS n, sum(reads) AS total FROM {} GROUP BY 1",
}
DRAIN_SECONDS = 120


class Site:
    def __init__(self, binary: str, data_dir: str) -> None:
        self.data_dir = data_dir
        self.command = [binary, "--data-dir", data_dir, "--set", "lake.commit_every=200ms"]
        self.key = self.run("user", "add", "app", "--role", "producer")

    def run(self, *arguments: str) -> str:
        return subprocess.check_output([*self.command, *arguments], text=True).strip()

    def visit(self) -> None:
        """Adds a few small files to each table."""
        up = [*self.command, "up", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(up, stdout=subprocess.PIPE, text=True) as node:
            try:
                assert node.stdout
                url = node.stdout.readline().split()[-1]
                for number in range(5):
                    key = self.request(url, f"paste {number}").strip().rsplit("/", 1)[-1]
                    for _ in range(number):
                        self.request(f"{url}/raw/{key}")
                    self.request(f"{url}/api/v1/events", json.dumps({"kind": "like", "paste": key}))
                    self.request(f"{url}/api/v1/logs", json.dumps({"message": "hello"}))
                    self.drain()
            finally:
                node.terminate()

    def request(self, url: str, body: str | None = None) -> str:
        headers = {"Authorization": f"Bearer {self.key}"}
        request = urllib.request.Request(url, body.encode() if body else None, headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.read().decode()

    def drain(self) -> None:
        deadline = time.monotonic() + DRAIN_SECONDS
        while any(each["lag"] for each in json.loads(self.run("status", "--json"))["consumers"]):
            assert time.monotonic() < deadline, "the log does not drain"
            time.sleep(0.2)


def start_spark() -> SparkSession:
    builder = (
        SparkSession.builder.master("local[1]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        # Spark brings it, and Ivy gives up if Maven's cache holds its pom without its jar.
        .config("spark.jars.excludes", "com.google.code.findbugs:jsr305")
        .config("spark.sql.shuffle.partitions", "1")
        .config("spark.databricks.delta.snapshotPartitions", "1")
        .config("spark.sql.session.timeZone", "UTC")
        .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
        .config(
            "spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog"
        )
    )
    return configure_spark_with_delta_pip(builder).getOrCreate()


def as_text(rows: list[dict[str, object]]) -> list[list[str]]:
    return sorted([str(value) for value in row.values()] for row in rows)


def compare(spark: SparkSession, site: Site, name: str) -> None:
    snapshot = site.run("snapshot", "create", name)
    for table, query in QUERIES.items():
        expected = as_text(json.loads(site.run("sql", query.format(table), "--format", "json")))
        assert expected, f"{table} is empty"
        sources = {
            "snapshot": spark.read.parquet(f"{snapshot}/{table}"),
            "live table": spark.read.format("delta").load(f"{site.data_dir}/lake/{table}"),
        }
        for source, rows in sources.items():
            rows.createOrReplaceTempView("t")
            found = as_text([row.asDict() for row in spark.sql(query.format("t")).collect()])
            assert found == expected, f"{table} ({source}, {name}): {found} is not {expected}"
            print(f"{name} compaction, {table}, {source}: {len(rows.inputFiles())} files agree")


def main() -> None:
    with tempfile.TemporaryDirectory() as data_dir:
        site = Site(sys.argv[1], data_dir)
        site.visit()
        site.run("maintain")
        site.visit()
        spark = start_spark()
        compare(spark, site, "before")
        site.run("maintain")
        compare(spark, site, "after")
        spark.stop()


if __name__ == "__main__":
    main()
