//! The cluster profile: Kafka, S3, Cassandra and memcached.

mod cassandra;
mod kafka;
mod memcached;
mod s3;
mod security;

use std::error::Error;
use std::fmt::Display;
use std::sync::Arc;

use spillway_domain::install::Install;
use spillway_domain::settings::Settings;
use spillway_domain::{StoreError, StoreResult, Stores};

use self::cassandra::CassandraIndex;
use self::kafka::KafkaLog;
use self::s3::S3Blobs;

pub async fn init(settings: &Settings) -> StoreResult<Stores> {
    let log = Arc::new(KafkaLog::new(&settings.kafka)?);
    let index_and_blobs = async {
        // The index goes first: the buckets are stamped with its install.
        let index = Arc::new(CassandraIndex::create(&settings.cassandra).await?);
        let install = Install::load_or_create(&*index).await?;
        let blobs = Arc::new(S3Blobs::new(&settings.s3, &install).await?);
        blobs.create_buckets(&settings.s3.lake_bucket).await?;
        Ok((index, install, blobs))
    };
    let ((index, install, blobs), ()) = tokio::try_join!(index_and_blobs, log.create_topics(settings))?;
    Ok(Stores { log, blobs, index, cache: memcached::open(&settings.memcached, &install)?, install })
}

/// Reaches Cassandra alone, so that a node starts while any of the others is down.
pub async fn open(settings: &Settings) -> StoreResult<Stores> {
    let log = Arc::new(KafkaLog::new(&settings.kafka)?);
    let index = Arc::new(CassandraIndex::open(&settings.cassandra).await?);
    let install = Install::load(&*index).await?;
    let install =
        install.ok_or_else(|| missing(format!("the install in the keyspace {}", settings.cassandra.keyspace)))?;
    let blobs = Arc::new(S3Blobs::new(&settings.s3, &install).await?);
    Ok(Stores { log, blobs, index, cache: memcached::open(&settings.memcached, &install)?, install })
}

/// The error quotes none of them, since a mistaken one may be a URL with a password.
fn check_addresses(setting: &str, addresses: &[String]) -> StoreResult<()> {
    let fits = |address: &String| match address.rsplit_once(':') {
        Some((host, port)) => !host.is_empty() && !host.contains(['/', '@', ',', ' ']) && port.parse::<u16>().is_ok(),
        None => false,
    };
    if addresses.is_empty() || !addresses.iter().all(fits) {
        return Err(StoreError::Refused(format!("`{setting}` lists one or more addresses, each as HOST:PORT")));
    }
    Ok(())
}

fn missing(what: impl Display) -> StoreError {
    StoreError::Refused(format!("{what} does not exist: run `spillway init`"))
}

/// An error and its sources. A client's own message is often no more than "dispatch failure".
fn with_causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(error.source(), |&cause| cause.source()).fold(error.to_string(), |text, cause| {
        let cause = cause.to_string();
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    })
}
