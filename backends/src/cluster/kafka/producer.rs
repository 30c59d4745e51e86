//! Appending: one idempotent producer, replaced if it ever fails for good.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use bytes::Bytes;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, PurgeConfig, ThreadedProducer};
use rdkafka::{ClientContext, Message};
use spillway_domain::StoreResult;
use spillway_domain::stores::log::{AppendError, Partition, Position};
use spillway_schemas::partition_key;
use tokio::sync::{Mutex, mpsc};
use tokio::time::{Instant, sleep, timeout_at};

use super::brokers::{Brokers, millis};
use super::client_closing::close_in_background;
use super::topic_configs::MAX_BATCH_BYTES;
use crate::record_limits::check_size;

const QUEUE_KIB: usize = 32 << 10;
const QUEUE_RECORDS: usize = 65_536;
/// Backpressure: how long a record waits for room in a full queue, and how often it checks.
const QUEUE_FULL_WAIT: Duration = Duration::from_secs(5);
const QUEUE_FULL_RETRY: Duration = Duration::from_millis(5);
/// librdkafka checks this timeout once a second, so a record fails within ten.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(9);
/// The longest wait for a delivery report, in case one never comes.
const REPORT_WAIT: Duration = Duration::from_secs(20);
const LINGER: Duration = Duration::from_millis(2);

pub struct Appender {
    brokers: Arc<Brokers>,
    current: Mutex<Option<Arc<ProducerHandle>>>,
    /// For each topic in which some partitions have no leader or a far one, the others.
    preferred: parking_lot::Mutex<HashMap<&'static str, Option<Vec<Partition>>>>,
}

#[derive(Clone, Copy, PartialEq)]
enum DeliveryStatus {
    NotAppended,
    InDoubt,
    Appended(Position),
}

struct DeliveryReport {
    index: usize,
    status: DeliveryStatus,
    error: Option<KafkaError>,
}

impl Appender {
    pub fn new(brokers: Arc<Brokers>) -> Self {
        Self { brokers, current: Mutex::new(None), preferred: Default::default() }
    }

    /// Restricts keyless records to `partitions`; `None` allows all. librdkafka would pick another partition only once.
    pub fn restrict_partitions(&self, topic: &'static str, partitions: Option<Vec<Partition>>) {
        self.preferred.lock().insert(topic, partitions);
    }

    pub async fn append(&self, topic: &str, payload: Bytes) -> StoreResult<Position> {
        let mut statuses = [DeliveryStatus::NotAppended];
        self.deliver(topic, &[payload], &mut statuses).await?;
        match statuses {
            [DeliveryStatus::Appended(position)] if position.offset >= 0 => Ok(position),
            // A retry that the broker recognised as a duplicate may be acknowledged without an offset.
            _ => Err(self.brokers.unavailable("it took a record without saying where")),
        }
    }

    pub async fn append_all(&self, topic: &str, payloads: Vec<Bytes>) -> Result<(), AppendError> {
        let mut statuses = vec![DeliveryStatus::NotAppended; payloads.len()];
        self.deliver(topic, &payloads, &mut statuses).await.map_err(|error| {
            let is_appended = |status: &DeliveryStatus| matches!(status, DeliveryStatus::Appended(_));
            let failed = payloads.into_iter().zip(&statuses).filter(|(_, status)| !is_appended(status));
            let payloads = failed.map(|(payload, _)| payload).collect();
            AppendError { payloads, in_doubt: statuses.contains(&DeliveryStatus::InDoubt), error }
        })
    }

    /// Succeeds only if every record is appended. Either way, `statuses` says what became of each.
    async fn deliver(&self, topic: &str, payloads: &[Bytes], statuses: &mut [DeliveryStatus]) -> StoreResult<()> {
        payloads.iter().try_for_each(check_size)?;
        let (client, name) = (self.client().await?, self.brokers.prefixed(topic));
        // Bounded by `payloads`: each has one report.
        let (reporter, mut reports) = mpsc::unbounded_channel();
        let (mut failure, mut awaited) = (None, 0);
        let preferred = self.preferred.lock().get(topic).cloned().flatten();
        for (index, payload) in payloads.iter().enumerate() {
            let tag = Box::new(DeliveryTag { index, reporter: reporter.clone() });
            let key = partition_key(payload);
            let choices = preferred.as_ref().filter(|_| key.is_none());
            let partition = choices.map(|choices| choices[rand::random_range(0..choices.len())]);
            let record = BaseRecord { key, partition, ..BaseRecord::with_opaque_to(&name, tag).payload(&payload[..]) };
            if let Err(error) = client.enqueue(record).await {
                failure = Some(error);
                break;
            }
            statuses[index] = DeliveryStatus::InDoubt;
            awaited += 1;
            tokio::task::consume_budget().await;
        }

        let deadline = Instant::now() + REPORT_WAIT;
        for _ in 0..awaited {
            let Ok(Some(report)) = timeout_at(deadline, reports.recv()).await else {
                return Err(self.brokers.unavailable("it did not say whether it took a record"));
            };
            statuses[report.index] = report.status;
            failure = failure.or(report.error);
        }
        failure.map_or(Ok(()), |error| Err(self.brokers.failed(topic, error)))
    }

