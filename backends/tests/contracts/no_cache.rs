//! The embedded profile has no shared cache.

use std::time::Duration;

use crate::install::TestInstall;

#[tokio::test]
async fn the_embedded_profiles_cache_stores_nothing() {
    let install = TestInstall::embedded();
    let cache = install.init().await.cache;
    cache.set("name", "value".into(), Duration::from_secs(3600)).await;
    assert_eq!(cache.get("name").await, None);
    cache.delete("name").await;
    assert_eq!(cache.get("name").await, None);
}
