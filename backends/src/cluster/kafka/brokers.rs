//! What all of our Kafka clients share: their base config, the names of topics and groups, and their errors.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use jiff::Timestamp;
use parking_lot::Mutex;
use rdkafka::admin::AdminClient;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext, TopicPartitionList};
use spillway_domain::settings::{self, Mechanism};
use spillway_domain::stores::log::{Offsets, Position, Record};
use spillway_domain::{Cause, StoreError, StoreResult};

use super::leader_watch::LeaderWatch;
use crate::cluster::error::missing;
use crate::cluster::security::{self, Credentials};
use crate::cluster::settings::check_addresses;

/// How soon added partitions and recreated topics are noticed.
pub const METADATA_REFRESH: Duration = Duration::from_secs(3);
const MAX_RECONNECT_BACKOFF: Duration = Duration::from_secs(1);
const SOCKET_TIMEOUT: Duration = Duration::from_secs(10);
/// librdkafka repeats a persistent error every 30 s, so an older error has passed.
const ERROR_TTL: Duration = Duration::from_secs(35);
/// A broker that goes down in mid-handshake gives the same codes as these refusals, so only the words tell them apart.
const REFUSALS: [&str; 3] = ["Authentication failed", "Unsupported SASL mechanism", "certificate verify failed"];
/// Leaves room for the topic's own name within Kafka's limit of 249 characters.
const MAX_PREFIX_CHARS: usize = 200;

pub type Admin = AdminClient<ErrorContext>;

pub struct Brokers {
    topic_prefix: String,
    group_prefix: String,
    /// Whether the topics are someone else's.
    pub are_foreign: bool,
    pub session_timeout: Duration,
    /// The `broker.rack` of the brokers that are near.
    pub site: Option<String>,
    pub config: ClientConfig,
    pub leaders: LeaderWatch,
    /// A request fails with a bare "timed out". The reason, such as a refused connection, arrives apart from it.
    last_error: Mutex<Option<(Instant, String)>>,
    last_refusal: Mutex<Option<(Instant, String)>>,
}

impl Brokers {
    pub fn new(settings: &settings::Kafka, site: Option<String>) -> StoreResult<Self> {
        let fits = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if settings.prefix.len() > MAX_PREFIX_CHARS || !settings.prefix.chars().all(fits) {
            return Err(StoreError::refused(format!(
                "`kafka.prefix` is at most {MAX_PREFIX_CHARS} ASCII letters, digits or `._-`, not {:?}",
                settings.prefix
            )));
        }
        check_addresses("kafka.brokers", &settings.brokers)?;
        Ok(Self {
            topic_prefix: settings.prefix.clone(),
            group_prefix: settings.prefix.clone(),
            are_foreign: false,
            session_timeout: settings.session_timeout.0,
            site,
            config: base_config(settings)?,
            leaders: LeaderWatch::default(),
            last_error: Mutex::new(None),
            last_refusal: Mutex::new(None),
        })
    }

    /// For topics that go by their own names. Groups get `group_prefix` after `kafka.prefix`.
    pub fn for_foreign_topics(self, group_prefix: &str) -> Self {
        Self { topic_prefix: String::new(), group_prefix: self.group_prefix + group_prefix, are_foreign: true, ..self }
    }

    /// The full name of a topic.
    pub fn prefixed(&self, topic: impl Display) -> String {
        format!("{}{topic}", self.topic_prefix)
    }

    pub fn group_id(&self, group: &str) -> String {
        format!("{}{group}", self.group_prefix)
    }

    /// The client is not kept: nothing drains an admin client's errors, which would pile up through an outage.
    pub fn admin(self: &Arc<Self>) -> StoreResult<Admin> {
        self.config.create_with_context(ErrorContext(self.clone())).map_err(|error| self.unavailable(error))
    }

