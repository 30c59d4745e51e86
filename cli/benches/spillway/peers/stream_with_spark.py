"""Runs Spark Structured Streaming over a topic, into Parquet like that of the lake.

The first pass warms the JVM up. It prints the figures of the second as JSON.
Usage: stream_with_spark.py BROKERS TOPIC avro|json SCHEMA_FILE
"""

import json
import os
import sys
import time
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession
from pyspark.sql import functions as f
from pyspark.sql.avro.functions import from_avro

HEADER_BYTES = 10


def start_spark() -> SparkSession:
    # Spark's own come first, since Maven brings older copies of some.
    jars = f"{Path(pyspark.__file__).parent}/jars/*:{os.environ['SPARK_BENCH_JARS']}/*"
    return (
        SparkSession.builder.master("local[2]")
        .config("spark.driver.extraClassPath", jars)
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.ui.enabled", "false")
        .config("spark.sql.session.timeZone", "UTC")
        .config("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS")
        .config("spark.sql.parquet.compression.codec", "zstd")
        .config("spark.hadoop.parquet.compression.codec.zstd.level", "1")
        .getOrCreate()
    )


def drain(spark: SparkSession, folder: str) -> None:
    brokers, topic, encoding, schema_file = sys.argv[1:]
    schema = Path(schema_file).read_text()
    if encoding == "avro":
        value = from_avro(f.substr("value", f.lit(HEADER_BYTES + 1)), schema)
    else:
        value = f.from_json(f.col("value").cast("string"), schema)
    records = (
        spark.readStream.format("kafka")
        .option("kafka.bootstrap.servers", brokers)
        .option("subscribe", topic)
        .option("startingOffsets", "earliest")
        .load()
    )
    events = records.select(
        value.alias("event"),
        f.col("timestamp").alias("received_at"),
        f.to_date("timestamp").alias("date"),
        f.col("partition").alias("log_partition"),
        f.col("offset").alias("log_offset"),
    ).select("event.*", "received_at", "date", "log_partition", "log_offset")
    (
        events.writeStream.partitionBy(["date", "kind"] if encoding == "avro" else ["date"])
        .option("checkpointLocation", f"{folder}-checkpoint")
        .trigger(availableNow=True)
        .start(folder, "parquet")
        .awaitTermination()
    )


def cpu_seconds(process: Path) -> float:
    after_name = (process / "stat").read_text().rsplit(") ", 1)[1].split()
    return (int(after_name[11]) + int(after_name[12])) / os.sysconf("SC_CLK_TCK")


def peak_mib(process: Path) -> float:
    return int((process / "status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def main() -> None:
    spark = start_spark()
    jvm = (
        Path("/proc") / spark.sql("SELECT reflect('java.lang.ProcessHandle', 'current')").head()[0]
    )
    drain(spark, "warm-up")

    began, cpu_before = time.perf_counter(), cpu_seconds(jvm)
    drain(spark, "measured")
    figures = {
        "seconds": time.perf_counter() - began,
        "cpu_seconds": cpu_seconds(jvm) - cpu_before,
        "peak_mib": peak_mib(jvm),
        "rows": spark.read.parquet("measured").count(),
    }
    spark.stop()
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
