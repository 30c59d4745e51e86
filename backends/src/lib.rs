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

use futures::future::BoxFuture;
use spillway_domain::settings::{Profile, Settings};
use spillway_domain::{StoreResult, Stores};

pub use self::embedded::backup::backup;

/// Creates whatever is missing, then opens the stores. Safe to repeat, and to race between processes.
pub fn init(settings: &Settings) -> BoxFuture<'_, StoreResult<Stores>> {
    match settings.profile {
        Profile::Embedded => Box::pin(embedded::init(&settings.data_dir)),
        Profile::Cluster => Box::pin(cluster::init(settings)),
    }
}

/// Opens stores that have been through [`init`]. Of a cluster, only the index needs to be up.
pub fn open(settings: &Settings) -> BoxFuture<'_, StoreResult<Stores>> {
    match settings.profile {
        Profile::Embedded => Box::pin(embedded::open(&settings.data_dir)),
        Profile::Cluster => Box::pin(cluster::open(settings)),
    }
}

#[cfg(not(feature = "cluster"))]
mod cluster {
    pub use open as init;

    pub async fn open(_: &super::Settings) -> super::StoreResult<super::Stores> {
        Err(spillway_domain::StoreError::refused("this build lacks the feature `cluster`"))
    }
}
