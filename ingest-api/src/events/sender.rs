//! Moves buffered events into the log, in batches, through any outage.

use std::time::Duration;

use bytes::Bytes;
use spillway_domain::accounts::UserName;
use spillway_domain::backoff::Backoff;
use spillway_domain::log::Topic;
use spillway_domain::{StoreResult, Stores};
use spillway_schemas::EventRecord;
use uuid::Uuid;

use super::salt::Salts;
use super::{Event, EventBuffer, count_dropped, random_id};

/// How long an event waits for company. One append for many is what keeps reads cheap.
const GATHER_FOR: Duration = Duration::from_millis(10);
const BATCH_EVENTS: usize = 8192;
const VISITOR_HEX_DIGITS: usize = 32;
/// How often an idle sender looks whether its salt has lapsed.
const IDLE_CHECK: Duration = Duration::from_secs(60);

/// Runs until the buffer is closed and empty, or until `give_up`; what is left then counts as dropped.
pub async fn send(buffer: &EventBuffer, stores: &Stores, give_up: impl Future<Output = ()>) {
    count_dropped(0);
    let mut sender = Sender { buffer, stores, salts: Salts::new(stores.index.clone()), in_hand: 0 };
    tokio::select! {
        biased;
        () = sender.run() => {}
        () = give_up => {
            buffer.close();
            let lost = sender.in_hand + buffer.waiting().await;
            count_dropped(lost);
            tracing::warn!(lost, "the log did not take the last events within `drain_within`");
        }
    }
}

struct Sender<'a> {
    buffer: &'a EventBuffer,
    stores: &'a Stores,
    salts: Salts,
    /// Taken from the buffer and not known to be in the log.
    in_hand: usize,
}

impl Sender<'_> {
    async fn run(&mut self) {
        loop {
            match tokio::time::timeout(IDLE_CHECK, self.buffer.waiting()).await {
                Err(_) => self.salts.forget_lapsed(),
                Ok(0) => return,
                Ok(waiting) => {
                    if waiting < BATCH_EVENTS {
                        tokio::time::sleep(GATHER_FOR).await;
                    }
                    self.send_batch().await;
                }
            }
        }
    }

    async fn send_batch(&mut self) {
        let events = self.buffer.take(BATCH_EVENTS);
        self.in_hand = events.len();
        let mut backoff = Backoff::for_outages();
        let records = loop {
            match self.encode(&events).await {
                Ok(records) => break records,
                Err(error) => tracing::warn!(%error, "events wait for the day's salt"),
            }
            backoff.wait().await;
        };
        let bytes = events.into_iter().map(|event| event.bytes()).sum();
        self.append(records).await;
        self.in_hand = 0;
        self.buffer.release(bytes);
    }

    async fn encode(&mut self, events: &[Event]) -> StoreResult<Vec<Bytes>> {
        let mut records = Vec::with_capacity(events.len());
        let mut id_text = Uuid::encode_buffer();
        for Event { kind, paste_id, target, at, visit } in events {
            let visitor = self.salts.at(*at).await?.map(|salt| visit.visitor(&salt).to_hex());
            let record = EventRecord {
                paste_id: *paste_id,
                target: *target,
                user_id: visit.user.as_ref().map(UserName::as_str),
                visitor: visitor.as_ref().map(|hex| &hex[..VISITOR_HEX_DIGITS]),
                referrer_host: visit.referrer_host.as_deref(),
                agent: visit.agent.as_deref(),
                ..EventRecord::new(random_id().encode_lower(&mut id_text), *kind, at.as_microsecond())
            };
            records.push(record.encode());
        }
        Ok(records)
    }

    /// A record whose fate is unknown is sent again as it is, so that its `event_id` lets the lake count it once.
    async fn append(&mut self, mut records: Vec<Bytes>) {
        let mut backoff = Backoff::for_outages();
        while let Err(unappended) = self.stores.log.append_all(Topic::Events, records).await {
            records = unappended.payloads;
            self.in_hand = records.len();
            tracing::warn!(error = %unappended.error, events = records.len(), "events wait for the log");
            // Each append to a log that is down would end in doubt, so only a harmless call asks if it is back.
            backoff.wait().await;
            while let Err(error) = self.stores.log.describe(Topic::Events).await {
                tracing::debug!(%error, "the log is still down");
                backoff.wait().await;
            }
            if unappended.in_doubt {
                metrics::counter!("spillway_events_resent_total").increment(records.len() as u64);
            }
        }
    }
}