    async fn client(&self) -> StoreResult<Arc<ProducerHandle>> {
        let mut current = self.current.lock().await;
        if let Some(client) = current.as_ref() {
            match client.producer().client().fatal_error() {
                None => return Ok(client.clone()),
                Some((_, reason)) => tracing::warn!(reason, "replacing a Kafka producer that failed for good"),
            }
        }
        let brokers = self.brokers.clone();
        let created = tokio::task::spawn_blocking(move || ProducerHandle::create(brokers)).await;
        let created = created.map_err(|error| self.brokers.unavailable(error))??;
        Ok(current.insert(created).clone())
    }
}

/// A producer that closes on a thread of its own. `None` only while it is dropped.
struct ProducerHandle(Option<ThreadedProducer<DeliveryContext>>);

impl ProducerHandle {
    fn create(brokers: Arc<Brokers>) -> StoreResult<Arc<Self>> {
        let producer = brokers
            .config
            .clone()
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
            .create_with_context(DeliveryContext { brokers: brokers.clone(), handle: OnceLock::new() });
        let handle = Arc::new(Self(Some(producer.map_err(|error| brokers.unavailable(error))?)));
        handle.producer().context().handle.get_or_init(|| Arc::downgrade(&handle));
        Ok(handle)
    }

    fn producer(&self) -> &ThreadedProducer<DeliveryContext> {
        self.0.as_ref().expect("it is taken only on drop")
    }

    async fn enqueue(&self, mut record: BaseRecord<'_, [u8], [u8], Box<DeliveryTag>>) -> Result<(), KafkaError> {
        let mut deadline = None;
        loop {
            let Err((error, returned)) = self.producer().send(record) else { return Ok(()) };
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + QUEUE_FULL_WAIT);
            if error.rdkafka_error_code() != Some(Code::QueueFull) || Instant::now() >= deadline {
                return Err(error);
            }
            record = returned;
            sleep(QUEUE_FULL_RETRY).await;
        }
    }
}

impl Drop for ProducerHandle {
    /// Nothing needs flushing: a caller that awaits a record holds the client.
    fn drop(&mut self) {
        close_in_background(self.0.take());
    }
}

/// Travels with a record through librdkafka, and says where its delivery report goes.
struct DeliveryTag {
    index: usize,
    reporter: mpsc::UnboundedSender<DeliveryReport>,
}

struct DeliveryContext {
    brokers: Arc<Brokers>,
    handle: OnceLock<Weak<ProducerHandle>>,
}

impl DeliveryContext {
    /// Once a record has timed out, librdkafka begins a new epoch and sends the others again. A broker that already
    /// has one of them would then take it twice, and nobody would know. So they fail too, as records in doubt.
    fn fail_outstanding_records(&self) {
        if let Some(handle) = self.handle.get().and_then(Weak::upgrade) {
            handle.producer().purge(PurgeConfig::default().queue().inflight().non_blocking());
        }
    }
}

impl ClientContext for DeliveryContext {
    fn error(&self, error: KafkaError, reason: &str) {
        self.brokers.record_error(&error, reason);
    }
}

impl ProducerContext for DeliveryContext {
    type DeliveryOpaque = Box<DeliveryTag>;

    fn delivery(&self, result: &DeliveryResult<'_>, tag: Box<DeliveryTag>) {
        let (status, error) = match result {
            Ok(message) => {
                (DeliveryStatus::Appended(Position { partition: message.partition(), offset: message.offset() }), None)
            }
            // Whatever librdkafka believes: a deposed leader says no to a record that its successor may have.
            Err((error, _)) => (DeliveryStatus::InDoubt, Some(error.clone())),
        };
        if error.as_ref().and_then(KafkaError::rdkafka_error_code) == Some(Code::MessageTimedOut) {
            self.fail_outstanding_records();
        }
        // The caller may have stopped waiting.
        let _ = tag.reporter.send(DeliveryReport { index: tag.index, status, error });
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::mocking::MockCluster;
    use spillway_domain::settings;

    use super::*;

    #[tokio::test]
    async fn a_timeout_fails_the_younger_records_too_and_the_producer_goes_on() {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("pastes", 1, 1).unwrap();
        let settings = settings::Kafka { brokers: vec![cluster.bootstrap_servers()], ..Default::default() };
        let appender = Appender::new(Arc::new(Brokers::new(&settings, None).unwrap()));
        appender.append("pastes", "before".into()).await.unwrap();

        cluster.broker_down(1).unwrap();
        let older = async {
            appender.append("pastes", "older".into()).await.unwrap_err();
            cluster.broker_up(1).unwrap();
        };
        let younger = async {
            sleep(DELIVERY_TIMEOUT * 2 / 3).await;
            appender.append_all("pastes", vec!["younger".into()]).await
        };
        assert!(tokio::join!(older, younger).1.unwrap_err().in_doubt);
        assert_eq!(appender.append("pastes", "after".into()).await.unwrap().offset, 1);
    }
}
