//! What all of our Kafka clients share: where the brokers are, what things are called, and how trouble is told.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use jiff::Timestamp;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, ClientContext, Message, TopicPartitionList};
use spillway_domain::settings::{self, Mechanism};
use spillway_domain::stores::log::{Offsets, Position, Record};
use spillway_domain::{StoreError, StoreResult};

use crate::cluster::security::{self, Login};
use crate::cluster::{check_addresses, missing};

/// How soon added partitions and recreated topics are noticed.
pub const METADATA_REFRESH: Duration = Duration::from_secs(3);
const LONGEST_RECONNECT_GAP: Duration = Duration::from_secs(1);
const SOCKET_TIMEOUT: Duration = Duration::from_secs(10);
/// librdkafka repeats a standing error every 30 s, so one that is older has passed.
const TROUBLE_LASTS: Duration = Duration::from_secs(35);
/// A broker that goes down in mid-handshake gives the same codes as these, so only the words tell them apart.
const REFUSALS: [&str; 3] = ["Authentication failed", "Unsupported SASL mechanism", "certificate verify failed"];
/// Leaves room in Kafka's 249 for the topic's own name.
const MAX_PREFIX_CHARS: usize = 200;

pub struct Brokers {
    settings: settings::Kafka,
    security: Vec<(&'static str, String)>,
    /// A request fails with a bare "timed out". The reason, such as a refused connection, arrives apart from it.
    last_trouble: Mutex<Option<(Instant, String)>>,
    last_refusal: Mutex<Option<(Instant, String)>>,
}

impl Brokers {
    pub fn new(settings: &settings::Kafka) -> StoreResult<Self> {
        let fits = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if settings.prefix.len() > MAX_PREFIX_CHARS || !settings.prefix.chars().all(fits) {
            return Err(StoreError::refused(format!(
                "`kafka.prefix` is at most {MAX_PREFIX_CHARS} ASCII letters, digits or `._-`, not {:?}",
                settings.prefix
            )));
        }
        check_addresses("kafka.brokers", &settings.brokers)?;
        Ok(Self {
            settings: settings.clone(),
            security: security_of(settings)?,
            last_trouble: Mutex::new(None),
            last_refusal: Mutex::new(None),
        })
    }

    pub fn topic(&self, topic: impl Display) -> String {
        format!("{}{topic}", self.settings.prefix)
    }

    pub fn group(&self, group: &str) -> String {
        format!("{}{group}", self.settings.prefix)
    }

    pub fn session_timeout(&self) -> Duration {
        self.settings.session_timeout.0
    }

    pub fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", self.settings.brokers.join(","))
            .set("client.id", "spillway")
            .set("allow.auto.create.topics", "false")
            .set("enable.metrics.push", "false")
            .set("socket.nagle.disable", "true")
            .set("socket.timeout.ms", millis(SOCKET_TIMEOUT))
            .set("socket.connection.setup.timeout.ms", millis(SOCKET_TIMEOUT))
            .set("reconnect.backoff.max.ms", millis(LONGEST_RECONNECT_GAP))
            .set("topic.metadata.refresh.interval.ms", millis(METADATA_REFRESH))
            .set("topic.metadata.propagation.max.ms", millis(METADATA_REFRESH))
            // Errors reach us as events. As log lines too, they would come twice.
            .set_log_level(RDKafkaLogLevel::Critical);
        for (name, value) in &self.security {
            config.set(*name, value);
        }
        config
    }

    /// For a client that reads where it is told to, at most `fetch_bytes` or one batch in a request.
    pub fn consumer_config(&self, group: &str, fetch_bytes: usize) -> ClientConfig {
        let mut config = self.config();
        config
            .set("group.id", self.group(group))
            // The newer protocol takes its timeouts and its assignor from the broker, and will become the default.
            .set("group.protocol", "classic")
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("auto.offset.reset", "error")
            .set("enable.partition.eof", "true")
            .set("fetch.max.bytes", fetch_bytes.to_string())
            .set("max.partition.fetch.bytes", fetch_bytes.to_string())
            // It limits only what is sent, but may not exceed `fetch.max.bytes`.
            .set("message.max.bytes", fetch_bytes.to_string());
        config
    }

    pub fn partition_list(&self, topic: impl Display, offsets: &Offsets) -> KafkaResult<TopicPartitionList> {
        let (name, mut list) = (self.topic(topic), TopicPartitionList::new());
        for (&partition, &offset) in offsets {
            list.add_partition_offset(&name, partition, rdkafka::Offset::Offset(offset))?;
        }
        Ok(list)
    }

