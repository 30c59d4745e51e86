//! The cluster profile: Kafka, S3, Cassandra and memcached.

mod cassandra;
mod kafka;
mod memcached;
mod s3;
mod security;

use std::error::Error;
use std::fmt::Display;
use std::num::NonZeroU32;
use std::sync::Arc;

use spillway_domain::install::Install;
use spillway_domain::settings::Settings;
use spillway_domain::stores::INSTALL;
use spillway_domain::{StoreError, StoreResult, Stores};

use self::cassandra::CassandraIndex;
use self::kafka::{Cluster, KafkaLog};
use self::s3::{Bucket, S3Blobs};

/// How many copies `init` makes by default, where there are that many servers.
const USUAL_REPLICAS: usize = 3;
const MISSING: &str = "does not exist: run `spillway init`";

pub async fn init(settings: &Settings) -> StoreResult<Stores> {
    let (kafka, bucket) = (Cluster::new(&settings.kafka)?, Bucket::new(&settings.s3).await?);
    // The index goes first: the topics and the buckets are stamped with its install.
    let index = Arc::new(CassandraIndex::create(&settings.cassandra).await?);
    let is_new = INSTALL.get(&*index).await?.is_none();
    if is_new {
        // An index can also lack its install because it is the wrong one, or is not repaired. A new secret would then
        // take the place of the one that every key follows from.
        let unused = tokio::try_join!(kafka.check_unused(), s3::check_unused(&bucket));
        // Unless another `init` has just made it all.
        if INSTALL.get(&*index).await?.is_none() {
            unused?;
        }
    }
    let install = match INSTALL.get(&*index).await? {
        Some(install) => install,
        None => INSTALL.get_or_create(&*index, Install::random(), None).await?,
    };
    let (log, blobs) = (Arc::new(KafkaLog::new(kafka, &install)), Arc::new(S3Blobs::new(bucket, &install)));
    tokio::try_join!(log.create_topics(settings, is_new), blobs.create_buckets(&settings.s3.lake_bucket))?;
    Ok(Stores { log, blobs, index, cache: memcached::open(&settings.memcached, &install)?, install })
}

/// Reaches Cassandra alone, so that a node starts while any of the others is down.
pub async fn open(settings: &Settings) -> StoreResult<Stores> {
    let (kafka, bucket) = (Cluster::new(&settings.kafka)?, Bucket::new(&settings.s3).await?);
    let index = Arc::new(CassandraIndex::open(&settings.cassandra).await?);
    let install = INSTALL.get(&*index).await?;
    let install =
        install.ok_or_else(|| missing(format!("the install in the keyspace {}", settings.cassandra.keyspace)))?;
    let (log, blobs) = (Arc::new(KafkaLog::new(kafka, &install)), Arc::new(S3Blobs::new(bucket, &install)));
    Ok(Stores { log, blobs, index, cache: memcached::open(&settings.memcached, &install)?, install })
}

fn replicas(setting: Option<NonZeroU32>, servers: usize) -> usize {
    setting.map_or(servers.clamp(1, USUAL_REPLICAS), |replicas| replicas.get() as usize)
}

fn in_use(place: impl Display, cure: &str) -> StoreError {
    StoreError::refused(format!(
        "{place} is in use by an install that the index does not hold. For a second install, {cure}. Otherwise \
         check `cassandra.keyspace`, and restore or repair that keyspace"
    ))
}

/// The error quotes none of them, since a mistaken one may be a URL with a password.
fn check_addresses(setting: &str, addresses: &[String]) -> StoreResult<()> {
    let fits = |address: &String| match address.rsplit_once(':') {
        Some((host, port)) => !host.is_empty() && !host.contains(['/', '@', ',', ' ']) && port.parse::<u16>().is_ok(),
        None => false,
    };
    if addresses.is_empty() || !addresses.iter().all(fits) {
        return Err(StoreError::refused(format!("`{setting}` lists one or more addresses, each as HOST:PORT")));
    }
    Ok(())
}

fn missing(what: impl Display) -> StoreError {
    StoreError::refused(format!("{what} {MISSING}"))
}

fn is_missing(error: &StoreError) -> bool {
    matches!(error, StoreError::Refused(cause) if cause.to_string().ends_with(MISSING))
}

/// An error and its sources. A client's own message is often no more than "dispatch failure".
fn with_causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(error.source(), |&cause| cause.source()).fold(error.to_string(), |text, cause| {
        let cause = cause.to_string();
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn by_default_each_server_has_a_replica_up_to_three() {
        assert_eq!([1, 2, 3, 9].map(|servers| replicas(None, servers)), [1, 2, 3, 3]);
        assert_eq!(replicas(NonZeroU32::new(5), 9), 5);
    }
}
