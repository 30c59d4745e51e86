//! The stores, twice: SQLite and folders for the embedded profile, and Kafka, S3, Cassandra and memcached for the
//! cluster. This crate stores what it is given, and knows nothing of HTTP, workers or what the lake's files hold.

#[cfg(feature = "cluster")]
mod cluster;
mod embedded;
mod index_row;
mod record_limits;
mod serial_mark;
mod shard;
mod versioned_json;

use spillway_domain::settings::{Profile, Settings};
use spillway_domain::{StoreResult, Stores};

pub use self::embedded::backup::backup;

/// Creates whatever is missing, then opens the stores. Safe to repeat, and to race between processes.
pub async fn init(settings: &Settings) -> StoreResult<Stores> {
    match settings.profile {
        Profile::Embedded => embedded::init(&settings.data_dir).await,
        // Boxed, here and below: the drivers' futures nest so deep that a caller would pass the compiler's limit.
        Profile::Cluster => Box::pin(cluster::init(settings)).await,
    }
}

/// Opens stores that have been through [`init`]. Of a cluster, only the index needs to be up.
pub async fn open(settings: &Settings) -> StoreResult<Stores> {
    match settings.profile {
        Profile::Embedded => embedded::open(&settings.data_dir).await,
        Profile::Cluster => Box::pin(cluster::open(settings)).await,
    }
}

#[cfg(not(feature = "cluster"))]
mod cluster {
    pub use open as init;

    pub async fn open(_: &super::Settings) -> super::StoreResult<super::Stores> {
        Err(spillway_domain::StoreError::refused("this build lacks the feature `cluster`"))
    }
}
