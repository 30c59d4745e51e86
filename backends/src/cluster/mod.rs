//! The cluster profile: Kafka, S3, Cassandra and memcached.

mod cassandra;
mod error;
mod kafka;
mod memcached;
mod placement;
mod s3;
mod security;
mod settings;

use std::sync::Arc;

use spillway_domain::settings::Settings;
use spillway_domain::stores::INSTALL;
use spillway_domain::{StoreResult, Stores};

use self::cassandra::CassandraIndex;
use self::error::missing;
pub use self::kafka::with_foreign_topics;
use self::kafka::{KafkaClients, KafkaLog};
use self::s3::{Bucket, S3Blobs};
use crate::setup::Setup;

pub async fn init(settings: &Settings, setup: Setup<'_>) -> StoreResult<Stores> {
    let (kafka, bucket) = (KafkaClients::new(settings)?, Bucket::new(&settings.s3).await?);
    // The index goes first: the topics and the buckets are stamped with its install.
    let index = Arc::new(CassandraIndex::create(settings).await?);
    let found = INSTALL.get(&*index).await?;
    let is_new = found.is_none() && matches!(setup, Setup::NewInstall);
    if found.is_none() {
        // An index can also lack its install because it is the wrong one, or is not repaired. A new secret would then
        // take the place of the one that every key follows from.
        let lake = bucket.with_name(&settings.s3.lake_bucket);
        let unused = tokio::try_join!(kafka.check_unused(), s3::check_unused(&bucket), s3::check_unused(&lake));
        // Stamped stores are no error if a concurrent `init` has just created the install.
        if INSTALL.get(&*index).await?.is_none() {
            unused?;
        }
    }
    let install = if let Some(install) = found { install } else { setup.create_install(&*index).await? };
    setup.check(&install)?;
    let (log, blobs) = (Arc::new(KafkaLog::new(kafka, &install)), Arc::new(S3Blobs::new(bucket, &install)));
    tokio::try_join!(log.create_topics(settings, is_new), blobs.create_buckets(&settings.s3.lake_bucket))?;
    Ok(Stores { log, blobs, index, cache: memcached::open(&settings.memcached, &install)?, install })
}

/// Reaches Cassandra alone, so that a node starts while any other store is down.
pub async fn open(settings: &Settings) -> StoreResult<Stores> {
    let (kafka, bucket) = (KafkaClients::new(settings)?, Bucket::new(&settings.s3).await?);
    let index = Arc::new(CassandraIndex::open(settings).await?);
    let install = INSTALL.get(&*index).await?;
    let install =
        install.ok_or_else(|| missing(format!("the install in the keyspace {}", settings.cassandra.keyspace)))?;
    let (log, blobs) = (Arc::new(KafkaLog::new(kafka, &install)), Arc::new(S3Blobs::new(bucket, &install)));
    Ok(Stores { log, blobs, index, cache: memcached::open(&settings.memcached, &install)?, install })
}
