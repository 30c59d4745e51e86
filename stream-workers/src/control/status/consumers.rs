//! Each consumer's lag, and whether it is at work.

use std::collections::BTreeMap;
use std::time::Duration;

use bytesize::ByteSize;
use jiff::Timestamp;
use spillway_analytics::transform::RejectLimit;
use spillway_analytics::{LakeError, LakeResult};
use spillway_domain::services::pipeline::{ConsumerState, ConsumerStatus, Store, StoreState};
use spillway_domain::stores::log::{Backlog, Partition, Topic, TopicState};
use spillway_domain::time::{self, Period};

use super::facts::{FIGURE_WITHIN, Facts};
use crate::consumer::Health;
use crate::coordination::{Fault, Role};
use crate::flow_catalog::{FlowState, Tuning};
use crate::workers::lag::{Reader, lag, oldest_unstored};

/// How long past its commit interval a consumer with a backlog may store nothing before it counts as stalled.
const STALLED_AFTER: Duration = Duration::from_secs(20);
pub const NO_WORKER: &str = "no worker runs it";

struct Progress {
    stored: i64,
    landed: i64,
    lag: i64,
    /// When each partition's first record that is not stored was appended.
    oldest: BTreeMap<Partition, Timestamp>,
    /// `None` for a foreign topic, which keeps what its owner has it keep.
    unread_fill: Option<f64>,
}

/// A consumer's state, when that state began, and its cause.
type Verdict = (ConsumerState, Option<Timestamp>, Option<String>);

/// A consumer's status, and whether the consumer should have stored something by now.
pub(crate) async fn status_of(reader: &Reader, facts: &Facts<'_>) -> (ConsumerStatus, bool) {
    let health = facts.members.health_of(reader.name());
    let progress = match (&facts.topics[&reader.topic], reader.sink()) {
        (Err(outage), _) => Err(outage.clone()),
        (Ok(topic), Store::Lake) => facts.ask_lake(progress_of(facts, reader, topic)).await,
        (Ok(topic), _) => {
            let answer = facts.probe.ask(Store::Log, FIGURE_WITHIN, progress_of(facts, reader, topic)).await;
            answer.unwrap_or_else(|silence| Err(silence.into()))
        }
    };
    let flow = facts.catalog.flows().find(|flow| flow.name.as_str() == reader.name());
    let tuning = flow.as_ref().map(|flow| flow.tuning(&facts.settings));
    let changed_at = flow.and_then(|flow| facts.catalog.changed_at(&flow.name));
    let due =
        Period(tuning.map_or(facts.settings.pack_every(), |it| it.commit_every.0) + STALLED_AFTER).before(time::now());
    // A foreign record may be dated long before it came.
    let fetched_at = health.iter().filter(|_| reader.topic.is_foreign()).filter_map(|health| health.fetched_at).min();
    let idle_since = progress.as_ref().ok().and_then(|it| idle_since(it, &health, changed_at.max(fetched_at)));
    let stuck_since = idle_since.filter(|&at| at < due);

    let (state, since, cause) = match reader.state_given(&facts.members) {
        FlowState::Paused => (ConsumerState::Paused, changed_at, None),
        FlowState::Failed { cause } => (ConsumerState::Failed, error_since(&health).or(changed_at), Some(cause)),
        FlowState::Running => judge(reader, facts, progress.as_ref().err(), stuck_since),
    };
    let (progress, unknown) = (progress.as_ref().ok(), progress.as_ref().err().map(ToString::to_string));
    let age = |oldest: &Timestamp| time::now().duration_since(*oldest).as_secs_f64().max(0.0);
    let status = ConsumerStatus {
        name: reader.name().to_owned(),
        topic: reader.topic,
        state,
        since,
        lag: progress.map(|progress| progress.lag),
        lag_seconds: progress.map(|progress| progress.oldest.values().min().map_or(0.0, age)),
        unread_fill: progress.and_then(|progress| progress.unread_fill),
        stored: progress.map(|progress| progress.stored),
        landed: progress.map(|progress| progress.landed),
        workers: health.len(),
        queue_bytes: health.iter().map(|health| health.queue_bytes).sum(),
        queue_records: health.iter().map(|health| health.queue_records).sum(),
        queue_fill: health.iter().map(|health| health.queue_fill).fold(0.0, f64::max),
        is_held_back: health.iter().any(|health| health.is_held_back),
        pauses: health.iter().map(|health| health.pauses).sum(),
        rejects: None,
        is_flooded: cause.as_deref().is_some_and(RejectLimit::is_flood),
        cause: cause.or(unknown),
        tuning: tuning.map(spell_out),
    };
    (status, stuck_since.is_some())
}

