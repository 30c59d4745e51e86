//! A backlog of events into the lake, beside a bare loop of Avro into Parquet, which is the limit.

use std::time::Instant;

use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use spillway_domain::log::Topic;
use spillway_schemas::{EVENTS, EventKind, EventRecord, decode_batch};

use crate::report::{ROUNDS, Report, over};
use crate::support::{Site, until};
use crate::usage::{cpu_seconds, peak_resident_mib};

const BACKLOG: usize = 2_000_000;
const BATCH: usize = 8192;

struct Drain {
    per_second: f64,
    per_cpu_second: f64,
    peak_mib: f64,
}

pub async fn run(report: &mut Report) {
    let events = backlog();
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let embedded = drain(Site::embedded(), &events).await;
        rounds.push((embedded, drain(Site::cluster().await, &events).await, bare_loop(&events)));
    }
    report.figure("Events into the lake, embedded", over(&rounds, |it| it.0.per_second), "events/s");
    report.figure("Events from Kafka into S3", over(&rounds, |it| it.1.per_second), "events/s");
    report.figure("The same, by the worker's CPU", over(&rounds, |it| it.1.per_cpu_second), "events/CPU s");
    report.figure("That worker's peak memory", over(&rounds, |it| it.1.peak_mib), "MiB");
    report.figure("A bare loop of Avro into Parquet", over(&rounds, |it| it.2), "events/CPU s");
    report.at_least("Events from Kafka, times the bare loop", over(&rounds, |it| it.1.per_cpu_second / it.2), 0.4);
}

/// Timed from the worker's start until the last commit.
async fn drain(site: Site, events: &[Bytes]) -> Drain {
    let site = site.with("lake.commit_every", "1s");
    site.run(["init"]).await;
    let log = site.stores().await.log;
    for batch in events.chunks(BATCH) {
        log.append_all(Topic::Events, batch.to_vec()).await.unwrap();
    }
    let started = Instant::now();
    let worker = site.start(["worker", "--only", "events"]).await;
    until("the backlog is drained", async || site.consumer("events").await["lag"] == 0).await;
    let drain = Drain {
        per_second: BACKLOG as f64 / started.elapsed().as_secs_f64(),
        per_cpu_second: BACKLOG as f64 / cpu_seconds(worker.id()),
        peak_mib: peak_resident_mib(worker.id()),
    };
    worker.stop().await;
    assert_eq!(site.count("events").await, BACKLOG as u64);
    drain
}

/// From memory into memory, unpartitioned, on one thread.
fn bare_loop(events: &[Bytes]) -> f64 {
    let before = cpu_seconds(std::process::id());
    let properties = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default())).build();
    let mut parquet = ArrowWriter::try_new(Vec::new(), EVENTS.arrow_schema(), Some(properties)).unwrap();
    for batch in events.chunks(BATCH) {
        let payloads: Vec<&[u8]> = batch.iter().map(AsRef::as_ref).collect();
        parquet.write(&decode_batch(&EVENTS, &payloads).rows).unwrap();
    }
    assert_eq!(parquet.close().unwrap().file_metadata().num_rows(), BACKLOG as i64);
    BACKLOG as f64 / (cpu_seconds(std::process::id()) - before)
}

/// Nine reads to each impression, of 100,000 pastes by 50,000 visitors.
fn backlog() -> Vec<Bytes> {
    let mut random = StdRng::seed_from_u64(1);
    let now = jiff::Timestamp::now().as_microsecond();
    let event = |n: usize| {
        let id = format!("{:032x}", random.random::<u128>());
        let visitor = format!("{:016x}", random.random_range(0..50_000u64).wrapping_mul(0x9E37_79B9_7F4A_7C15));
        let kind = if n.is_multiple_of(10) { EventKind::Impression } else { EventKind::Read };
        EventRecord {
            paste_id: Some(random.random_range(0..100_000)),
            visitor: Some(&visitor),
            referrer_host: n.is_multiple_of(3).then_some("news.example.org"),
            agent: Some("Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"),
            ..EventRecord::new(&id, kind, now + n as i64 * 250)
        }
        .encode()
    };
    (0..BACKLOG).map(event).collect()
}
