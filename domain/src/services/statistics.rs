//! Pastes' read statistics.

use std::ops::AddAssign;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::StoreResult;
use crate::paste::PasteId;

/// The most entries in [`PasteStats::hours`]: thirty days of them.
pub const MAX_HOURS: usize = 30 * 24;
/// The most entries that [`Statistics::trending`] gives.
pub const MAX_TRENDS: usize = 50;

/// Answers come from the rollups and are cached for a few seconds. Each call answers or fails within a bounded time.
#[async_trait]
pub trait Statistics: Send + Sync {
    /// All zero for a paste that has no events. The caller checks that its own caller may read the paste.
    async fn paste(&self, id: PasteId) -> StoreResult<PasteStats>;

    /// The most read pastes of the last hour, most read first. The caller must check each against the index, and show
    /// only those that are listed and alive.
    async fn trending(&self) -> StoreResult<Vec<Trend>>;
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PasteStats {
    /// The totals over all hours, including those that `hours` leaves out.
    #[serde(flatten)]
    pub total: Counts,
    /// When the paste's text was last served.
    pub last_accessed: Option<Timestamp>,
    /// The newest hours in which anything happened, oldest first.
    pub hours: Vec<HourStats>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct HourStats {
    /// When the hour began.
    pub hour: Timestamp,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub reads: i64,
    pub impressions: i64,
    /// Each visitor counts once a day, in the hour of their first read.
    pub visitors: i64,
    pub likes: i64,
    pub shares: i64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.reads += more.reads;
        self.impressions += more.impressions;
        self.visitors += more.visitors;
        self.likes += more.likes;
        self.shares += more.shares;
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trend {
    pub paste_id: PasteId,
    pub reads: i64,
}
