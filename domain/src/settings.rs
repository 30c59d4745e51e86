//! Every setting and its default. The binary lays a file, variables and flags over these; `docs/settings.md` is
//! their manual.

use std::fmt;
use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, Serialize};

use crate::time::{Lifetime, Period};

const HOUR: u64 = 60 * 60;
const DAY: u64 = 24 * HOUR;

/// Declares a table of settings, each with its default beside it. Unknown names are refused.
macro_rules! sections {
    ($($section:ident { $($(#[$meta:meta])* $name:ident: $type:ty = $default:expr,)* })*) => {$(
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $section {
            $($(#[$meta])* pub $name: $type,)*
        }

        #[allow(clippy::derivable_impls)]
        impl Default for $section {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }
    )*};
}

sections! {
    Settings {
        profile: Profile = Profile::Embedded,
        data_dir: PathBuf = "spillway-data".into(),
        /// What the URLs in replies start with; by default, the listening address.
        public_url: Option<String> = None,
        /// How long SIGTERM may take to drain each of the API and the workers.
        drain_within: Period = Period::seconds(10),
        api: Api = Api::default(),
        auth: Auth = Auth::default(),
        limits: Limits = Limits::default(),
        pastes: Pastes = Pastes::default(),
        writer: Writer = Writer::default(),
        flows: Flows = Flows::default(),
        log: Log = Log::default(),
        lake: Lake = Lake::default(),
        ops: Ops = Ops::default(),
        kafka: Kafka = Kafka::default(),
        s3: S3 = S3::default(),
        cassandra: Cassandra = Cassandra::default(),
    }

    Api {
        /// Request bodies held at once, inflated ones included. Past it a request gets 503.
        inflight_bytes: ByteSize = ByteSize::mib(128),
        /// The process cache of bodies.
        cache_bytes: ByteSize = ByteSize::mib(64),
        /// The server's own events that wait for the log. Past it they are dropped and counted.
        event_buffer_bytes: ByteSize = ByteSize::mib(32),
        max_connections: NonZeroUsize = count(10_000),
        /// How long a client may stay idle, or take over a request's head or between two pieces of its body.
        idle_timeout: Period = Period::seconds(10),
        /// How long a client may take over a whole body.
        body_timeout: Period = Period::seconds(60),
    }

    Auth {
        anonymous_pastes: bool = true,
    }

    Limits {
        /// Switches rate limits, not size limits.
        enabled: bool = true,
    }

    Pastes {
        erase_within: Period = Period::seconds(DAY),
        default_expiry: Lifetime = Lifetime(None),
        max_expiry: Lifetime = Lifetime(None),
    }

    Writer {
        queue_bytes: ByteSize = ByteSize::mib(32),
        queue_records: NonZeroUsize = count(10_000),
        /// Pastes being stored at once.
        concurrency: NonZeroUsize = count(32),
    }

    Flows {
        queue_bytes: ByteSize = ByteSize::mib(16),
        queue_records: NonZeroUsize = count(65_536),
        /// Batches in a flow's query at once.
        concurrency: NonZeroUsize = count(1),
        /// A flow commits once it holds this much Parquet.
        file_size: ByteSize = ByteSize::mib(32),
        /// A flow fails once its rejects outnumber its good records by more than this, over any stretch.
        max_rejects: u64 = 1000,
        /// All of one flow's lookup tables, in memory.
        lookup_bytes: ByteSize = ByteSize::mib(64),
    }

    Log {
        retention: Period = Period::seconds(7 * DAY),
    }

    Lake {
        commit_every: Period = Period::seconds(10),
    }

    Ops {
        /// Where to serve Prometheus `/metrics`.
        listen: Option<SocketAddr> = None,
    }

    Kafka {
        #[serde(deserialize_with = "list")]
        brokers: Vec<String> = vec!["127.0.0.1:9092".into()],
        /// Goes before the name of every topic and consumer group.
        prefix: String = String::new(),
        /// For topics that `init` creates.
        partitions: NonZeroU32 = NonZeroU32::new(4).expect("not zero"),
        replication: NonZeroU32 = NonZeroU32::MIN,
        /// How long a silent worker keeps its partitions.
        session_timeout: Period = Period::seconds(10),
    }

    S3 {
        /// By default, AWS.
        endpoint: Option<String> = None,
        region: String = "us-east-1".into(),
        /// Without these two, credentials come from the environment.
        access_key_id: Option<String> = None,
        secret_access_key: Option<Secret> = None,
        pastes_bucket: String = "spillway-pastes".into(),
        lake_bucket: String = "spillway-lake".into(),
    }

    Cassandra {
        #[serde(deserialize_with = "list")]
        nodes: Vec<String> = vec!["127.0.0.1:9042".into()],
        keyspace: String = "spillway".into(),
        /// For the keyspace that `init` creates.
        replication: NonZeroU32 = NonZeroU32::MIN,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    /// SQLite and folders, in `data_dir`.
    Embedded,
    /// Kafka, S3 and Cassandra.
    Cluster,
}

/// Text that never shows in a log.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(secret)")
    }
}

impl Pastes {
    /// What a paste gets when its uploader asks for nothing: the default, cut to the maximum.
    pub fn usual_expiry(&self) -> Lifetime {
        Lifetime(self.default_expiry.0.into_iter().chain(self.max_expiry.0).min())
    }
}

const fn count(n: usize) -> NonZeroUsize {
    NonZeroUsize::new(n).expect("not zero")
}

/// A list, or one text with commas, which is all that a variable or a flag can hold.
fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of HOST:PORT, or one text with commas between them")]
    enum Written {
        List(Vec<String>),
        Text(String),
    }
    Ok(match Written::deserialize(deserializer)? {
        Written::List(items) => items,
        Written::Text(text) => text.split(',').map(|item| item.trim().to_owned()).collect(),
    })
}
