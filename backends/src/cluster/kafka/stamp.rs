//! The topic that records which install owns the other topics. Its first record is the stamp, so of two installs that
//! race for a prefix one wins. Its last record holds the serial mark.

use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use spillway_domain::install::{Install, Stamp};
use spillway_domain::paste::PasteId;
use spillway_domain::stores::log::{Position, Record, SerialMark};
use spillway_domain::{StoreResult, to_json};

use super::clients::KafkaClients;
use super::reader::Reader;
use super::topics::STAMP_TOPIC;
use crate::cluster::error::missing;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct StampRecord {
    #[serde(flatten)]
    stamp: Stamp,
    serial: Option<PasteId>,
}

/// Hands out the clients once the stamp shows that the topics are this install's.
pub struct StampedTopics {
    clients: KafkaClients,
    stamp: Stamp,
    /// A flag and not a lock: during an outage, callers must not wait out each other's timeouts.
    is_checked: AtomicBool,
}

impl StampedTopics {
    pub fn new(clients: KafkaClients, install: &Install) -> Self {
        let stamp = Stamp { format: FORMAT, install: install.id.clone() };
        Self { clients, stamp, is_checked: AtomicBool::new(false) }
    }

    pub fn unchecked(&self) -> &KafkaClients {
        &self.clients
    }

    /// The clients, once the topics are known to be this install's.
    pub async fn checked(&self) -> StoreResult<&KafkaClients> {
        if !self.is_checked.load(Ordering::Relaxed) {
            let place = format!("the Kafka topic {}", self.clients.brokers.prefixed(STAMP_TOPIC));
            let first =
                self.fetch_end(Iterator::next).await?.ok_or_else(|| missing(format!("the stamp in {place}")))?;
            self.stamp.check(&place, &first.payload)?;
            self.is_checked.store(true, Ordering::Relaxed);
        }
        Ok(&self.clients)
    }

    /// Stamps the topics unless they have a stamp. Only a new install is known to have leased no serial number.
    pub async fn claim(&self, is_new_install: bool) -> StoreResult<()> {
        if self.fetch_end(Iterator::next).await?.is_none() {
            self.append(is_new_install.then_some(0)).await?;
        }
        self.checked().await.map(drop)
    }

    pub async fn serial_mark(&self) -> StoreResult<Option<SerialMark>> {
        self.checked().await?;
        let Some(last) = self.fetch_end(DoubleEndedIterator::next_back).await? else { return Ok(None) };
        // The last record may be the stamp of an install that lost the race.
        let entry = serde_json::from_slice::<StampRecord>(&last.payload).ok().filter(|entry| entry.stamp == self.stamp);
        Ok(entry.and_then(|entry| entry.serial).map(|serial| SerialMark { serial, at: last.appended_at }))
    }

    pub async fn set_serial_mark(&self, serial: PasteId) -> StoreResult<()> {
        self.checked().await?;
        self.append(Some(serial)).await
    }

    async fn append(&self, serial: Option<PasteId>) -> StoreResult<()> {
        let entry = to_json(&StampRecord { stamp: self.stamp.clone(), serial });
        self.clients.appender.append(STAMP_TOPIC, entry.into()).await.map(drop)
    }

    async fn fetch_end(&self, pick: fn(&mut std::ops::Range<i64>) -> Option<i64>) -> StoreResult<Option<Record>> {
        let fetch = move |reader: &mut Reader| {
            let offset = reader.describe(STAMP_TOPIC)?.held.get_mut(&0).and_then(pick);
            offset.map_or(Ok(None), |offset| reader.fetch(STAMP_TOPIC, Position { partition: 0, offset }))
        };
        self.clients.probes.call(fetch).await
    }
}
