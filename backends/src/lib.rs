//! The log, the blobs and the index, twice: SQLite and folders for the embedded profile, and Kafka, S3 and Cassandra
//! for the cluster. This crate stores what it is given, and knows nothing of HTTP, workers or the lake.

mod embedded;
mod record;
mod row;
mod shard;

use spillway_domain::settings::{Profile, Settings};
use spillway_domain::{StoreResult, Stores};

/// Creates whatever is missing, then opens the stores. Safe to repeat, and to race between processes.
pub async fn init(settings: &Settings) -> StoreResult<Stores> {
    open(settings).await
}

/// Opens the stores.
pub async fn open(settings: &Settings) -> StoreResult<Stores> {
    match settings.profile {
        Profile::Embedded => embedded::open(&settings.data_dir).await,
        Profile::Cluster => Err(spillway_domain::StoreError::Refused("this build has no cluster profile".into())),
    }
}
