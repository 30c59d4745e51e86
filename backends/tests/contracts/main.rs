//! One contract suite a seam, run on every implementation; then what is particular to one service.

/// Makes each `async fn name(stores: Stores)` into the tests `name::embedded` and `name::cluster`. The two `Site`
/// constructors say what such a test has to itself.
macro_rules! on_both_profiles {
    ($cluster:ident: $($contract:ident),+ $(,)?) => {$(
        mod $contract {
            #[tokio::test(flavor = "multi_thread")]
            async fn embedded() {
                let site = $crate::site::Site::embedded();
                super::$contract(site.init().await).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs compose/stack"]
            async fn cluster() {
                let site = $crate::site::Site::$cluster().await;
                super::$contract(site.init().await).await;
            }
        }
    )+};
}

mod blobs;
mod cache;
mod collections;
mod index;
mod kafka;
mod log;
mod proxy;
mod s3;
mod security;
mod site;
mod stamps;
mod versioning;
