//! The lake's part of `spillway init`.

use futures::future::BoxFuture;
use spillway_domain::Stores;

use crate::{Lake, LakeResult, dead_letters, forget, rollup};

/// Stamps the lake and creates the tables that no flow owns. Safe to repeat.
pub fn init_lake<'a>(lake: &'a Lake, stores: &'a Stores) -> BoxFuture<'a, LakeResult<()>> {
    Box::pin(async move {
        lake.stamp().await?;
        forget::start_record_of_rewrites(lake).await?;
        dead_letters::open_table(lake, stores).await.and(rollup::create_paste_stats(lake).await)
    })
}
