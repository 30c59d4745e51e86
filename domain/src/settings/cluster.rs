//! The cluster profile's services.

use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Secret, list};
use crate::time::Period;

sections! {
    Kafka {
        /// `HOST:PORT` of some brokers, which name the rest.
        #[serde(deserialize_with = "list")]
        brokers: Vec<String> = vec!["127.0.0.1:9092".into()],
        /// Goes before the name of every topic and consumer group.
        prefix: String = String::new(),
        /// For topics that `init` creates.
        partitions: NonZeroU32 = NonZeroU32::new(4).expect("not zero"),
        /// Copies of each partition, for topics that `init` creates. A write needs a majority of them.
        /// By default, one on each server, up to three.
        replication: Option<NonZeroU32> = None,
        /// How long a silent worker keeps its partitions.
        session_timeout: Period = Period::seconds(10),
        /// Encrypts connections, and checks each broker's certificate and name.
        tls: bool = false,
        /// A PEM file of the authorities to trust in place of the system's. It turns `tls` on.
        ca_file: Option<PathBuf> = None,
        /// With `password`, logs in by SASL.
        username: Option<String> = None,
        /// Goes with `username`.
        password: Option<Secret> = None,
        /// For SASL: `plain`, `scram-sha-256` or `scram-sha-512`.
        mechanism: Mechanism = Mechanism::ScramSha512,
        /// With `registry_password`, logs in to the schema registries that sources name.
        registry_username: Option<String> = None,
        /// Goes with `registry_username`.
        registry_password: Option<Secret> = None,
    }

    S3 {
        /// The URL of any S3 server, which is addressed by path. By default, `AWS_ENDPOINT_URL`, or else AWS.
        endpoint: Option<String> = None,
        /// The buckets' region.
        region: String = "us-east-1".into(),
        /// Without this and `secret_access_key`, credentials come from the AWS chain: variables, profile files, a web
        /// identity, or the container's or instance's role.
        access_key_id: Option<String> = None,
        /// Goes with `access_key_id`.
        secret_access_key: Option<Secret> = None,
        /// Holds the pastes' bodies. Give analysts no access to it.
        pastes_bucket: String = "spillway-pastes".into(),
        /// Holds the lake's tables and snapshots.
        lake_bucket: String = "spillway-lake".into(),
    }

    Cassandra {
        /// `HOST:PORT` of some nodes, which name the rest.
        #[serde(deserialize_with = "list")]
        nodes: Vec<String> = vec!["127.0.0.1:9042".into()],
        /// Holds the index.
        keyspace: String = "spillway".into(),
        /// Copies of each row in each data centre, for the keyspace that `init` creates. A read or a write needs a
        /// majority of all copies. By default, one on each node of the smallest data centre, up to three.
        replication: Option<NonZeroU32> = None,
        /// Encrypts connections, and checks that each node's certificate names its IP address.
        tls: bool = false,
        /// A PEM file of the authorities to trust in place of the system's. It turns `tls` on.
        ca_file: Option<PathBuf> = None,
        /// With `password`, logs in.
        username: Option<String> = None,
        /// Goes with `username`.
        password: Option<Secret> = None,
    }

    Memcached {
        /// `HOST:PORT` of every memcached, in any order. With none, each node has only its own cache.
        #[serde(deserialize_with = "list")]
        nodes: Vec<String> = Vec::new(),
    }
}

/// How Kafka checks a password.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mechanism {
    #[serde(rename = "plain", alias = "PLAIN")]
    Plain,
    #[serde(rename = "scram-sha-256", alias = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "scram-sha-512", alias = "SCRAM-SHA-512")]
    ScramSha512,
}
