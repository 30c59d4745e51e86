//! Making and removing snapshots, one process at a time for each name; and the daily one.

use std::time::Duration;

use jiff::civil::Date;
use spillway_analytics::snapshot::{SnapshotName, no_such_snapshot};
use spillway_analytics::{LakeError, LakeResult, Survey, TableName, day_of};
use spillway_domain::index::Shelf;
use spillway_domain::time;

use crate::Pipeline;
use crate::flows::{Catalog, Flow, State};
use crate::lease::Lease;

const LEASE_TERM: Duration = Duration::from_secs(12);

/// The last day that needs no daily snapshot. It is what keeps one that was removed from being made again.
const DAILY_THROUGH: &str = "daily_snapshots_through";

impl Pipeline {
    /// Every table at its newest version, with its last closed day.
    pub async fn survey(&self) -> LakeResult<Survey> {
        self.lake.survey(self.stores.log.as_ref(), &self.flow_names(|_| true).await?, time::now()).await
    }

    /// Returns the folder's path or URL.
    pub async fn create_snapshot(&self, name: &SnapshotName) -> LakeResult<String> {
        if name.day().is_some() {
            return Err(LakeError::Invalid(format!("names like `{name}` are kept for the daily snapshots")));
        }
        let work = async { self.lake.write_snapshot(name, &self.survey().await?).await };
        self.await_turn(name).await?.during(work).await??;
        self.lake.snapshot_location(name).await
    }

    pub async fn remove_snapshot(&self, name: &SnapshotName) -> LakeResult<()> {
        let was_there = self.await_turn(name).await?.during(self.lake.remove_snapshot(name)).await??;
        was_there.then_some(()).ok_or_else(|| no_such_snapshot(name))
    }

    /// Makes one for each day that has rows and has closed since the last.
    pub(super) async fn make_daily_snapshots(&self) -> LakeResult<()> {
        let through: Option<Date> = self.stores.index.read(Shelf::System, DAILY_THROUGH).await?.flatten();
        if !self.settings.lake.daily_snapshots || through >= day_of(time::now()).yesterday().ok() {
            return Ok(());
        }
        // A user's flow that is paused or has failed holds nothing up: the manifest shows how far it had come.
        let awaited = self.flow_names(|flow| flow.name.is_built_in() || flow.state == State::Running).await?;
        let survey = self.survey().await?;
        let Some(closed) = survey.closed_in(&awaited).filter(|&day| Some(day) > through) else { return Ok(()) };
        for day in survey.days()? {
            if Some(day) > through && day <= closed && !self.has_expired(day) {
                let name = SnapshotName::daily(day);
                let write = async {
                    let is_made = self.lake.has_snapshot(&name).await?;
                    if is_made { Ok(()) } else { self.lake.write_snapshot(&name, &survey).await }
                };
                self.await_turn(&name).await?.during(write).await??;
            }
        }
        let advance = |through: &mut Option<Date>| {
            *through = Some(closed).max(*through);
            Ok(())
        };
        self.stores.index.update(Shelf::System, DAILY_THROUGH, advance).await
    }

    /// Removes the daily snapshots that have expired, and what a crash left of any snapshot.
    pub(super) async fn sweep_snapshots(&self) -> LakeResult<()> {
        for name in self.lake.snapshot_folders().await? {
            let has_expired = name.day().is_some_and(|day| self.has_expired(day));
            if (has_expired || !self.lake.has_snapshot(&name).await?)
                && let Some(turn) = self.take_turn(&name).await?
            {
                // Its maker may have finished since the first look.
                let remove = async {
                    if has_expired || !self.lake.has_snapshot(&name).await? {
                        self.lake.remove_snapshot(&name).await?;
                    }
                    LakeResult::Ok(())
                };
                turn.during(remove).await??;
            }
        }
        Ok(())
    }

    fn has_expired(&self, day: Date) -> bool {
        self.settings.lake.keep_daily_snapshots.0.is_some_and(|period| day < day_of(period.before(time::now())))
    }

    async fn flow_names(&self, is_wanted: impl Fn(&Flow) -> bool) -> LakeResult<Vec<TableName>> {
        Ok(Catalog::load(&self.stores).await?.flows().filter(is_wanted).map(|flow| flow.name).collect())
    }

    async fn take_turn(&self, name: &SnapshotName) -> LakeResult<Option<Lease>> {
        Ok(Lease::take(&self.stores.index, &job(name), LEASE_TERM).await?)
    }

    async fn await_turn(&self, name: &SnapshotName) -> LakeResult<Lease> {
        let turn = Lease::await_turn(&self.stores.index, &job(name), LEASE_TERM).await?;
        turn.ok_or_else(|| LakeError::Invalid(format!("another process is at work on the snapshot `{name}`")))
    }
}

fn job(name: &SnapshotName) -> String {
    format!("snapshot/{name}")
}
