//! The stores, twice: SQLite and folders for the embedded profile, and Kafka, S3, Cassandra and memcached for the
//! cluster. This crate stores what it is given, and knows nothing of HTTP, workers or what the lake's files hold.

#[cfg(feature = "cluster")]
mod cluster;
mod embedded;
mod index_row;
mod record_limits;
mod serial_mark;
mod setup;
mod shard;
mod versioned_json;

use futures::future::BoxFuture;
use spillway_domain::install::Install;
use spillway_domain::settings::{Profile, Settings};
use spillway_domain::standby::Standby;
use spillway_domain::{StoreResult, Stores};

pub use self::embedded::backup::BackupFolder;
use self::setup::Setup;

/// Creates whatever is missing, then opens the stores. Safe to repeat, and to race between processes.
pub fn init(settings: &Settings) -> BoxFuture<'_, StoreResult<Stores>> {
    Box::pin(async { for_use(create(settings, Setup::NewInstall).await?, settings).await })
}

/// As [`init`], for stores that are to hold a copy of `install`. If they are new, they are an unfinished [`Standby`].
pub fn init_standby<'a>(settings: &'a Settings, install: &'a Install) -> BoxFuture<'a, StoreResult<Stores>> {
    Box::pin(create(settings, Setup::Standby(install)))
}

/// Opens stores that have been through [`init`]. Of a cluster, only the index needs to be up.
pub fn open(settings: &Settings) -> BoxFuture<'_, StoreResult<Stores>> {
    Box::pin(async {
        let stores = match settings.profile {
            Profile::Embedded => embedded::open(&settings.data_dir).await?,
            Profile::Cluster => cluster::open(settings).await?,
        };
        for_use(stores, settings).await
    })
}

/// Call this before changing anything, so that no backup or restore writes over the change.
pub async fn take_into_use(stores: &Stores, settings: &Settings) -> StoreResult<()> {
    Standby::take_into_use(&*stores.index).await?;
    match settings.profile {
        Profile::Embedded => embedded::discard_unfinished_backup(&settings.data_dir).await,
        Profile::Cluster => Ok(()),
    }
}

async fn create(settings: &Settings, setup: Setup<'_>) -> StoreResult<Stores> {
    match settings.profile {
        Profile::Embedded => embedded::init(&settings.data_dir, setup).await,
        Profile::Cluster => cluster::init(settings, setup).await,
    }
}

async fn for_use(stores: Stores, settings: &Settings) -> StoreResult<Stores> {
    Standby::check_whole(&*stores.index).await?;
    Ok(cluster::with_foreign_topics(stores, settings))
}

#[cfg(not(feature = "cluster"))]
mod cluster {
    use spillway_domain::settings::Settings;
    use spillway_domain::{StoreResult, Stores};

    pub async fn init(settings: &Settings, _: crate::Setup<'_>) -> StoreResult<Stores> {
        open(settings).await
    }

    pub async fn open(_: &Settings) -> StoreResult<Stores> {
        Err(spillway_domain::StoreError::refused("this build lacks the feature `cluster`"))
    }

    pub fn with_foreign_topics(stores: Stores, _: &Settings) -> Stores {
        stores
    }
}
