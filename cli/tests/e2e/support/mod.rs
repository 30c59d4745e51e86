//! What a scenario is written with: a [`Deployment`], its processes, and clients of them.

// Each scenario uses its own part of this.
#![allow(dead_code, unused_imports)]

mod client;
mod command;
mod contents;
mod deployment;
mod moving;
mod process;
mod proxy;
mod restore;
mod stack;
mod wait;

pub use self::client::{Client, Reply, Uploaded};
pub use self::command::{Command, Outcome};
pub use self::contents::{Contents, bucket};
pub use self::deployment::{Deployment, repository, stored_key};
pub use self::moving::Traffic;
pub use self::process::Process;
pub use self::proxy::{Fault, ProxyMode, S3Proxy};
pub use self::restore::{SavedIndex, SavedLog, cassandra, lock_database};
pub use self::stack::{Stack, free_address};
pub use self::wait::{PATIENCE, eventually, until, within};

/// Makes `async fn scenario(deployment: Site)` into the tests `scenario::embedded` and `scenario::cluster`.
macro_rules! on_both_profiles {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            #[tokio::test(flavor = "multi_thread")]
            async fn embedded() {
                super::$scenario($crate::support::Deployment::embedded()).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs compose/stack"]
            async fn cluster() {
                super::$scenario($crate::support::Deployment::cluster().await).await;
            }
        }
    )+};
}
