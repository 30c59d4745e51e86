//! Trims the log of what every consumer has stored: `pastes` at once, and the other topics after their retention.

use std::time::Duration;

use spillway_analytics::sink::FlowTable;
use spillway_analytics::{Lake, LakeResult, TableName};
use spillway_domain::settings::Settings;
use spillway_domain::stores::log::{Backlog, Offsets, Topic, TopicState};
use spillway_domain::time::{self, Period};
use spillway_domain::{StoreResult, Stores};

use crate::coordination::{Lease, check_no_backup};
use crate::flow_catalog::{Catalog, FlowState};
use crate::workers::deduplication::trimming::leave_windows;
use crate::workers::flow::commit::Committer;
use crate::workers::lag::{Reader, oldest_unstored};

const LEASE_TERM: Duration = Duration::from_secs(10);
/// How long a flow that was just applied or resumed has to get ahead of the retention.
const STARTING_GRACE: Period = Period::seconds(60 * 60);

pub struct LogTrimmer<'a> {
    pub stores: &'a Stores,
    pub lake: &'a Lake,
    pub settings: &'a Settings,
}

impl LogTrimmer<'_> {
    /// A topic whose trim fails does not stop the other topics' trims.
    pub async fn trim(&self) -> LakeResult<()> {
        let mut outcome = Ok(());
        for topic in Topic::OWN {
            let state = self.stores.log.describe(topic).await?;
            if state.held.values().any(|held| !held.is_empty()) {
                let trimmed = with_trim_lease(self.stores, topic, self.trim_topic(topic, &state)).await?;
                outcome = outcome.and(trimmed.unwrap_or(Ok(())));
            }
        }
        outcome
    }

    async fn trim_topic(&self, topic: Topic, state: &TopicState) -> LakeResult<()> {
        let (log, catalog) = (&*self.stores.log, Catalog::load(self.stores).await?);
        // Paused and failed flows count too: they lose nothing while they wait.
        let readers: Vec<Reader> = Reader::all(&catalog).into_iter().filter(|reader| reader.topic == topic).collect();
        let mut cut: Offsets = state.ends();
        for built_in in readers.iter().filter(|reader| reader.users_flow().is_none()) {
            lower(&mut cut, &built_in.stored(self.stores, self.lake, state).await?);
        }
        if topic != Topic::Pastes {
            let retention =
                self.settings.log.retention.max(Period(log.own_retention(topic).await?.unwrap_or_default()));
            for (&partition, end) in &mut cut {
                let held = state.held[&partition].start..*end;
                *end = log.end_of_older(topic, partition, held, retention.before(time::now())).await?;
            }
            // Well past the retention, so that a failed flow loses a range now and then, not at every sweep.
            let long_ago = Period(retention.0 + retention.0 / 8).before(time::now());
            let (mut too_far_behind, recently) = (Vec::new(), Some(STARTING_GRACE.before(time::now())));
            for (reader, name) in readers.iter().filter_map(|reader| Some((reader, reader.users_flow()?))) {
                let stored = reader.stored(self.stores, self.lake, state).await?;
                let is_starting = reader.state == FlowState::Running && catalog.changed_at(name) > recently;
                if !is_starting
                    && oldest_unstored(log, topic, state, &stored).await?.into_values().any(|oldest| oldest < long_ago)
                    && Backlog::new(topic, state, &stored).exceeds(self.settings.log.max_unread, log).await?
                {
                    too_far_behind.push((name, stored));
                } else {
                    lower(&mut cut, &stored);
                }
            }
            for (name, stored) in too_far_behind {
                if stored.iter().any(|(partition, &offset)| offset < cut[partition]) {
                    self.fail_and_skip(name, state, &cut).await?;
                }
            }
            cut = leave_windows(self.stores, topic, state, &cut, retention).await?;
        }
        log.describe_same(topic, &state.incarnation).await?;
        check_no_backup(self.stores).await?;
        Ok(log.trim(topic, &cut).await?)
    }

    /// Fails a flow that is too far behind, and moves it on to `starts` with a note of the range that it misses.
    async fn fail_and_skip(&self, name: &TableName, topic: &TopicState, starts: &Offsets) -> LakeResult<()> {
        let (max, loss) = (self.settings.log.max_unread, "has lost the records that `rejected` notes");
        let cause = format!("it was more than the {max} of `log.max_unread` behind, and {loss}: resume it");
        tracing::error!(flow = name.as_str(), "failed: {cause}");
        Catalog::set_state(self.stores, name, FlowState::Failed { cause }).await?;
        let flow = Catalog::load(self.stores).await?.flow(name)?;
        let Some(table) = FlowTable::open(self.lake, name).await? else { return Ok(()) };
        let mut trimmed = topic.clone();
        trimmed.held.iter_mut().for_each(|(partition, held)| held.start = starts[partition]);
        let (partitions, tuning) = (Vec::from_iter(starts.keys().copied()), flow.tuning(self.settings));
        Committer::resume(self.stores, self.lake, &flow, tuning, table, &trimmed, &partitions).await.map(drop)
    }
}

/// Trims and replays of a topic share one lease. `None` if a replay holds the lease.
pub async fn with_trim_lease<W: Future>(stores: &Stores, topic: Topic, work: W) -> StoreResult<Option<W::Output>> {
    match Lease::acquire(&stores.index, &format!("start-of-{topic}"), LEASE_TERM).await? {
        Some(lease) => lease.during(work).await.map(Some),
        None => Ok(None),
    }
}

fn lower(offsets: &mut Offsets, limits: &Offsets) {
    offsets.iter_mut().for_each(|(partition, offset)| *offset = limits[partition].min(*offset));
}
