//! Making and removing snapshots, one process at a time for each name; and the daily snapshot.

use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use spillway_analytics::forget::Mask;
use spillway_analytics::snapshot::{
    Inventory, SnapshotName, Snapshots, mask_snapshot, no_such_snapshot, write_snapshot,
};
use spillway_analytics::{Lake, LakeError, LakeResult, TableName, day_of};
use spillway_domain::stores::documents::Document;
use spillway_domain::stores::index::Collection;
use spillway_domain::time::{self, Period};
use spillway_domain::{Stores, settings};

use crate::coordination::Lease;
use crate::flow_catalog::Catalog;

const LEASE_TERM: Duration = Duration::from_secs(12);

/// The last day that needs no daily snapshot. This keeps a removed daily snapshot from being made again.
const DAILY_THROUGH: Document<Option<Date>> = Document::new(Collection::System, "daily_snapshots_through");

pub struct SnapshotManager<'a> {
    pub stores: &'a Stores,
    pub lake: &'a Lake,
}

impl SnapshotManager<'_> {
    /// Every table at its newest version, with its last closed day.
    pub async fn inventory(&self) -> LakeResult<Inventory> {
        Inventory::take(self.lake, self.stores.log.as_ref(), &self.flow_names().await?, time::now()).await
    }

    /// Returns the folder's path or URL.
    pub async fn create(&self, name: &SnapshotName) -> LakeResult<String> {
        if name.day().is_some() {
            return Err(LakeError::invalid(format!("names like `{name}` are kept for the daily snapshots")));
        }
        let work = async { write_snapshot(self.lake, name, &self.inventory().await?).await };
        self.acquire(name).await?.during(work).await??;
        Snapshots(self.lake).location(name).await
    }

    pub async fn remove(&self, name: &SnapshotName) -> LakeResult<()> {
        let was_there = self.acquire(name).await?.during(Snapshots(self.lake).remove(name)).await??;
        was_there.then_some(()).ok_or_else(|| no_such_snapshot(name))
    }

    /// A snapshot whose masking fails does not stop the other snapshots.
    pub(crate) async fn mask(&self, mask: &Mask) -> LakeResult<()> {
        let mut outcome = Ok(());
        for name in Snapshots(self.lake).folders().await? {
            let masked = async { self.acquire(&name).await?.during(mask_snapshot(self.lake, &name, mask)).await? };
            outcome = outcome.and(masked.await);
        }
        outcome
    }

    /// Makes a snapshot for each day that has rows and has closed since the last.
    pub(crate) async fn make_daily(&self, settings: &settings::Lake) -> LakeResult<()> {
        let through = self.daily_through().await?;
        if !settings.daily_snapshots || through >= day_of(time::now()).yesterday().ok() {
            return Ok(());
        }
        // A flow that is paused or has failed is waited for too, since a snapshot never gains rows.
        let awaited = self.flow_names().await?;
        let inventory = self.inventory().await?;
        inventory.check_complete()?;
        let Some(closed) = inventory.closed_in(&awaited).filter(|&day| Some(day) > through) else { return Ok(()) };
        for day in inventory.days()? {
            if Some(day) > through && day <= closed && !has_expired(day, settings) {
                let name = SnapshotName::daily(day);
                let write = async {
                    match Snapshots(self.lake).manifest(&name).await? {
                        Some(made) if !inventory.has_more_than(&made)? => return Ok(()),
                        // This snapshot was made while the clock was ahead, before its day was over.
                        Some(_) => Snapshots(self.lake).remove(&name).await.map(drop)?,
                        None => {}
                    }
                    write_snapshot(self.lake, &name, &inventory).await
                };
                self.acquire(&name).await?.during(write).await??;
            }
        }
        let advance = |through: &mut Option<Date>| {
            *through = Some(closed).max(*through);
            Ok(())
        };
        DAILY_THROUGH.update(&*self.stores.index, advance).await
    }

    /// The lake's settings, with each table's retention stretched over the days that still wait for their snapshot.
    pub(crate) async fn sparing_days(&self, settings: &settings::Lake) -> LakeResult<settings::Lake> {
        let mut lake = settings.clone();
        if lake.daily_snapshots {
            let start_of_next = |day: Date| day.tomorrow().ok()?.to_zoned_datetime(TimeZone::UTC).ok();
            let first = self.daily_through().await?.and_then(start_of_next);
            let waiting =
                first.map_or(Period::FOREVER, |it| Period(time::now().duration_since(it.timestamp()).unsigned_abs()));
            let spared = waiting.min(lake.keep_daily_snapshots.0.unwrap_or(Period::FOREVER));
            lake.retention.values_mut().filter_map(|kept| kept.0.as_mut()).for_each(|kept| *kept = spared.max(*kept));
        }
        Ok(lake)
    }

    /// A stored day that is not over yet was recorded while the clock was ahead, and is moved back to yesterday.
    async fn daily_through(&self) -> LakeResult<Option<Date>> {
        let through: Option<Date> = DAILY_THROUGH.get(&*self.stores.index).await?.flatten();
        let yesterday = day_of(time::now()).yesterday().ok();
        if through <= yesterday {
            return Ok(through);
        }
        let come_back = |through: &mut Option<Date>| {
            *through = yesterday.min(*through);
            Ok(*through)
        };
        DAILY_THROUGH.update(&*self.stores.index, come_back).await
    }

    /// Removes the daily snapshots that have expired, and what a crash left of any snapshot.
    pub(crate) async fn sweep(&self, settings: &settings::Lake) -> LakeResult<()> {
        for name in Snapshots(self.lake).folders().await? {
            let has_expired = name.day().is_some_and(|day| has_expired(day, settings));
            if (has_expired || !Snapshots(self.lake).exists(&name).await?)
                && let Some(lease) = Lease::take(&self.stores.index, &lease_name(&name), LEASE_TERM).await?
            {
                // The snapshot's writer may have finished since the first check.
                let remove = async {
                    if has_expired || !Snapshots(self.lake).exists(&name).await? {
                        Snapshots(self.lake).remove(&name).await?;
                    }
                    LakeResult::Ok(())
                };
                lease.during(remove).await??;
            }
        }
        Ok(())
    }

    async fn flow_names(&self) -> LakeResult<Vec<TableName>> {
        Ok(Catalog::load(self.stores).await?.flows().map(|flow| flow.name).collect())
    }

    async fn acquire(&self, name: &SnapshotName) -> LakeResult<Lease> {
        let lease = Lease::acquire(&self.stores.index, &lease_name(name), LEASE_TERM).await?;
        lease.ok_or_else(|| LakeError::invalid(format!("another process is at work on the snapshot `{name}`")))
    }
}

fn lease_name(name: &SnapshotName) -> String {
    format!("snapshot/{name}")
}

fn has_expired(day: Date, settings: &settings::Lake) -> bool {
    settings.keep_daily_snapshots.0.is_some_and(|period| day < day_of(period.before(time::now())))
}
