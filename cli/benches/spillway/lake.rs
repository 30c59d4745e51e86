//! Whether a rollup pass and a commit cost more as the lake grows.

use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use spillway_analytics::upkeep::{CompactionMode, expire_and_compact};
use spillway_domain::stores::log::Topic;
use spillway_domain::time;
use spillway_schemas::{EventKind, EventRecord};
use spillway_stream_workers::Pipeline;

use crate::Report;
use crate::feeder::{self, Feeder};
use crate::report::Figure;
use crate::support::Deployment;

const LIMIT: f64 = 1.5;
const GROWTH: usize = 10;

/// In the smaller lake, before the day that the new events join.
const DAYS: usize = 3;
const EVENTS_A_DAY: usize = 50_000;
/// Five seconds at the load that Spillway is designed for.
const EVENTS_A_PASS: usize = 20_000;
const PASSES: usize = 9;
const PASTES: usize = 5000;

const COMMITS: usize = 300;
/// Two checkpoints' worth.
const COMMITS_A_SAMPLE: usize = 40;
/// As many as come between two rounds of upkeep, at ten times the default rate.
const COMMITS_A_ROUND: usize = 60;
const SAMPLES: usize = 5;

pub async fn run(report: &Report) {
    passes(report).await;
    commits(report).await;
}

async fn passes(report: &Report) {
    let mut lakes = [Lake::new().await, Lake::new().await];
    let noon = Timestamp::from_second(time::now().as_second() / 86_400 * 86_400 - 43_200).unwrap();
    for (lake, scale) in lakes.iter_mut().zip([1, GROWTH]) {
        for days in (1..=DAYS * scale).rev() {
            lake.commit(EVENTS_A_DAY, noon - SignedDuration::from_hours(24 * days as i64)).await;
        }
        // The day that the new events join is ten times as large too.
        for _ in 0..scale {
            lake.commit(EVENTS_A_DAY, noon).await;
        }
    }
    let rollups = lakes.each_ref().map(|lake| lake.pipeline.upkeep().rollup());
    let mut seconds = [Vec::new(), Vec::new()];
    for pass in 0..=PASSES {
        for ((lake, rollup), seconds) in lakes.iter_mut().zip(&rollups).zip(&mut seconds) {
            lake.commit(EVENTS_A_PASS, noon).await;
            let began = Instant::now();
            rollup.catch_up().await.unwrap();
            // The first one counts the whole lake.
            seconds.extend((pass > 0).then(|| began.elapsed().as_secs_f64()));
        }
    }
    compare(report, &format!("A rollup pass over {EVENTS_A_PASS} events"), "on a lake ten times as large", &seconds);
    for lake in &lakes {
        let counted = lake.deployment.sql("SELECT sum(reads + likes) AS n FROM paste_stats").await;
        assert_eq!(counted[0]["n"], lake.events.count());
    }
}

async fn commits(report: &Report) {
    let mut lakes = [Lake::new().await, Lake::new().await];
    for (lake, scale) in lakes.iter_mut().zip([1, GROWTH]) {
        for commit in 1..=COMMITS * scale {
            lake.commit(1, time::now()).await;
            if commit % COMMITS_A_ROUND == 0 {
                lake.tidy().await;
            }
        }
    }
    let mut seconds = [Vec::new(), Vec::new()];
    for _ in 0..SAMPLES {
        for (lake, seconds) in lakes.iter_mut().zip(&mut seconds) {
            let began = Instant::now();
            for _ in 0..COMMITS_A_SAMPLE {
                lake.commit(1, time::now()).await;
            }
            seconds.push(began.elapsed().as_secs_f64() / COMMITS_A_SAMPLE as f64);
            lake.tidy().await;
        }
    }
    compare(report, &format!("A commit after {COMMITS} others"), "after ten times as many", &seconds);
    for lake in &lakes {
        assert_eq!(lake.deployment.count("events").await, lake.events.count());
    }
}

fn compare(report: &Report, what: &str, larger: &str, [small, large]: &[Vec<f64>; 2]) {
    report.figure(what, small.iter().map(|seconds| seconds * 1000.0).collect::<Figure>(), "ms");
    let ratios: Figure = large.iter().zip(small).map(|(large, small)| large / small).collect();
    report.at_most(&format!("The same {larger}, as a multiple"), ratios, LIMIT);
}

struct Lake {
    deployment: Deployment,
    pipeline: Pipeline,
    events: Feeder,
}

impl Lake {
    async fn new() -> Self {
        let deployment = Deployment::embedded();
        let pipeline = feeder::pipeline(&deployment).await;
        Self { events: Feeder::new(&pipeline, Topic::Events).await, deployment, pipeline }
    }

    /// One in ten is a like, and the rest are reads.
    async fn commit(&mut self, count: usize, at: Timestamp) {
        let event = |number: usize| {
            let id = format!("{:032x}", rand::random::<u128>());
            let kind = if number % 10 == 9 { EventKind::Like } else { EventKind::Read };
            let paste_id = Some(rand::random_range(1..=PASTES) as i64);
            (at, EventRecord { paste_id, ..EventRecord::new(&id, kind, at.as_microsecond()) }.encode())
        };
        self.events.commit((0..count).map(event)).await;
    }

    async fn tidy(&self) {
        expire_and_compact(&self.pipeline.lake, &self.pipeline.settings.lake, CompactionMode::Routine).await.unwrap();
    }
}