    /// For a client that reads where it is told to, at most `fetch_bytes` or one batch in a request.
    pub fn consumer_config(&self, group: &str, fetch_bytes: usize) -> ClientConfig {
        let (mut config, mut seeds) = (self.config.clone(), self.leaders.addresses());
        seeds.extend(self.addresses().split(',').map(String::from));
        config
            .set("bootstrap.servers", Vec::from_iter(seeds).join(","))
            .set("group.id", self.group_id(group))
            // The newer protocol takes its timeouts and its assignor from the broker, and will become the default.
            .set("group.protocol", "classic")
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("auto.offset.reset", "error")
            .set("enable.partition.eof", "true")
            .set("fetch.max.bytes", fetch_bytes.to_string())
            .set("max.partition.fetch.bytes", fetch_bytes.to_string())
            // This limits only what is sent, but may not exceed `fetch.max.bytes`.
            .set("message.max.bytes", fetch_bytes.to_string());
        config
    }

    pub fn partition_list(&self, topic: impl Display, offsets: &Offsets) -> KafkaResult<TopicPartitionList> {
        let (name, mut list) = (self.prefixed(topic), TopicPartitionList::new());
        for (&partition, &offset) in offsets {
            list.add_partition_offset(&name, partition, rdkafka::Offset::Offset(offset))?;
        }
        Ok(list)
    }

    pub fn failed(&self, topic: impl Display, error: KafkaError) -> StoreError {
        let name = self.prefixed(topic);
        match code_of(&error) {
            Some(Code::UnknownTopic | Code::UnknownTopicOrPartition) if self.are_foreign => {
                StoreError::refused(format!("Kafka at {} has no topic {name}", self.addresses()))
            }
            Some(Code::UnknownTopic | Code::UnknownTopicOrPartition) => missing(format!("the Kafka topic {name}")),
            _ if is_unauthorized(&error) => StoreError::refused(Cause::within(
                format!("Kafka denies this user a request on the topic {name} (`docs/connections.md` lists the ACLs)"),
                error,
            )),
            _ => self.unavailable(error),
        }
    }

    fn addresses(&self) -> &str {
        self.config.get("bootstrap.servers").unwrap_or_default()
    }

    pub fn clear_refusal(&self) {
        *self.last_refusal.lock() = None;
    }

    /// An outage; or a refusal, which no retry will change, if a broker just rejected our login or we its certificate.
    pub fn unavailable(&self, cause: impl Into<Cause>) -> StoreError {
        let (brokers, cause) = (self.addresses(), cause.into());
        if let Some(reason) = recent(&self.last_refusal) {
            return StoreError::refused(
                cause.reworded(|_| format!("Kafka at {brokers} refuses the connection: {reason}")),
            );
        }
        let lately = recent(&self.last_error).map(|reason| format!("; lately: {reason}")).unwrap_or_default();
        StoreError::unavailable("Kafka", cause.reworded(|cause| format!("{brokers}: {cause}{lately}")))
    }

    pub fn record_error(&self, error: &KafkaError, reason: &str) {
        let reason = match code_of(error) {
            // The first two codes are not faults, and the third only sums up earlier errors.
            Some(Code::PartitionEOF | Code::AutoOffsetReset | Code::AllBrokersDown) => return,
            Some(Code::Authentication) => {
                format!("{reason} (see `kafka.username`, `kafka.password` and `kafka.mechanism`)")
            }
            Some(Code::SSL) => format!("{reason} (see `kafka.tls` and `kafka.ca_file`)"),
            _ => reason.to_owned(),
        };
        if REFUSALS.iter().any(|words| reason.contains(words)) {
            *self.last_refusal.lock() = Some((Instant::now(), reason.clone()));
        }
        let before = self.last_error.lock().replace((Instant::now(), reason.clone()));
        if before.is_none_or(|(when, _)| when.elapsed() >= ERROR_TTL) {
            tracing::warn!(reason, "trouble with Kafka");
        }
    }
}

fn recent(last: &Mutex<Option<(Instant, String)>>) -> Option<String> {
    last.lock().clone().filter(|(when, _)| when.elapsed() < ERROR_TTL).map(|(_, reason)| reason)
}

