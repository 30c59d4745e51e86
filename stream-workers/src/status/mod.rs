//! What `spillway status` shows: the stores' own account, beside the reports of nodes and workers.

mod consumers;
mod hottest;
mod problems;
mod stores;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use spillway_analytics::dead_letters::count_rejects;
use spillway_analytics::{LakeError, LakeResult};
use spillway_domain::notices::traffic::{TRAFFIC, Traffic};
use spillway_domain::notices::untrusted_proxy::{self, UNTRUSTED_PROXY};
pub use spillway_domain::services::pipeline::{ConsumerStatus, Status};
use spillway_domain::services::pipeline::{Store, TopicStatus};
use spillway_domain::stores::log::{Topic, TopicState};
use spillway_domain::{StoreError, StoreResult, time};

pub use self::stores::Examined;
use crate::flows::Catalog;
use crate::notices::{Notices, Report};
use crate::presence::{self, Process};
use crate::probe::{PROBE_WITHIN, Troubles};
use crate::progress::Reader;
use crate::retention::Policies;
use crate::{Pipeline, sweeper};

/// For a figure from a store that has answered its probe. With the probes, `status` ends within half a minute.
const FIGURE_WITHIN: Duration = Duration::from_secs(20);

/// What is known before any figure is worked out.
struct Facts {
    catalog: Catalog,
    reports: Vec<Report>,
    processes: Vec<Process>,
    /// As this process finds the stores.
    troubles: Troubles,
    topics: BTreeMap<Topic, LakeResult<TopicState>>,
}

impl Pipeline {
    pub async fn status(&self) -> LakeResult<Status> {
        let policies = Policies::load(&self.stores).await?;
        let status = policies.for_command(self).status_as_set().await?;
        Ok(Status { disagreements: policies.disagreements(), ..status })
    }

    async fn status_as_set(&self) -> LakeResult<Status> {
        let describe =
            |topic| self.answer_of(Store::Log, PROBE_WITHIN, async move { Ok(self.stores.log.describe(topic).await?) });
        let (troubles, described) = tokio::join!(self.probe_stores(PROBE_WITHIN), join_all(Topic::ALL.map(describe)));
        let (catalog, notices) = tokio::try_join!(Catalog::load(&self.stores), Notices::load(&*self.stores.index))?;
        let (reports, processes) = (notices.reports()?, presence::alive(&notices)?);
        let facts =
            Facts { catalog, reports, processes, troubles, topics: Topic::ALL.into_iter().zip(described).collect() };
        let traffic: Vec<Traffic> = notices.of(&TRAFFIC)?.into_iter().map(|(_, it)| it).collect();

        let readers = Reader::all(&facts.catalog);
        let (mut consumers, rejects, pending, damage) = tokio::join!(
            join_all(readers.iter().map(|reader| self.status_of(reader, &facts))),
            self.figure_from_lake(&facts, count_rejects(&self.lake)),
            self.figure_from_lake(&facts, self.pending_rewrite()),
            self.figure_from_lake(&facts, self.damage(&facts)),
        );
        for (consumer, _) in &mut consumers {
            consumer.rejects = rejects.as_ref().ok().map(|counts| counts.get(&consumer.name).copied().unwrap_or(0));
        }
        let overdue_since = self.settings.pastes.erase_within.before(time::now());
        let overdue_users = pending.as_ref().map_or(0, |pending| pending.made_before(overdue_since));
        let (consumers, are_overdue): (_, Vec<bool>) = consumers.into_iter().unzip();
        let mut status = Status {
            problems: Vec::new(),
            stores: stores::judge(&facts, damage),
            hottest: hottest::among(&self.stores, &traffic).await?,
            topics: facts.topics.iter().map(|(&name, state)| topic_status(name, state.as_ref().ok())).collect(),
            consumers,
            workers: facts.reports.iter().filter(|report| !report.is_empty()).count(),
            overdue_erasures: sweeper::count_overdue(self).await? + overdue_users,
            users_to_forget: pending.ok().map(|pending| pending.made_before(Timestamp::MAX)),
            warnings: self.warnings(&notices, &facts, &traffic).await?,
            disagreements: Vec::new(),
        };
        status.problems = problems::of(&status, &are_overdue);
        Ok(status)
    }

    /// A lake that failed its probe is not asked again.
    async fn figure_from_lake<T>(&self, facts: &Facts, figure: impl Future<Output = LakeResult<T>>) -> LakeResult<T> {
        match facts.troubles.get(&Store::Lake) {
            Some(trouble) => Err(StoreError::refused(trouble.cause.clone()).into()),
            None => self.answer_of(Store::Lake, FIGURE_WITHIN, figure).await,
        }
    }

    async fn warnings(&self, notices: &Notices, facts: &Facts, traffic: &[Traffic]) -> StoreResult<Vec<String>> {
        let loss = |(_, process): (_, Process)| match process.has_ended_here() {
            true => format!("{process} has ended without stopping"),
            false => format!("{process} has gone silent"),
        };
        let mut warnings: Vec<String> = presence::lost(notices)?.into_iter().map(loss).collect();
        warnings.extend(BTreeSet::from_iter(facts.processes.iter().flat_map(|process| process.warnings.clone())));
        let dropped: u64 = traffic.iter().map(|node| node.dropped_events).sum();
        warnings.extend(
            (dropped > 0).then(|| format!("nodes have dropped {dropped} of their own events in the last ten seconds")),
        );
        warnings.extend(UNTRUSTED_PROXY.get(&*self.stores.index).await?.map(untrusted_proxy::warning));
        Ok(warnings)
    }

    /// All that can be said while the index, which every other figure needs, cannot be reached.
    pub fn status_without_index(error: LakeError) -> Status {
        let mut status =
            Status { stores: vec![stores::status_of(Store::Index, Some(error.into()), None)], ..Status::default() };
        status.problems = problems::of(&status, &[]);
        status
    }
}

fn topic_status(name: Topic, state: Option<&TopicState>) -> TopicStatus {
    TopicStatus {
        name,
        partitions: state.map(|state| state.held.len()),
        appended: state.map(|state| state.held.values().map(|held| held.end).sum()),
    }
}
