//! Appending: one idempotent producer, replaced if it ever fails for good.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message};
use spillway_domain::StoreResult;
use spillway_domain::stores::log::{AppendError, Partition, Position};
use spillway_schemas::partition_key;
use tokio::sync::{Mutex, mpsc};
use tokio::time::{Instant, sleep, timeout_at};

use super::brokers::{Brokers, millis};
use super::native::may_be_persisted;
use super::topics::MAX_BATCH_BYTES;
use crate::record::check_size;

const QUEUE_KIB: usize = 32 << 10;
const QUEUE_RECORDS: usize = 65_536;
/// How long a record waits for room in a full queue, looking this often.
const ROOM_WAIT: Duration = Duration::from_secs(5);
const ROOM_RETRY: Duration = Duration::from_millis(5);
/// librdkafka checks it once a second, so a record fails within ten.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(9);
/// In case a delivery report never comes.
const REPORT_WAIT: Duration = Duration::from_secs(20);
const LINGER: Duration = Duration::from_millis(2);

pub struct Appender {
    brokers: Arc<Brokers>,
    current: Mutex<Option<Arc<Client>>>,
    /// For each topic in which some partition has no leader, those that have one.
    led: parking_lot::Mutex<HashMap<&'static str, Vec<Partition>>>,
}

/// What is known of one record.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    NotAppended,
    InDoubt,
    Appended(Position),
}

struct Report {
    index: usize,
    fate: Fate,
    error: Option<KafkaError>,
}

impl Appender {
    pub fn new(brokers: Arc<Brokers>) -> Self {
        Self { brokers, current: Mutex::new(None), led: Default::default() }
    }

    /// Where records without a key go from now on; with `None`, anywhere. librdkafka would pick again only once.
    pub fn keep_to(&self, topic: &'static str, partitions: Option<Vec<Partition>>) {
        match partitions {
            Some(partitions) => self.led.lock().insert(topic, partitions),
            None => self.led.lock().remove(topic),
        };
    }

    pub async fn append(&self, topic: &str, payload: Bytes) -> StoreResult<Position> {
        let mut fates = [Fate::NotAppended];
        self.deliver(topic, &[payload], &mut fates).await?;
        match fates {
            [Fate::Appended(position)] if position.offset >= 0 => Ok(position),
            // A retry that the broker knew for a repeat may be acknowledged without an offset.
            _ => Err(self.brokers.unavailable("it took a record without saying where")),
        }
    }

    pub async fn append_all(&self, topic: &str, payloads: Vec<Bytes>) -> Result<(), AppendError> {
        let mut fates = vec![Fate::NotAppended; payloads.len()];
        self.deliver(topic, &payloads, &mut fates).await.map_err(|error| {
            let failed = payloads.into_iter().zip(&fates).filter(|(_, fate)| !matches!(fate, Fate::Appended(_)));
            let payloads = failed.map(|(payload, _)| payload).collect();
            AppendError { payloads, in_doubt: fates.contains(&Fate::InDoubt), error }
        })
    }

    /// Succeeds only if every record is appended. Either way, `fates` tells of each.
    async fn deliver(&self, topic: &str, payloads: &[Bytes], fates: &mut [Fate]) -> StoreResult<()> {
        payloads.iter().try_for_each(check_size)?;
        let (client, name) = (self.client().await?, self.brokers.topic(topic));
        // Bounded by `payloads`: each has one report.
        let (reporter, mut reports) = mpsc::unbounded_channel();
        let (mut failure, mut awaited) = (None, 0);
        let led = self.led.lock().get(topic).cloned();
        for (index, payload) in payloads.iter().enumerate() {
            let ticket = Box::new(Ticket { index, reporter: reporter.clone() });
            let key = partition_key(payload);
            let record = BaseRecord {
                key,
                partition: led.as_ref().filter(|_| key.is_none()).map(|led| led[rand::random_range(0..led.len())]),
                ..BaseRecord::with_opaque_to(&name, ticket).payload(&payload[..])
            };
            if let Err(error) = client.enqueue(record).await {
                failure = Some(error);
                break;
            }
            fates[index] = Fate::InDoubt;
            awaited += 1;
            tokio::task::consume_budget().await;
        }

        let deadline = Instant::now() + REPORT_WAIT;
        for _ in 0..awaited {
            let Ok(Some(report)) = timeout_at(deadline, reports.recv()).await else {
                return Err(self.brokers.unavailable("it did not say whether it took a record"));
            };
            fates[report.index] = report.fate;
            failure = failure.or(report.error);
        }
        failure.map_or(Ok(()), |error| Err(self.brokers.failed(topic, error)))
    }