/// librdkafka checks a broker's certificate and name by default.
fn base_config(settings: &settings::Kafka) -> StoreResult<ClientConfig> {
    let credentials = Credentials::new("kafka", &settings.username, &settings.password)?;
    let protocol = match (credentials.is_some(), settings.tls || settings.ca_file.is_some()) {
        (false, false) => "plaintext",
        (false, true) => "ssl",
        (true, false) => "sasl_plaintext",
        (true, true) => "sasl_ssl",
    };
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", settings.brokers.join(","))
        .set("security.protocol", protocol)
        .set("client.id", "spillway")
        .set("allow.auto.create.topics", "false")
        .set("enable.metrics.push", "false")
        .set("socket.nagle.disable", "true")
        .set("socket.timeout.ms", millis(SOCKET_TIMEOUT))
        .set("socket.connection.setup.timeout.ms", millis(SOCKET_TIMEOUT))
        .set("reconnect.backoff.max.ms", millis(MAX_RECONNECT_BACKOFF))
        .set("topic.metadata.refresh.interval.ms", millis(METADATA_REFRESH))
        .set("topic.metadata.propagation.max.ms", millis(METADATA_REFRESH))
        // Errors reach us as events, so librdkafka's log lines would only duplicate them.
        .set_log_level(RDKafkaLogLevel::Critical);
    if let Some(file) = &settings.ca_file {
        // Read now, or a wrong file would show only at the first request.
        security::authorities_in("kafka", file)?;
        config.set("ssl.ca.location", file.display().to_string());
    }
    if let Some(Credentials { username, password }) = credentials {
        let mechanism = match settings.mechanism {
            Mechanism::Plain => "PLAIN",
            Mechanism::ScramSha256 => "SCRAM-SHA-256",
            Mechanism::ScramSha512 => "SCRAM-SHA-512",
        };
        config.set("sasl.mechanism", mechanism).set("sasl.username", username).set("sasl.password", password.0);
    }
    Ok(config)
}

/// The context of a client that needs no other callback.
pub struct ErrorContext(pub Arc<Brokers>);

impl ClientContext for ErrorContext {
    fn error(&self, error: KafkaError, reason: &str) {
        self.0.record_error(&error, reason);
    }
}

impl ConsumerContext for ErrorContext {}

pub fn code_of(error: &KafkaError) -> Option<Code> {
    match error {
        KafkaError::AdminOp(code) => Some(*code),
        other => other.rdkafka_error_code(),
    }
}

pub fn is_unauthorized(error: &KafkaError) -> bool {
    matches!(
        code_of(error),
        Some(Code::TopicAuthorizationFailed | Code::GroupAuthorizationFailed | Code::ClusterAuthorizationFailed)
    )
}

/// Whether an error is about a connection, which librdkafka restores by itself.
pub fn is_connection_error(error: &KafkaError) -> bool {
    matches!(
        code_of(error),
        Some(Code::BrokerTransportFailure | Code::AllBrokersDown | Code::Resolve | Code::OperationTimedOut)
    )
}

pub fn millis(duration: Duration) -> String {
    duration.as_millis().to_string()
}

/// The payload is copied to the end of `buffer` and split off it, so that small records share an allocation.
pub fn to_record(
    position: Position,
    appended_millis: Option<i64>,
    key: Option<&[u8]>,
    payload: &[u8],
    buffer: &mut BytesMut,
) -> Record {
    let mut copy = |bytes| {
        buffer.extend_from_slice(bytes);
        buffer.split().freeze()
    };
    let appended_at = appended_millis.and_then(|millis| Timestamp::from_millisecond(millis).ok());
    // Only a topic without `LogAppendTime` can hold a record without a valid time.
    let appended_at = appended_at.filter(|time| *time > Timestamp::UNIX_EPOCH).unwrap_or(Timestamp::UNIX_EPOCH);
    Record { key: key.map(&mut copy), ..Record::new(position, appended_at, copy(payload)) }
}
