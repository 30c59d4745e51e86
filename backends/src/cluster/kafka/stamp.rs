//! The topic that says whose the other topics are. Its first record is the stamp, so of two installs that race for a
//! prefix one wins. Its last record holds the mark of serial numbers.

use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use spillway_domain::install::{Install, Stamp};
use spillway_domain::paste::PasteId;
use spillway_domain::stores::log::{Position, Record, SerialMark, Topic};
use spillway_domain::{StoreResult, to_json};

use super::Cluster;
use super::reader::Reader;
use crate::cluster::{in_use, missing};

pub const TOPIC: &str = "spillway";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Entry {
    #[serde(flatten)]
    stamp: Stamp,
    serial: Option<PasteId>,
}

/// The way to the brokers for one install.
pub struct StampedTopics {
    cluster: Cluster,
    stamp: Stamp,
    /// A flag and not a lock: during an outage, callers must not wait out each other's timeouts.
    is_checked: AtomicBool,
}

impl Cluster {
    /// Refuses topics that have a stamp, or that an install has used without one.
    pub async fn check_unused(&self) -> StoreResult<()> {
        let check = |reader: &mut Reader| {
            for topic in Topic::ALL.map(Topic::name).into_iter().chain([TOPIC]) {
                if reader.exists(topic)? && reader.describe(topic)?.held.values().any(|held| held.end > 0) {
                    let place = format!("the Kafka topic {}", reader.brokers.topic(topic));
                    return Err(in_use(place, "give it a `kafka.prefix` of its own"));
                }
            }
            Ok(())
        };
        self.inspectors.call(check).await
    }
}

impl StampedTopics {
    pub fn new(cluster: Cluster, install: &Install) -> Self {
        let stamp = Stamp { format: FORMAT, install: install.id.clone() };
        Self { cluster, stamp, is_checked: AtomicBool::new(false) }
    }

    pub fn unchecked(&self) -> &Cluster {
        &self.cluster
    }

    /// The brokers, once the topics are known to be this install's.
    pub async fn checked(&self) -> StoreResult<&Cluster> {
        if !self.is_checked.load(Ordering::Relaxed) {
            let place = format!("the Kafka topic {}", self.cluster.brokers.topic(TOPIC));
            let first = self.record(Iterator::next).await?.ok_or_else(|| missing(format!("the stamp in {place}")))?;
            self.stamp.check(&place, &first.payload)?;
            self.is_checked.store(true, Ordering::Relaxed);
        }
        Ok(&self.cluster)
    }

    /// Stamps the topics unless they have a stamp. Only a new install is known to have leased no serial number.
    pub async fn claim(&self, is_new_install: bool) -> StoreResult<()> {
        if self.record(Iterator::next).await?.is_none() {
            self.append(is_new_install.then_some(0)).await?;
        }
        self.checked().await.map(drop)
    }

    pub async fn serial_mark(&self) -> StoreResult<Option<SerialMark>> {
        self.checked().await?;
        let Some(last) = self.record(DoubleEndedIterator::next_back).await? else { return Ok(None) };
        // It may be the stamp of an install that lost the race.
        let entry = serde_json::from_slice::<Entry>(&last.payload).ok().filter(|entry| entry.stamp == self.stamp);
        Ok(entry.and_then(|entry| entry.serial).map(|serial| SerialMark { serial, at: last.appended_at }))
    }

    pub async fn set_serial_mark(&self, serial: PasteId) -> StoreResult<()> {
        self.checked().await?;
        self.append(Some(serial)).await
    }

    async fn append(&self, serial: Option<PasteId>) -> StoreResult<()> {
        let entry = to_json(&Entry { stamp: self.stamp.clone(), serial });
        self.cluster.appender.append(TOPIC, entry.into()).await.map(drop)
    }

    async fn record(&self, pick: fn(&mut std::ops::Range<i64>) -> Option<i64>) -> StoreResult<Option<Record>> {
        let fetch = move |reader: &mut Reader| {
            let offset = reader.describe(TOPIC)?.held.get_mut(&0).and_then(pick);
            offset.map_or(Ok(None), |offset| reader.fetch(TOPIC, Position { partition: 0, offset }))
        };
        self.cluster.probers.call(fetch).await
    }
}
