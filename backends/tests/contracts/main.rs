//! One contract suite for each store's trait, run on every implementation; then what is particular to one service.
//! Without the feature `cluster`, only the embedded stores are tested.

/// Makes each `async fn name(stores: Stores)` into the tests `name::embedded` and `name::cluster`. `$cluster` is the
/// constructor of `TestInstall` that says what the cluster's test has to itself.
macro_rules! on_both_profiles {
    ($cluster:ident: $($contract:ident),+ $(,)?) => {$(
        mod $contract {
            #[tokio::test(flavor = "multi_thread")]
            async fn embedded() {
                let install = $crate::install::TestInstall::embedded();
                super::$contract(install.init().await).await;
            }

            #[cfg(feature = "cluster")]
            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs compose/stack"]
            async fn cluster() {
                let install = $crate::install::TestInstall::$cluster().await;
                super::$contract(install.init().await).await;
            }
        }
    )+};
}

mod assertions;
mod blobs;
#[cfg(feature = "cluster")]
mod cache;
mod collections;
mod entries;
mod fixtures;
mod index;
mod install;
#[cfg(feature = "cluster")]
mod kafka;
mod log;
mod no_cache;
#[cfg(feature = "cluster")]
mod proxy;
#[cfg(feature = "cluster")]
mod s3;
#[cfg(feature = "cluster")]
mod security;
mod stamps;
#[cfg(feature = "cluster")]
mod versioning;
