//! Each consumer's lag, and whether it is at work.

use std::collections::BTreeMap;
use std::time::Duration;

use bytesize::ByteSize;
use jiff::Timestamp;
use spillway_analytics::{LakeError, LakeResult};
use spillway_domain::services::pipeline::{ConsumerState, ConsumerStatus, Store, StoreState};
use spillway_domain::stores::log::{Backlog, Partition, TopicState};
use spillway_domain::time::{self, Period};

use super::{FIGURE_WITHIN, Facts};
use crate::Pipeline;
use crate::flows::{State, Tuning};
use crate::notices::Vitals;
use crate::presence::Role;
use crate::progress::{Reader, lag, oldest_unstored_by_partition};

/// How long past its commit's time a consumer may store nothing of a backlog.
const STALLED_AFTER: Duration = Duration::from_secs(20);
pub const NO_WORKER: &str = "no worker runs it";

struct Progress {
    stored: i64,
    lag: i64,
    /// When each partition's first record that is not stored was appended.
    oldest: BTreeMap<Partition, Timestamp>,
    unread_fill: f64,
}

/// A state, since when, and why.
type Verdict = (ConsumerState, Option<Timestamp>, Option<String>);

impl Pipeline {
    /// With whether it should have stored something by now.
    pub(super) async fn status_of(&self, reader: &Reader, facts: &Facts) -> (ConsumerStatus, bool) {
        let vitals: Vec<&Vitals> = facts.reports.iter().filter_map(|report| report.get(reader.name())).collect();
        let progress = match (&facts.topics[&reader.topic], reader.sink()) {
            (Err(outage), _) => Err(outage.clone()),
            (Ok(topic), Store::Lake) => self.figure_from_lake(facts, self.progress_of(reader, topic)).await,
            (Ok(topic), _) => self.answer_of(Store::Log, FIGURE_WITHIN, self.progress_of(reader, topic)).await,
        };
        let flow = facts.catalog.flows().find(|flow| flow.name.as_str() == reader.name());
        let tuning = flow.as_ref().map(|flow| flow.tuning(&self.settings));
        let changed_at = flow.and_then(|flow| facts.catalog.changed_at(&flow.name));
        let due = Period(tuning.map_or(Duration::ZERO, |it| it.commit_every.0) + STALLED_AFTER).before(time::now());
        let stuck_since = progress.as_ref().ok().and_then(|it| stuck_since(it, &vitals, changed_at, due));

        let (state, since, cause) = match reader.state_given(&facts.reports) {
            State::Paused => (ConsumerState::Paused, changed_at, None),
            State::Failed { cause } => (ConsumerState::Failed, trouble_since(&vitals).or(changed_at), Some(cause)),
            State::Running => judge(reader, facts, &vitals, progress.as_ref().err(), stuck_since),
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
            unread_fill: progress.map(|progress| progress.unread_fill),
            stored: progress.map(|progress| progress.stored),
            workers: vitals.len(),
            queue_bytes: vitals.iter().map(|vitals| vitals.queue_bytes).sum(),
            queue_records: vitals.iter().map(|vitals| vitals.queue_records).sum(),
            queue_fill: vitals.iter().map(|vitals| vitals.queue_fill).fold(0.0, f64::max),
            is_held_back: vitals.iter().any(|vitals| vitals.is_held_back),
            pauses: vitals.iter().map(|vitals| vitals.pauses).sum(),
            rejects: None,
            cause: cause.or(unknown),
            tuning: tuning.map(spell_out),
        };
        (status, stuck_since.is_some())
    }

    async fn progress_of(&self, reader: &Reader, topic: &TopicState) -> LakeResult<Progress> {
        let log = &*self.stores.log;
        let stored = reader.stored(self, topic).await?;
        let oldest = oldest_unstored_by_partition(log, reader.topic, topic, &stored).await?;
        let unread_fill =
            Backlog::new(reader.topic, topic, &stored).share_of(self.settings.log.max_unread, log).await?;
        Ok(Progress { stored: stored.values().sum(), lag: lag(topic, &stored), oldest, unread_fill })
    }
}

/// For one that is meant to run. `unknown` is why its lag is not known.
fn judge(
    reader: &Reader,
    facts: &Facts,
    vitals: &[&Vitals],
    unknown: Option<&LakeError>,
    stuck_since: Option<Timestamp>,
) -> Verdict {
    let needed = [Store::Log, reader.sink()];
    let workers = facts.processes.iter().filter(|process| process.role != Role::Api);
    let theirs = workers.flat_map(|worker| needed.iter().filter_map(|store| worker.troubles.get(store)));
    let (theirs, ours) = (theirs.min_by_key(|it| it.since), needed.iter().find_map(|store| facts.troubles.get(store)));
    let own_trouble = vitals.iter().find_map(|vitals| vitals.trouble.clone());
    match (unknown, theirs, ours) {
        (Some(LakeError::Damaged(cause)), ..) => {
            (ConsumerState::Failed, trouble_since(vitals), Some(cause.to_string()))
        }
        _ if vitals.is_empty() => (ConsumerState::Stalled, stuck_since, Some(NO_WORKER.into())),
        _ if own_trouble.is_some() => (ConsumerState::Waiting, trouble_since(vitals), own_trouble),
        (_, Some(it), _) => (
            if it.state == StoreState::Down { ConsumerState::Waiting } else { ConsumerState::Failed },
            Some(it.since),
            Some(it.cause.clone()),
        ),
        // The workers may have the secret that this process lacks.
        (.., Some(it)) => (
            if it.state == StoreState::Down { ConsumerState::Waiting } else { ConsumerState::Unknown },
            None,
            Some(it.cause.clone()),
        ),
        (Some(error), ..) => (
            if error.is_outage() { ConsumerState::Waiting } else { ConsumerState::Unknown },
            None,
            Some(error.to_string()),
        ),
        _ if stuck_since.is_some() => {
            (ConsumerState::Stalled, stuck_since, Some("it has a backlog, and stores none of it".into()))
        }
        _ => (ConsumerState::Running, None, None),
    }
}

fn trouble_since(vitals: &[&Vitals]) -> Option<Timestamp> {
    vitals.iter().filter_map(|vitals| vitals.trouble_since).min()
}

/// When the last thing happened in a partition that has a backlog, if that was before `due`.
fn stuck_since(
    progress: &Progress,
    vitals: &[&Vitals],
    changed_at: Option<Timestamp>,
    due: Timestamp,
) -> Option<Timestamp> {
    let last_move = |(partition, &oldest): (&Partition, &Timestamp)| {
        let readers = vitals.iter().filter(|vitals| vitals.partitions.contains(partition));
        readers.filter_map(|vitals| vitals.progressed_at).chain(changed_at).fold(oldest, Timestamp::max)
    };
    progress.oldest.iter().map(last_move).min().filter(|&at| at < due)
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
