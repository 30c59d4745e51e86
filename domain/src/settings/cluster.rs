//! The cluster profile's services.

use std::num::NonZeroU32;

use super::{Secret, list};
use crate::time::Period;

sections! {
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

    Memcached {
        /// With none, each node has only its own cache.
        #[serde(deserialize_with = "list")]
        nodes: Vec<String> = Vec::new(),
    }
}
