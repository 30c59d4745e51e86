//! The ten queries of `docs/analysts.md` on a week of events, beside DuckDB on a snapshot of the same rows.

use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;
use spillway_analytics::upkeep::{CompactionMode, expire_and_compact};
use spillway_domain::stores::log::Topic;
use spillway_domain::time;

use crate::feeder::{self, Feeder};
use crate::report::{self, Report, over};
use crate::support::Deployment;
use crate::synthetic::{PASTES, Synthetic};
use crate::usage::both_busy_seconds;
use crate::{ARGUMENTS, peers};

const EVENTS: u64 = 50_000_000;
/// Making the whole lake takes longer than all of a quick run, which makes a tenth of it unless it is given a kept one.
const QUICK_EVENTS: u64 = 5_000_000;
const EVENTS_A_LOG_LINE: u64 = 10;
const SPAN: SignedDuration = SignedDuration::from_hours(6 * 24);
const COMMITS: u64 = 50;
/// What each of the two may use.
const MEMORY: &str = "16GiB";
/// One query takes an approximate percentile.
const TOLERANCE: f64 = 0.01;

#[derive(Deserialize)]
struct Answer {
    seconds: f64,
    cpu_seconds: f64,
    rows: Vec<Value>,
}

pub async fn run(report: &Report) {
    let deployment = Deployment::embedded().with("sql.memory", MEMORY);
    let kept = ARGUMENTS.keep_lake.as_ref().map(|folder| std::path::absolute(folder).unwrap());
    let deployment = kept.map_or_else(|| deployment.clone(), |folder| deployment.with("data_dir", folder));
    let snapshot = deployment.settings().data_dir.join("lake/snapshots/all");
    let events = if ARGUMENTS.quick && ARGUMENTS.keep_lake.is_none() { QUICK_EVENTS } else { EVENTS };
    if !snapshot.exists() {
        fill(&deployment, events).await;
        deployment.run(["snapshot", "create", "all"]).await;
    }
    assert_eq!(deployment.count("events").await, events);
    assert_ne!(deployment.count("events WHERE date = current_date").await, 0, "the kept lake is of an earlier day");
    let queries = queries();

    let mut rounds = Vec::new();
    for _ in report::rounds() {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for query in &queries {
            let (began, busy_before) = (Instant::now(), both_busy_seconds());
            let rows: Vec<Value> = serde_json::from_value(deployment.sql(query).await).unwrap();
            let (seconds, cpu_seconds) = (began.elapsed().as_secs_f64(), both_busy_seconds() - busy_before);
            let arguments = [snapshot.to_str().unwrap(), MEMORY, query];
            let answer: Answer = peers::python(&deployment, "ask_duckdb.py", &arguments).await;
            check_agreement(&rows, &answer.rows);
            ours.push(Answer { seconds, cpu_seconds, rows });
            theirs.push(answer);
        }
        rounds.push((ours, theirs));
    }

    for query in 0..queries.len() {
        let ratios = over(&rounds, |(ours, theirs)| ours[query].seconds / theirs[query].seconds);
        report.figure(&format!("Query {}", query + 1), over(&rounds, |(ours, _)| ours[query].seconds), "s");
        report.figure("The same, as a multiple of DuckDB's", ratios, "");
    }
    let total = |answers: &[Answer]| answers.iter().map(|answer| answer.seconds).sum::<f64>();
    let total_cpu = |answers: &[Answer]| answers.iter().map(|answer| answer.cpu_seconds).sum::<f64>();
    report.figure(
        &format!("Ten queries on {} million events", events / 1_000_000),
        over(&rounds, |(ours, _)| total(ours)),
        "s",
    );
    report.figure("Their CPU", over(&rounds, |(ours, _)| total_cpu(ours)), "s");
    report.figure("The same ten in DuckDB", over(&rounds, |(_, theirs)| total(theirs)), "s");
    report.figure("Their CPU", over(&rounds, |(_, theirs)| total_cpu(theirs)), "s");
    report.at_most(
        "Ten queries, times DuckDB's time",
        over(&rounds, |(ours, theirs)| total(ours) / total(theirs)),
        0.9,
    );
}

fn queries() -> Vec<&'static str> {
    let (_, section) = include_str!("../../../docs/analysts.md").split_once("## Ten queries\n\n```sql\n").unwrap();
    let queries: Vec<&str> = section.split_once(";\n```").unwrap().0.split(";\n\n").collect();
    assert_eq!(queries.len(), 10);
    queries
}

/// Compacted and rolled up, as the workers would have left it.
async fn fill(deployment: &Deployment, events: u64) {
    let (pipeline, mut synthetic, start) = (feeder::pipeline(deployment).await, Synthetic::new(), time::now() - SPAN);
    for (topic, count) in [(Topic::Pastes, PASTES), (Topic::Logs, events / EVENTS_A_LOG_LINE), (Topic::Events, events)]
    {
        let mut feeder = Feeder::new(&pipeline, topic).await;
        let mut arrival = |number: u64| {
            let at = start.as_microsecond() + SPAN.as_micros() as i64 / count.cast_signed() * number.cast_signed();
            let at = Timestamp::from_microsecond(at).unwrap();
            let payload = match topic {
                Topic::Pastes => synthetic.paste(number + 1, at),
                Topic::Logs => synthetic.log_line(at),
                _ => synthetic.event(at),
            };
            (at, payload)
        };
        for commit in 0..COMMITS {
            feeder.commit((count * commit / COMMITS..count * (commit + 1) / COMMITS).map(&mut arrival)).await;
        }
    }
    pipeline.upkeep().rollup().recount().await.unwrap();
    expire_and_compact(&pipeline.lake, &pipeline.settings.lake, CompactionMode::Full).await.unwrap();
}

/// As many rows, the same numbers in the first, and one column the same in all. In the others, ties may fall either way.
fn check_agreement(ours: &[Value], theirs: &[Value]) {
    assert_eq!(ours.len(), theirs.len(), "{ours:?} is not {theirs:?}");
    let agree = |row: usize, column: &str| {
        let (our_number, their_number) = (ours[row][column].as_f64().unwrap(), theirs[row][column].as_f64().unwrap());
        (our_number - their_number).abs() <= our_number.abs() * TOLERANCE
    };
    let mut numbers = ours[0].as_object().unwrap().keys().filter(|column| ours[0][column].is_number());
    let firsts_agree = numbers.clone().all(|column| agree(0, column));
    let a_column_agrees = numbers.any(|column| (0..ours.len()).all(|row| agree(row, column)));
    assert!(firsts_agree && a_column_agrees, "{ours:?} is not {theirs:?}");
}