    pub fn failed(&self, topic: impl Display, error: KafkaError) -> StoreError {
        match code_of(&error) {
            Some(Code::UnknownTopic | Code::UnknownTopicOrPartition) => {
                missing(format!("the Kafka topic {}", self.topic(topic)))
            }
            _ if is_denial(&error) => StoreError::refused(format!(
                "Kafka denies this user a request on the topic {} (`docs/connections.md` lists the ACLs): {error}",
                self.topic(topic)
            )),
            _ => self.unavailable(error),
        }
    }

    /// Whether a broker has just said no to our login or we to its certificate, which no retry will change.
    pub fn refusal(&self) -> Option<StoreError> {
        let (_, reason) = self.last_refusal.lock().clone().filter(|(when, _)| when.elapsed() < TROUBLE_LASTS)?;
        Some(StoreError::refused(format!(
            "Kafka at {} refuses the connection: {reason}",
            self.settings.brokers.join(",")
        )))
    }

    pub fn note_answer(&self) {
        *self.last_refusal.lock() = None;
    }

    /// Unless the reason is a [`Self::refusal`].
    pub fn unavailable(&self, cause: impl Display) -> StoreError {
        if let Some(refusal) = self.refusal() {
            return refusal;
        }
        let trouble = self.last_trouble.lock().clone().filter(|(when, _)| when.elapsed() < TROUBLE_LASTS);
        let trouble = trouble.map(|(_, reason)| format!("; lately: {reason}")).unwrap_or_default();
        StoreError::unavailable("Kafka", format!("{}: {cause}{trouble}", self.settings.brokers.join(",")))
    }

    pub fn stopped(&self) -> StoreError {
        self.unavailable("its client's thread has stopped")
    }

    pub fn note(&self, error: &KafkaError, reason: &str) {
        let reason = match code_of(error) {
            // The first two are answers, and the third only sums up earlier errors.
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
        let before = self.last_trouble.lock().replace((Instant::now(), reason.clone()));
        if before.is_none_or(|(when, _)| when.elapsed() >= TROUBLE_LASTS) {
            tracing::warn!(reason, "trouble with Kafka");
        }
    }
}

/// The client settings for TLS and SASL. librdkafka checks a broker's certificate and name by default.
fn security_of(settings: &settings::Kafka) -> StoreResult<Vec<(&'static str, String)>> {
    let login = Login::new("kafka", &settings.username, &settings.password)?;
    let protocol = match (login.is_some(), settings.tls || settings.ca_file.is_some()) {
        (false, false) => "plaintext",
        (false, true) => "ssl",
        (true, false) => "sasl_plaintext",
        (true, true) => "sasl_ssl",
    };
    let mut security = vec![("security.protocol", protocol.to_owned())];
    if let Some(file) = &settings.ca_file {
        // Read now, or a wrong file would show only at the first request.
        security::authorities_in("kafka", file)?;
        security.push(("ssl.ca.location", file.display().to_string()));
    }
    if let Some(Login { username, password }) = login {
        let mechanism = match settings.mechanism {
            Mechanism::Plain => "PLAIN",
            Mechanism::ScramSha256 => "SCRAM-SHA-256",
            Mechanism::ScramSha512 => "SCRAM-SHA-512",
        };
        security.extend([
            ("sasl.mechanism", mechanism.into()),
            ("sasl.username", username),
            ("sasl.password", password.0),
        ]);
    }
    Ok(security)
}

/// The context of a client that needs no other callback.
pub struct Noting(pub Arc<Brokers>);

impl ClientContext for Noting {
    fn error(&self, error: KafkaError, reason: &str) {
        self.0.note(&error, reason);
    }
}

impl ConsumerContext for Noting {}

pub fn code_of(error: &KafkaError) -> Option<Code> {
    match error {
        KafkaError::AdminOp(code) => Some(*code),
        other => other.rdkafka_error_code(),
    }
}

pub fn is_denial(error: &KafkaError) -> bool {
    matches!(
        code_of(error),
        Some(Code::TopicAuthorizationFailed | Code::GroupAuthorizationFailed | Code::ClusterAuthorizationFailed)
    )
}

/// Whether an error is about a connection, which librdkafka mends by itself.
pub fn is_about_connection(error: &KafkaError) -> bool {
    matches!(
        code_of(error),
        Some(Code::BrokerTransportFailure | Code::AllBrokersDown | Code::Resolve | Code::OperationTimedOut)
    )
}

pub fn millis(duration: Duration) -> String {
    duration.as_millis().to_string()
}

pub fn to_record(message: &BorrowedMessage) -> Record {
    let appended_at = message.timestamp().to_millis().and_then(|millis| Timestamp::from_millisecond(millis).ok());
    Record {
        position: Position { partition: message.partition(), offset: message.offset() },
        // Only a topic that lost its `LogAppendTime` can hold a record without a valid time.
        appended_at: appended_at.unwrap_or(Timestamp::UNIX_EPOCH),
        payload: Bytes::copy_from_slice(message.payload().unwrap_or_default()),
    }
}
