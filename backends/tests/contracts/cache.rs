//! What every implementation of `Cache` does, and what memcached adds.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use spillway_domain::Stores;
use spillway_domain::paste::MAX_PASTE_BYTES;
use spillway_domain::stores::cache::Cache;
use tokio::net::TcpStream;
use tokio::sync::watch;

use crate::proxy::Proxy;
use crate::site::{Site, unique_name, until};

const HOUR: Duration = Duration::from_secs(3600);

on_both_profiles!(shared: an_entry_is_gone_once_forgotten_or_outlived);

async fn an_entry_is_gone_once_forgotten_or_outlived(Stores { cache, .. }: Stores) {
    for keep in [Duration::ZERO, Duration::from_millis(500), Duration::from_secs(2)] {
        let name = unique_name();
        cache.set(&name, "brief".into(), keep).await;
        until("it is outlived", async || cache.get(&name).await.is_none()).await;
    }
    let name = unique_name();
    cache.set(&name, "lasting".into(), HOUR).await;
    until("it is forgotten", async || {
        cache.delete(&name).await;
        cache.get(&name).await.is_none()
    })
    .await;
}

/// On a loaded machine any one request may time out.
async fn store(cache: &dyn Cache, name: &str, value: impl Into<Bytes>, keep: Duration) {
    let value = value.into();
    until("it is cached", async || {
        cache.set(name, value.clone(), keep).await;
        cache.get(name).await.as_ref() == Some(&value)
    })
    .await;
}

async fn store_many(cache: &dyn Cache) -> Vec<String> {
    let names: Vec<_> = (0..40).map(|_| unique_name()).collect();
    for name in &names {
        store(cache, name, name.clone(), HOUR).await;
    }
    names
}

async fn count_hits(cache: &dyn Cache, names: &[String]) -> usize {
    let mut hits = 0;
    for name in names {
        let found = cache.get(name).await;
        hits += usize::from(found.inspect(|value| assert_eq!(value, name)).is_some());
    }
    hits
}

async fn on_nodes(nodes: &[&String]) -> Arc<dyn Cache> {
    let mut site = Site::shared().await;
    site.settings.memcached.nodes = nodes.iter().copied().cloned().collect();
    site.open().await.cache
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn memcached_holds_a_full_paste_the_longest_name_and_the_longest_keep() {
    let cache = Site::shared().await.open().await.cache;
    store(&*cache, &unique_name(), b"END\r\n".repeat(MAX_PASTE_BYTES / 5 + 1), HOUR).await;
    store(&*cache, &unique_name(), "", HOUR).await;
    store(&*cache, &unique_name().repeat(10), "value", Duration::MAX).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn names_spread_over_the_nodes_whatever_their_order_and_stay_when_one_is_dropped() {
    let nodes = Site::blank().settings.memcached.nodes;
    let names = store_many(&*on_nodes(&[&nodes[0], &nodes[1]]).await).await;
    let reversed = on_nodes(&[&nodes[1], &nodes[0]]).await;
    until("all are found", async || count_hits(&*reversed, &names).await == names.len()).await;

    let (first, second) = (on_nodes(&[&nodes[0]]).await, on_nodes(&[&nodes[1]]).await);
    until("each node has its part", async || {
        let hits = [count_hits(&*first, &names).await, count_hits(&*second, &names).await];
        !hits.contains(&0) && hits.iter().sum::<usize>() == names.len()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_node_that_hangs_or_dies_costs_only_its_entries_until_it_is_back() {
    #[derive(Clone, Copy)]
    enum Health {
        Well,
        Hung,
        Dead,
    }
    let nodes = Site::blank().settings.memcached.nodes;
    let (health, watched) = watch::channel(Health::Well);
    let behind = nodes[0].clone();
    let proxy = Proxy::start(move |mut client| {
        let (mut watched, behind) = (watched.clone(), behind.clone());
        async move {
            let mut server = TcpStream::connect(behind).await?;
            tokio::select! {
                biased;
                _ = watched.wait_for(|health| !matches!(health, Health::Well)) => {}
                copied = tokio::io::copy_bidirectional(&mut client, &mut server) => return copied.map(drop),
            }
            watched.wait_for(|health| !matches!(health, Health::Hung)).await.map(drop).map_err(std::io::Error::other)
        }
    })
    .await;
    let cache = on_nodes(&[&proxy.address, &nodes[1]]).await;
    let names = store_many(&*cache).await;
    for trouble in [Health::Hung, Health::Dead] {
        health.send_replace(trouble);
        until("the other node serves", async || (1..names.len()).contains(&count_hits(&*cache, &names).await)).await;
        health.send_replace(Health::Well);
        until("both serve again", async || count_hits(&*cache, &names).await == names.len()).await;
    }
}
