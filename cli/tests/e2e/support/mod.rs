//! What a story is told with: a [`Site`], its processes, and clients of them.

// Each story uses its own part of this.
#![allow(dead_code, unused_imports)]

mod client;
mod command;
mod contents;
mod process;
mod proxy;
mod restore;
mod site;
mod stack;
mod wait;

pub use self::client::{Client, Reply, Uploaded};
pub use self::command::{Command, Outcome};
pub use self::contents::{Contents, bucket};
pub use self::process::Process;
pub use self::proxy::{Conduct, Fault, S3Proxy};
pub use self::restore::{SavedIndex, SavedLog, cassandra, lock_database};
pub use self::site::{Site, repository, stored_key};
pub use self::stack::{Stack, free_address};
pub use self::wait::{PATIENCE, eventually, until, within};

/// Makes `async fn story(site: Site)` into the tests `story::embedded` and `story::cluster`.
macro_rules! on_both_profiles {
    ($($story:ident),+ $(,)?) => {$(
        mod $story {
            #[tokio::test(flavor = "multi_thread")]
            async fn embedded() {
                super::$story($crate::support::Site::embedded()).await;
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs compose/stack"]
            async fn cluster() {
                super::$story($crate::support::Site::cluster().await).await;
            }
        }
    )+};
}
