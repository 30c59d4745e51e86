//! The lake's part of `spillway init`.

use spillway_domain::Stores;

use crate::{Lake, LakeResult, dead_letters, forget, rollup};

/// Stamps the lake and makes the tables that are no flow's. Safe to repeat.
pub async fn init_lake(lake: &Lake, stores: &Stores) -> LakeResult<()> {
    lake.stamp().await?;
    forget::start_record_of_rewrites(lake).await?;
    dead_letters::open_table(lake, stores).await.and(rollup::create_paste_stats(lake).await)
}
