//! What `spillway status` shows: the stores' account of each consumer's lag, beside the workers' own reports.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use futures::future::join_all;
use jiff::Timestamp;
use spillway_analytics::LakeResult;
use spillway_domain::StoreResult;
use spillway_domain::lakeside::console::TopicStatus;
pub use spillway_domain::lakeside::console::{ConsumerStatus, Status};
use spillway_domain::log::{Backlog, Topic, TopicState};
use spillway_domain::{proxy_notice, time};

use crate::flows::{Catalog, State, Tuning};
use crate::notices::{self, Report, Vitals};
use crate::progress::{Reader, lag, oldest_unstored};
use crate::retention::Policies;
use crate::{Pipeline, sweeper};

struct Progress {
    stored: i64,
    lag: i64,
    lag_seconds: f64,
    unread_fill: f64,
}

impl Pipeline {
    pub async fn status(&self) -> LakeResult<Status> {
        let policies = Policies::load(&self.stores).await?;
        let status = policies.for_command(self).status_as_set().await?;
        Ok(Status { disagreements: policies.disagreements(), ..status })
    }

    async fn status_as_set(&self) -> LakeResult<Status> {
        let catalog = Catalog::load(&self.stores).await?;
        let reports = notices::reports(self.stores.index.as_ref()).await?;
        let described = join_all(Topic::ALL.map(|topic| self.stores.log.describe(topic))).await;
        let topics: BTreeMap<_, _> = Topic::ALL.into_iter().zip(described).collect();

        let readers = Reader::all(&catalog);
        let each = join_all(readers.iter().map(|reader| self.status_of(reader, &topics[&reader.topic], &reports)));
        let (mut consumers, rejects) = tokio::join!(each, self.lake.count_rejects());
        for consumer in &mut consumers {
            let flow = catalog.flows().find(|flow| flow.name.as_str() == consumer.name);
            consumer.tuning = flow.map(|flow| spell_out(flow.tuning(&self.settings)));
            match &rejects {
                Ok(counts) => consumer.rejects = Some(counts.get(&consumer.name).copied().unwrap_or(0)),
                Err(error) => consumer.cause = consumer.cause.take().or_else(|| Some(error.to_string())),
            }
        }
        // While the lake is down, each consumer's cause says so.
        let pending = if rejects.is_ok() { self.pending_rewrite().await.ok() } else { None };
        let overdue_since = self.settings.pastes.erase_within.before(time::now());
        let overdue_users = pending.as_ref().map_or(0, |pending| pending.made_before(overdue_since));
        Ok(Status {
            topics: topics.iter().map(|(&name, state)| topic_status(name, state.as_ref().ok())).collect(),
            consumers,
            workers: reports.len(),
            overdue_erasures: sweeper::count_overdue(self).await? + overdue_users,
            users_to_forget: pending.map(|pending| pending.made_before(Timestamp::MAX)),
            warnings: proxy_notice::load(&*self.stores.index).await?.into_iter().map(proxy_notice::warning).collect(),
            disagreements: Vec::new(),
        })
    }

    async fn status_of(&self, reader: &Reader, topic: &StoreResult<TopicState>, reports: &[Report]) -> ConsumerStatus {
        let vitals: Vec<&Vitals> = reports.iter().filter_map(|report| report.get(reader.name())).collect();
        let progress = match topic {
            Ok(topic) => self.progress_of(reader, topic).await,
            Err(outage) => Err(outage.clone().into()),
        };
        let state = reader.state_given(reports);
        let cause = match &state {
            State::Failed { cause } => Some(cause.clone()),
            _ => vitals.iter().find_map(|vitals| vitals.trouble.clone()),
        };
        ConsumerStatus {
            name: reader.name().to_owned(),
            topic: reader.topic,
            state: state.name(),
            lag: progress.as_ref().ok().map(|progress| progress.lag),
            lag_seconds: progress.as_ref().ok().map(|progress| progress.lag_seconds),
            unread_fill: progress.as_ref().ok().map(|progress| progress.unread_fill),
            stored: progress.as_ref().ok().map(|progress| progress.stored),
            workers: vitals.len(),
            queue_bytes: vitals.iter().map(|vitals| vitals.queue_bytes).sum(),
            queue_records: vitals.iter().map(|vitals| vitals.queue_records).sum(),
            queue_fill: vitals.iter().map(|vitals| vitals.queue_fill).fold(0.0, f64::max),
            is_held_back: vitals.iter().any(|vitals| vitals.is_held_back),
            pauses: vitals.iter().map(|vitals| vitals.pauses).sum(),
            rejects: None,
            cause: cause.or_else(|| progress.err().map(|error| error.to_string())),
            tuning: None,
        }
    }

    async fn progress_of(&self, reader: &Reader, topic: &TopicState) -> LakeResult<Progress> {
        let log = &*self.stores.log;
        let stored = reader.stored(self, topic).await?;
        let oldest = oldest_unstored(log, reader.topic, topic, &stored).await?;
        let unread_fill =
            Backlog::new(reader.topic, topic, &stored).share_of(self.settings.log.max_unread, log).await?;
        let lag_seconds = oldest.map_or(0.0, |oldest| time::now().duration_since(oldest).as_secs_f64().max(0.0));
        Ok(Progress { stored: stored.values().sum(), lag: lag(topic, &stored), lag_seconds, unread_fill })
    }
}

fn topic_status(name: Topic, state: Option<&TopicState>) -> TopicStatus {
    TopicStatus {
        name,
        partitions: state.map(|state| state.held.len()),
        appended: state.map(|state| state.held.values().map(|held| held.end).sum()),
    }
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
