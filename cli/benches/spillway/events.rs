//! A backlog of events into the lake, beside Spark Structured Streaming on the same topic, and beside a bare loop of
//! Avro into Parquet, which is the limit.

use std::time::Instant;

use bytes::Bytes;
use jiff::SignedDuration;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use serde::Deserialize;
use spillway_domain::settings::Settings;
use spillway_domain::stores::log::Topic;
use spillway_domain::time;
use spillway_schemas::{EVENTS, decode_batch};

use crate::peers;
use crate::report::{self, Report, over};
use crate::support::{Deployment, repository, until};
use crate::synthetic::Synthetic;
use crate::usage::{cpu_seconds, peak_resident_mib};

const BACKLOG: u64 = 5_000_000;
const BATCH: usize = 8192;

#[derive(Deserialize)]
pub struct Drain {
    pub rows: u64,
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

struct Round {
    embedded: Drain,
    kafka: Drain,
    spark: Drain,
    bare_cpu_seconds: f64,
}

pub async fn run(report: &Report) {
    let (mut synthetic, now) = (Synthetic::new(), time::now());
    let event = |number: u64| synthetic.event(now + SignedDuration::from_micros(number.cast_signed() * 250));
    let events: Vec<Bytes> = (0..BACKLOG).map(event).collect();
    let mut rounds = Vec::new();
    for _ in report::rounds() {
        let cluster = Deployment::cluster().await;
        rounds.push(Round {
            embedded: drain(&Deployment::embedded(), &events).await,
            kafka: drain(&cluster, &events).await,
            spark: spark(&cluster).await,
            bare_cpu_seconds: bare_loop(&events),
        });
    }

    show(report, "Events into the lake, embedded", &rounds, |it| &it.embedded);
    show(report, "Events from Kafka into S3", &rounds, |it| &it.kafka);
    show(report, "Spark, from Kafka into a folder", &rounds, |it| &it.spark);
    let bare = over(&rounds, |it| BACKLOG as f64 / it.bare_cpu_seconds);
    report.figure("A bare loop of Avro into Parquet", bare, "events/CPU s");
    let times_spark = over(&rounds, |it| it.spark.cpu_seconds / it.kafka.cpu_seconds);
    report.at_least("Events from Kafka for each CPU second, times Spark", times_spark, 4.0);
    report.at_most("Memory, times Spark's", over(&rounds, |it| it.kafka.peak_mib / it.spark.peak_mib), 0.25);
    let times_bare = over(&rounds, |it| it.bare_cpu_seconds / it.kafka.cpu_seconds);
    report.at_least("Events from Kafka for each CPU second, times the bare loop", times_bare, 0.45);
}

fn show(report: &Report, what: &str, rounds: &[Round], drain: fn(&Round) -> &Drain) {
    rounds.iter().for_each(|round| assert_eq!(drain(round).rows, BACKLOG, "{what}"));
    report.figure(what, over(rounds, |it| BACKLOG as f64 / drain(it).seconds), "events/s");
    report.figure("The same, by its CPU", over(rounds, |it| BACKLOG as f64 / drain(it).cpu_seconds), "events/CPU s");
    report.figure("Its peak memory", over(rounds, |it| drain(it).peak_mib), "MiB");
}

/// Timed from the worker's start until the last commit.
async fn drain(deployment: &Deployment, events: &[Bytes]) -> Drain {
    let deployment = deployment.with("lake.commit_every", "1s");
    deployment.run(["init"]).await;
    let log = deployment.stores().await.log;
    for batch in events.chunks(BATCH) {
        log.append_all(Topic::Events, batch.to_vec()).await.unwrap();
    }
    let started = Instant::now();
    let worker = deployment.start(["worker", "--only", "events"]).await;
    until("the backlog is drained", async || deployment.consumer("events").await["lag"] == 0).await;
    let seconds = started.elapsed().as_secs_f64();
    let (cpu_seconds, peak_mib) = (cpu_seconds(worker.id()), peak_resident_mib(worker.id()));
    worker.stop().await;
    Drain { rows: deployment.count("events").await, seconds, cpu_seconds, peak_mib }
}

async fn spark(deployment: &Deployment) -> Drain {
    let Settings { kafka, .. } = deployment.settings();
    let (topic, schema) = (format!("{}events", kafka.prefix), repository().join("schemas/avro/event.v2.avsc"));
    peers::python(
        deployment,
        "stream_with_spark.py",
        &[&kafka.brokers.join(","), &topic, "avro", schema.to_str().unwrap()],
    )
    .await
}

/// From memory into memory, unpartitioned, on one thread. Returns its CPU seconds.
fn bare_loop(events: &[Bytes]) -> f64 {
    let before = cpu_seconds(std::process::id());
    let codec = Compression::ZSTD(ZstdLevel::try_new(1).unwrap());
    // As the lake has them.
    let properties = (WriterProperties::builder().set_compression(codec))
        .set_column_dictionary_enabled("event_id".into(), false)
        .set_column_dictionary_enabled("occurred_at".into(), false)
        .build();
    let mut parquet = ArrowWriter::try_new(Vec::new(), EVENTS.arrow_schema(), Some(properties)).unwrap();
    for batch in events.chunks(BATCH) {
        let payloads: Vec<&[u8]> = batch.iter().map(AsRef::as_ref).collect();
        parquet.write(&decode_batch(&EVENTS, &payloads).rows).unwrap();
    }
    assert_eq!(parquet.close().unwrap().file_metadata().num_rows(), BACKLOG.cast_signed());
    cpu_seconds(std::process::id()) - before
}