    async fn client(&self) -> StoreResult<Arc<Client>> {
        let mut current = self.current.lock().await;
        if let Some(client) = current.as_ref() {
            match client.producer().client().fatal_error() {
                None => return Ok(client.clone()),
                Some((_, reason)) => tracing::warn!(reason, "replacing a Kafka producer that failed for good"),
            }
        }
        let brokers = self.brokers.clone();
        let created = tokio::task::spawn_blocking(move || Client::create(brokers)).await;
        let created = created.map_err(|error| self.brokers.unavailable(error))??;
        Ok(current.insert(Arc::new(created)).clone())
    }
}

/// `None` only while it is dropped.
struct Client(Option<ThreadedProducer<Reporting>>);

impl Client {
    fn create(brokers: Arc<Brokers>) -> StoreResult<Self> {
        let producer = brokers
            .config()
            .set("enable.idempotence", "true")
            .set("acks", "all")
            .set("delivery.timeout.ms", millis(DELIVERY_TIMEOUT))
            .set("linger.ms", millis(LINGER))
            // Where a key goes must never change, or a retry would miss its first copy.
            .set("partitioner", "murmur2_random")
            // Each record without a key picks its own partition, so that one large append spreads over all of them.
            .set("sticky.partitioning.linger.ms", "0")
            .set("message.max.bytes", MAX_BATCH_BYTES.to_string())
            .set("queue.buffering.max.kbytes", QUEUE_KIB.to_string())
            .set("queue.buffering.max.messages", QUEUE_RECORDS.to_string())
            .create_with_context(Reporting(brokers.clone()));
        Ok(Self(Some(producer.map_err(|error| brokers.unavailable(error))?)))
    }

    fn producer(&self) -> &ThreadedProducer<Reporting> {
        self.0.as_ref().expect("it is taken only on drop")
    }

    async fn enqueue(&self, mut record: BaseRecord<'_, [u8], [u8], Box<Ticket>>) -> Result<(), KafkaError> {
        let mut deadline = None;
        loop {
            let Err((error, returned)) = self.producer().send(record) else { return Ok(()) };
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + ROOM_WAIT);
            if error.rdkafka_error_code() != Some(Code::QueueFull) || Instant::now() >= deadline {
                return Err(error);
            }
            record = returned;
            sleep(ROOM_RETRY).await;
        }
    }
}

impl Drop for Client {
    /// Closing blocks, so it gets a thread. There is nothing to flush: whoever awaits a record holds the client.
    fn drop(&mut self) {
        let producer = self.0.take();
        // If there is no thread to be had, the closure is dropped, and with it the producer.
        let _ = thread::Builder::new().name("kafka-closing".into()).spawn(move || drop(producer));
    }
}

struct Ticket {
    index: usize,
    reporter: mpsc::UnboundedSender<Report>,
}

struct Reporting(Arc<Brokers>);

impl ClientContext for Reporting {
    fn error(&self, error: KafkaError, reason: &str) {
        self.0.note(&error, reason);
    }
}

impl ProducerContext for Reporting {
    type DeliveryOpaque = Box<Ticket>;

    fn delivery(&self, result: &DeliveryResult<'_>, ticket: Box<Ticket>) {
        let (fate, error) = match result {
            Ok(message) => {
                (Fate::Appended(Position { partition: message.partition(), offset: message.offset() }), None)
            }
            Err((error, message)) if may_be_persisted(message) => (Fate::InDoubt, Some(error.clone())),
            Err((error, _)) => (Fate::NotAppended, Some(error.clone())),
        };
        // The caller may have stopped waiting.
        let _ = ticket.reporter.send(Report { index: ticket.index, fate, error });
    }
}
