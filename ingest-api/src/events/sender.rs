//! Moves buffered events into the log, in batches. While the log is slow or down they wait on disk.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::OptionFuture;
use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::settings::Settings;
use spillway_domain::stores::log::Topic;
use spillway_domain::{StoreResult, Stores, time};
use spillway_schemas::{EventKind, ServerEvent, mark_resent};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::buffer::{Event, EventBuffer, random_id};
use super::salt::Salts;
use super::spill::SpillFolder;

/// How long an event waits for others to join its batch. One append for many is what keeps reads cheap.
const LINGER: Duration = Duration::from_millis(10);
const BATCH_EVENTS: usize = 8192;
/// How often a sender looks for files that other nodes left, and whether its salt has expired.
const SCAN_EVERY: Duration = Duration::from_secs(30);
/// Events go to disk once the log has kept them waiting this long, or sooner if the buffer is half full.
const SPILL_AFTER: Duration = Duration::from_secs(1);
const CHECK_BUFFER_EVERY: Duration = Duration::from_millis(50);

/// Runs until the buffer is closed and every event is in the log or on disk, or until `give_up`.
pub async fn send(buffer: &EventBuffer, stores: &Stores, settings: &Settings, give_up: impl Future<Output = ()>) {
    buffer.traffic.count_dropped(0);
    let mut sender = Sender {
        buffer,
        stores,
        salts: Salts::new(stores.index.clone()),
        folder: Arc::new(SpillFolder::new(settings, &stores.install)),
        next_scan: Instant::now(),
        taken: Vec::new(),
        encoded: VecDeque::new(),
        in_flight: None,
        backoff: Backoff::for_outages(),
        has_warned: false,
        is_log_down: false,
    };
    tokio::select! {
        biased;
        () = sender.run() => {}
        () = give_up => sender.give_up().await,
    }
}

struct Sender<'a> {
    buffer: &'a EventBuffer,
    stores: &'a Stores,
    salts: Salts,
    folder: Arc<SpillFolder>,
    /// When to next scan the spill folder for files to send.
    next_scan: Instant,
    /// The events of these three fields have left the buffer, and are neither on disk nor known to be in the log.
    taken: Vec<Event>,
    encoded: VecDeque<Batch>,
    in_flight: Option<Batch>,
    backoff: Backoff,
    /// Whether the operator has been told that the disk takes no events.
    has_warned: bool,
    is_log_down: bool,
}

#[derive(Clone)]
struct Batch {
    records: Vec<Bytes>,
    /// The bytes that the batch's events count toward the buffer's limit.
    bytes: usize,
}

