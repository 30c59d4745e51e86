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
    Box::pin(async {
        let stores = match settings.profile {
            Profile::Embedded => embedded::init(&settings.data_dir).await?,
            Profile::Cluster => cluster::init(settings).await?,
        };
        Ok(cluster::with_foreign_topics(stores, settings))
    })
}

/// Opens stores that have been through [`init`]. Of a cluster, only the index needs to be up.
pub fn open(settings: &Settings) -> BoxFuture<'_, StoreResult<Stores>> {
    Box::pin(async {
        let stores = match settings.profile {
            Profile::Embedded => embedded::open(&settings.data_dir).await?,
            Profile::Cluster => cluster::open(settings).await?,
        };
        Ok(cluster::with_foreign_topics(stores, settings))
    })
}

#[cfg(not(feature = "cluster"))]
mod cluster {
    pub use open as init;

    use spillway_domain::settings::Settings;
    use spillway_domain::{StoreResult, Stores};

    pub async fn open(_: &Settings) -> StoreResult<Stores> {
        Err(spillway_domain::StoreError::refused("this build lacks the feature `cluster`"))
    }

    pub fn with_foreign_topics(stores: Stores, _: &Settings) -> Stores {
        stores
    }
}