async fn progress_of(facts: &Facts<'_>, reader: &Reader, topic: &TopicState) -> LakeResult<Progress> {
    let log = &*facts.probe.stores.log;
    let stored = reader.stored(&facts.probe.stores, &facts.probe.lake, topic).await?;
    let oldest = oldest_unstored(log, reader.topic, topic, &stored).await?;
    let unread_fill = match reader.topic {
        Topic::Foreign(_) => None,
        own => Some(Backlog::new(own, topic, &stored).share_of(facts.settings.log.max_unread, log).await?),
    };
    let (lag, stored) = (lag(topic, &stored), stored.values().sum());
    Ok(Progress { stored, landed: reader.rows(&facts.probe.lake).await?.unwrap_or(stored), lag, oldest, unread_fill })
}

/// Judges a consumer that is meant to run. `unknown` is why its lag is not known.
fn judge(reader: &Reader, facts: &Facts, unknown: Option<&LakeError>, stuck_since: Option<Timestamp>) -> Verdict {
    let health = &facts.members.health_of(reader.name());
    let needed = [Store::Log, reader.sink()];
    let workers = facts.members.alive.iter().filter(|process| process.role != Role::Api);
    let theirs = workers.flat_map(|worker| needed.iter().filter_map(|store| worker.faults.get(store)));
    let (theirs, ours) = (theirs.min_by_key(|it| it.since), needed.iter().find_map(|store| facts.faults.get(store)));
    let own_error = health.iter().find_map(|health| health.error.clone());
    let waiting_or = |is_outage, state| if is_outage { ConsumerState::Waiting } else { state };
    let state_for = |fault: &Fault, state| waiting_or(fault.state == StoreState::Down, state);
    match (unknown, theirs, ours) {
        (Some(LakeError::Damaged(cause)), ..) => (ConsumerState::Failed, error_since(health), Some(cause.to_string())),
        _ if health.is_empty() => (ConsumerState::Stalled, stuck_since, Some(NO_WORKER.into())),
        _ if own_error.is_some() => (ConsumerState::Waiting, error_since(health), own_error),
        (_, Some(it), _) => (state_for(it, ConsumerState::Failed), Some(it.since), Some(it.cause.clone())),
        // The workers may have the secret that this process lacks.
        (.., Some(it)) => (state_for(it, ConsumerState::Unknown), None, Some(it.cause.clone())),
        (Some(error), ..) => (waiting_or(error.is_outage(), ConsumerState::Unknown), None, Some(error.to_string())),
        _ if stuck_since.is_some() => {
            (ConsumerState::Stalled, stuck_since, Some("it has a backlog, and stores none of it".into()))
        }
        _ => (ConsumerState::Running, None, None),
    }
}

fn error_since(health: &[&Health]) -> Option<Timestamp> {
    health.iter().filter_map(|health| health.error_since).min()
}

/// Since when a partition with a backlog has been idle; the earliest such time, if there are several.
fn idle_since(progress: &Progress, health: &[&Health], not_before: Option<Timestamp>) -> Option<Timestamp> {
    let last_move = |(partition, &oldest): (&Partition, &Timestamp)| {
        let readers = health.iter().filter(|health| health.partitions.contains(partition));
        readers.filter_map(|health| health.progressed_at).chain(not_before).fold(oldest, Timestamp::max)
    };
    progress.oldest.iter().map(last_move).min()
}

fn spell_out(tuning: Tuning) -> BTreeMap<&'static str, String> {
    BTreeMap::from([
        ("queue_bytes", ByteSize(tuning.queue_bytes).to_string()),
        ("queue_records", tuning.queue_records.to_string()),
        ("concurrency", tuning.concurrency.to_string()),
        ("file_size", ByteSize(tuning.file_size).to_string()),
        ("commit_every", tuning.commit_every.to_string()),
        ("max_rejects", tuning.max_rejects.to_string()),
    ])
}