impl Sender<'_> {
    /// New events and spilled ones take turns.
    async fn run(&mut self) {
        loop {
            let is_up = (self.next_scan > Instant::now() || self.send_spilled().await) && self.send_buffered().await;
            if !is_up && !self.await_log().await {
                return;
            }
            if self.has_nothing_left() && self.next_scan > Instant::now() {
                return;
            }
        }
    }

    /// Appends one batch from the buffer. False if the log was found to be down.
    async fn send_buffered(&mut self) -> bool {
        if self.encoded.is_empty() {
            let Ok(waiting @ 1..) = tokio::time::timeout_at(self.next_scan, self.buffer.waiting()).await else {
                self.salts.forget_expired();
                return true;
            };
            if waiting < BATCH_EVENTS {
                sleep(LINGER).await;
            }
            let mut backoff = Backoff::for_outages();
            while let Err(error) = self.encode().await {
                tracing::warn!(%error, "events wait for the day's salt");
                backoff.wait().await;
            }
        }
        self.in_flight = self.encoded.pop_front();
        let Some(Batch { records, bytes }) = self.in_flight.clone() else { return true };
        let unsent = self.append(records).await;
        self.in_flight = None;
        if unsent.is_empty() {
            self.buffer.release(bytes);
            return true;
        }
        self.encoded.push_front(Batch { records: unsent, bytes });
        self.spill().await;
        false
    }

    /// Appends the oldest spilled file. False if the log was found to be down.
    async fn send_spilled(&mut self) -> bool {
        self.next_scan = Instant::now() + SCAN_EVERY;
        let found = self.on_disk(SpillFolder::oldest).await;
        let found = found.inspect_err(|error| tracing::warn!("cannot read the spilled events: {error}"));
        let Ok(Some(batch)) = found else { return true };
        let unsent = self.append(batch.records.clone()).await;
        let is_up = unsent.is_empty();
        match self.on_disk(move |folder| folder.settle(batch, &unsent)).await {
            Ok(()) => self.next_scan = Instant::now(),
            Err(error) => tracing::warn!("spilled events will be sent again: {error}"),
        }
        is_up
    }

    /// Returns the records that are not known to be in the log. A record that may have been appended is marked as
    /// resent, so that flows search for its first copy.
    async fn append(&mut self, records: Vec<Bytes>) -> Vec<Bytes> {
        let (log, wait) = (&self.stores.log, wait_to_resend(&records));
        let appending = async {
            OptionFuture::from(wait.map(sleep)).await;
            log.append_all(Topic::Events, records).await
        };
        let Err(unappended) = self.spilling_during(appending).await else {
            self.backoff.reset();
            if std::mem::take(&mut self.is_log_down) {
                tracing::info!("the log takes events again");
            }
            return Vec::new();
        };
        self.is_log_down = true;
        let events = unappended.payloads.len();
        tracing::warn!(error = %unappended.error, events, "events wait for the log");
        if !unappended.in_doubt {
            return unappended.payloads;
        }
        metrics::counter!("spillway_events_resent_total").increment(events as u64);
        unappended.payloads.into_iter().map(mark_resent).collect()
    }

    /// Waits until the log is back. False if the node stops first, with every event on disk.
    async fn await_log(&mut self) -> bool {
        let log = &self.stores.log;
        loop {
            let delay = self.backoff.next_delay();
            // An append to a log that is down has an unknown outcome, so the log is probed with a harmless call.
            let asking = async {
                sleep(delay).await;
                log.describe(Topic::Events).await
            };
            let Err(error) = self.spilling_during(asking).await else { return true };
            tracing::debug!(%error, "the log is still down");
            self.spill().await;
            if self.has_nothing_left() {
                tracing::warn!("the log is down, so the last events wait on disk for this node's next start");
                return false;
            }
        }
    }

    async fn spilling_during<T>(&mut self, wait: impl Future<Output = T>) -> T {
        let (over, buffer) = (CancellationToken::new(), self.buffer);
        let waiting = async {
            let _then_stop_spilling = over.drop_guard_ref();
            wait.await
        };
        let is_due = || async {
            let begun = Instant::now();
            sleep(CHECK_BUFFER_EVERY).await;
            while begun.elapsed() < SPILL_AFTER && !buffer.is_half_full() {
                sleep(CHECK_BUFFER_EVERY).await;
            }
        };
        let spilling = async {
            while over.run_until_cancelled(is_due()).await.is_some() {
                self.spill().await;
            }
        };
        tokio::join!(waiting, spilling).0
    }

    /// Moves the waiting events to disk. Events that the disk does not take stay in memory.
    async fn spill(&mut self) {
        let batches = self.encoded.len() + (self.taken.len() + self.buffer.len()).div_ceil(BATCH_EVENTS);
        for _ in 0..batches {
            if self.encoded.is_empty() && self.encode().await.is_err() {
                return;
            }
            let Some(Batch { records, bytes }) = self.encoded.front().cloned() else { return };
            let events = records.len();
            if let Err(error) = self.on_disk(move |folder| folder.add(&records)).await {
                if !std::mem::replace(&mut self.has_warned, true) {
                    tracing::warn!(
                        "events cannot wait on disk, and past `api.event_buffer_bytes` are dropped: {error}"
                    );
                }
                return;
            }
            self.encoded.pop_front();
            self.buffer.release(bytes);
            (self.next_scan, self.has_warned) = (Instant::now(), false);
            metrics::counter!("spillway_events_spilled_total").increment(events as u64);
        }
    }

    async fn give_up(&mut self) {
        self.buffer.close();
        let in_doubt = |batch: Batch| Batch { records: batch.records.into_iter().map(mark_resent).collect(), ..batch };
        self.encoded.extend(self.in_flight.take().map(in_doubt));
        // Without the day's salt this could take as long as the index does to fail.
        timeout(SPILL_AFTER, self.spill()).await.ok();
        let encoded: usize = self.encoded.iter().map(|batch| batch.records.len()).sum();
        let lost = self.buffer.len() + self.taken.len() + encoded;
        self.buffer.traffic.count_dropped(lost);
        tracing::warn!(lost, "the log did not take the last events within `drain_within`; the rest wait on disk");
    }

    fn has_nothing_left(&self) -> bool {
        self.buffer.is_closed() && self.buffer.len() == 0 && self.taken.is_empty() && self.encoded.is_empty()
    }

    /// Encodes the oldest buffered events as one batch, at the back of `encoded`.
    async fn encode(&mut self) -> StoreResult<()> {
        if self.taken.is_empty() {
            self.taken = self.buffer.take(BATCH_EVENTS);
            let reads = self.taken.iter().filter(|event| event.kind == EventKind::Read);
            self.buffer.traffic.count_reads(reads.filter_map(|read| read.paste_id));
        }
        let (mut records, mut id_text) = (Vec::with_capacity(self.taken.len()), Uuid::encode_buffer());
        for event in &self.taken {
            let visitor = self.salts.at(event.at).await?.map(|salt| event.visit.visitor(&salt));
            records.push(event.record(random_id().encode_lower(&mut id_text), visitor.as_ref()).encode());
        }
        let bytes = std::mem::take(&mut self.taken).iter().map(Event::bytes).sum();
        self.encoded.extend((!records.is_empty()).then_some(Batch { records, bytes }));
        Ok(())
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&SpillFolder) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let folder = self.folder.clone();
        tokio::task::spawn_blocking(move || work(&folder)).await?
    }
}

/// How long until every resent event among `records` is old enough to be sent again.
fn wait_to_resend(records: &[Bytes]) -> Option<Duration> {
    let youngest = records.iter().filter_map(|record| ServerEvent::resent(record)).map(|it| it.occurred_at).max()?;
    let age = time::now().as_microsecond().saturating_sub(youngest);
    ServerEvent::RESENT_AFTER.checked_sub(Duration::from_micros(age.try_into().unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use spillway_schemas::EventRecord;

    use super::*;

    #[test]
    fn only_a_resent_event_that_is_young_holds_back_its_batch() {
        let aged = |seconds: i64| {
            EventRecord::new("id", EventKind::Read, time::now().as_microsecond() - seconds * 1_000_000).encode()
        };
        assert_eq!(wait_to_resend(&[aged(0), mark_resent(aged(3))]), None);
        assert_eq!(wait_to_resend(&[mark_resent(aged(3)), mark_resent(aged(-60))]), Some(ServerEvent::RESENT_AFTER));
    }
}
