//! Every setting and its default. The binary lays a file, variables and flags over these; `docs/settings.md` is
//! their manual.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use ipnet::IpNet;
use serde::{Deserialize, Deserializer, Serialize};

pub use self::api::*;
pub use self::cluster::*;
pub use self::lake::*;
pub use self::oidc::*;
pub use self::ops::*;
pub use self::sql::*;
pub use self::workers::*;
use crate::time::Period;

const HOUR: u64 = 60 * 60;
const DAY: u64 = 24 * HOUR;

/// Declares a table of settings, each with its default beside it. Unknown names are refused.
macro_rules! sections {
    ($($section:ident { $($(#[$meta:meta])* $name:ident: $type:ty = $default:expr,)* })*) => {$(
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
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

mod api;
mod cluster;
mod lake;
mod oidc;
mod ops;
mod sql;
mod workers;

sections! {
    Settings {
        /// `embedded`: SQLite and folders. `cluster`: Kafka, S3 and Cassandra.
        profile: Profile = Profile::Embedded,
        /// Where the embedded profile keeps everything.
        data_dir: PathBuf = "spillway-data".into(),
        /// What the URLs in replies start with, which may have a path; by default, the listening address.
        public_url: Option<String> = None,
        /// Only these addresses and networks may name the client, in `X-Forwarded-For`.
        #[serde(deserialize_with = "networks")]
        trusted_proxies: Vec<IpNet> = Vec::new(),
        /// How long SIGTERM may take to drain each of the API and the workers.
        drain_within: Period = Period::seconds(10),
        /// Where this process runs: a `broker.rack` of Kafka, and a data centre or a rack of Cassandra.
        site: Option<String> = None,
        api: Api = Api::default(),
        auth: Auth = Auth::default(),
        oidc: Oidc = Oidc::default(),
        limits: Limits = Limits::default(),
        pastes: Pastes = Pastes::default(),
        writer: Writer = Writer::default(),
        flows: Flows = Flows::default(),
        log: Log = Log::default(),
        lake: Lake = Lake::default(),
        sql: Sql = Sql::default(),
        ops: Ops = Ops::default(),
        kafka: Kafka = Kafka::default(),
        s3: S3 = S3::default(),
        cassandra: Cassandra = Cassandra::default(),
        memcached: Memcached = Memcached::default(),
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

const fn count(n: usize) -> NonZeroUsize {
    NonZeroUsize::new(n).expect("not zero")
}

/// A list, or one text with commas, which is all that a variable or a flag can hold.
fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list, or one text with commas between its items")]
    enum Written {
        List(Vec<String>),
        Text(String),
    }
    Ok(match Written::deserialize(deserializer)? {
        Written::List(items) => items,
        Written::Text(text) => text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(Into::into).collect(),
    })
}

fn networks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<IpNet>, D::Error> {
    let parse = |text: &String| {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network.map_err(|_| serde::de::Error::custom(format!("{text:?} is neither an address nor a network")))
    };
    list(deserializer)?.iter().map(parse).collect()
}
