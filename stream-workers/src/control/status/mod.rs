//! What `spillway status` shows: figures read from the stores, and the reports of nodes and workers.

mod consumers;
mod facts;
mod hottest;
mod problems;
pub(crate) mod stores;

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use jiff::Timestamp;
use spillway_analytics::dead_letters::count_rejects;
use spillway_analytics::{LakeError, LakeResult};
use spillway_domain::notices::traffic::{TRAFFIC, Traffic};
use spillway_domain::notices::untrusted_proxy::{self, UNTRUSTED_PROXY};
use spillway_domain::pause::Pause;
use spillway_domain::services::pipeline::{Status, Store, TopicStatus};
use spillway_domain::settings::Settings;
use spillway_domain::standby::Standby;
use spillway_domain::stores::log::{Topic, TopicState};
use spillway_domain::{StoreResult, time};

use self::facts::Facts;
use self::stores::DamageCache;
use crate::coordination::{Members, Notices, PROBE_WITHIN, Policies, Process, StoreProbe};
use crate::flow_catalog::Catalog;
use crate::workers::lag::Reader;
use crate::workers::sweeper::erase_pastes::count_overdue;
use crate::workers::upkeep::forget_users::PendingRewrite;

const NOT_IN_USE: &str = "this copy is not in use yet: once a node or a worker starts, it takes no further pass";

/// Works out the pipeline's status.
pub struct StatusMonitor {
    pub(crate) settings: Arc<Settings>,
    pub(crate) probe: StoreProbe,
    pub(crate) damage: Arc<DamageCache>,
}

impl StatusMonitor {
    pub fn status(&self) -> BoxFuture<'_, LakeResult<Status>> {
        Box::pin(async move {
            let probe @ StoreProbe { stores, lake, .. } = &self.probe;
            let policies = Policies::load(stores).await?;
            let settings = policies.for_command(&self.settings);
            let describe =
                |topic| async move { Ok(probe.ask(Store::Log, PROBE_WITHIN, stores.log.describe(topic)).await??) };
            let (catalog, notices) = tokio::try_join!(Catalog::load(stores), Notices::load(&*stores.index))?;
            let topics = catalog.topics();
            let (faults, described) =
                tokio::join!(probe.faults(PROBE_WITHIN), join_all(topics.iter().copied().map(describe)));
            let (members, topics) = (Members::of(&notices)?, topics.into_iter().zip(described).collect());
            let facts = Facts { probe, settings, catalog, members, faults, topics };
            let traffic: Vec<Traffic> = notices.of(&TRAFFIC)?.into_iter().map(|(_, it)| it).collect();

            let readers = Reader::all(&facts.catalog);
            let (mut consumers, rejects, pending, damage) = tokio::join!(
                join_all(readers.iter().map(|reader| consumers::status_of(reader, &facts))),
                facts.ask_lake(count_rejects(lake)),
                facts.ask_lake(PendingRewrite::load(stores, lake)),
                facts.ask_lake(self.damage.damage(&facts)),
            );
            for (consumer, _) in &mut consumers {
                consumer.rejects = rejects.as_ref().ok().map(|counts| counts.get(&consumer.name).copied().unwrap_or(0));
            }
            let overdue_since = facts.settings.pastes.erase_within.before(time::now());
            let overdue_users = pending.as_ref().map_or(0, |pending| pending.made_before(overdue_since));
            let (consumers, are_overdue): (_, Vec<bool>) = consumers.into_iter().unzip();
            let mut status = Status {
                problems: Vec::new(),
                stores: stores::judge(&facts, damage),
                hottest: hottest::among(stores, &traffic).await?,
                topics: facts.topics.iter().map(topic_status).collect(),
                consumers,
                workers: facts.members.reports.iter().filter(|report| !report.is_empty()).count(),
                overdue_erasures: count_overdue(stores, overdue_since).await? + overdue_users,
                users_to_forget: pending.ok().map(|pending| pending.made_before(Timestamp::MAX)),
                warnings: self.warnings(&facts, &traffic).await?,
                disagreements: policies.disagreements(),
            };
            let standby = Standby::load(&*stores.index).await?.map(|_| NOT_IN_USE.into());
            status.problems = match Pause::load(&*stores.index).await?.map(|pause| pause.to_string()).or(standby) {
                Some(cause) => problems::while_resting(&status, &cause),
                None => problems::of(&status, &are_overdue),
            };
            Ok(status)
        })
    }

    async fn warnings(&self, facts: &Facts<'_>, traffic: &[Traffic]) -> StoreResult<Vec<String>> {
        let how = |it: &Process| if it.has_ended_here() { "ended without stopping" } else { "gone silent" };
        let mut warnings = Vec::from_iter(facts.members.lost.iter().map(|(_, it)| format!("{it} has {}", how(it))));
        warnings.extend(BTreeSet::from_iter(facts.members.alive.iter().flat_map(|process| process.warnings.clone())));
        let dropped: u64 = traffic.iter().map(|node| node.dropped_events).sum();
        if dropped > 0 {
            warnings.push(format!("nodes have dropped {dropped} of their own events in the last ten seconds"));
        }
        warnings.extend(UNTRUSTED_PROXY.get(&*self.probe.stores.index).await?.map(untrusted_proxy::warning));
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

fn topic_status((&name, state): (&Topic, &LakeResult<TopicState>)) -> TopicStatus {
    let held = state.as_ref().ok().map(|state| &state.held);
    let appended = held.map(|held| held.values().map(|range| range.end).sum());
    TopicStatus { name, partitions: held.map(|held| held.len()), appended }
}
