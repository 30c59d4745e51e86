//! What a `Cache` that stores entries does, and what memcached adds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use spillway_domain::paste::MAX_PASTE_BYTES;
use spillway_domain::stores::cache::Cache;
use tokio::net::TcpStream;
use tokio::sync::watch;

use crate::assertions::wait_until;
use crate::fixtures::unique_name;
use crate::install::TestInstall;
use crate::proxy::Proxy;

const HOUR: Duration = Duration::from_secs(3600);
/// How late an entry may expire. memcached's clock ticks once a second, and later on a loaded machine.
const EXPIRY_SLACK: Duration = Duration::from_secs(5);

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn an_entry_is_present_until_it_is_deleted_or_expires() {
    let cache = TestInstall::shared().await.open().await.cache;
    let [expiring, deleted, lasting] = [(); 3].map(|()| unique_name());
    store(&*cache, &lasting, "lasting", HOUR).await;

    let ttl = Duration::from_secs(2);
    store(&*cache, &expiring, "brief", ttl).await;
    let latest_expiry = Instant::now() + ttl + EXPIRY_SLACK;
    wait_until("the entry has expired", async || {
        let is_overdue = Instant::now() > latest_expiry;
        let is_gone = cache.get(&expiring).await.is_none();
        assert!(is_gone || !is_overdue, "the entry outlived its ttl");
        is_gone
    })
    .await;

    // An entry with less than a second to live may never be seen, but it must replace the entry before it.
    for ttl in [Duration::ZERO, Duration::from_millis(500)] {
        let name = unique_name();
        store(&*cache, &name, "lasting", HOUR).await;
        wait_until("an entry with a ttl below a second is gone", async || {
            cache.set(&name, "brief".into(), ttl).await;
            cache.get(&name).await.is_none()
        })
        .await;
    }

    store(&*cache, &deleted, "lasting", HOUR).await;
    wait_until("the entry is deleted", async || {
        cache.delete(&deleted).await;
        cache.get(&deleted).await.is_none()
    })
    .await;
    wait_until("the other entry is still there", async || cache.get(&lasting).await == Some("lasting".into())).await;
}

/// Sets an entry until it is seen present: on a loaded machine any one request may time out.
async fn store(cache: &dyn Cache, name: &str, value: impl Into<Bytes>, ttl: Duration) {
    let value = value.into();
    wait_until("it is cached", async || {
        cache.set(name, value.clone(), ttl).await;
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
    let mut install = TestInstall::shared().await;
    install.settings.memcached.nodes = nodes.iter().copied().cloned().collect();
    install.open().await.cache
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn memcached_holds_a_full_paste_the_longest_name_and_the_longest_ttl() {
    let cache = TestInstall::shared().await.open().await.cache;
    store(&*cache, &unique_name(), b"END\r\n".repeat(MAX_PASTE_BYTES / 5 + 1), HOUR).await;
    store(&*cache, &unique_name(), "", HOUR).await;
    store(&*cache, &unique_name().repeat(10), "value", Duration::MAX).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn names_spread_over_the_nodes_whatever_their_order_and_stay_when_one_is_dropped() {
    let nodes = TestInstall::blank().settings.memcached.nodes;
    let names = store_many(&*on_nodes(&[&nodes[0], &nodes[1]]).await).await;
    let reversed = on_nodes(&[&nodes[1], &nodes[0]]).await;
    wait_until("all are found", async || count_hits(&*reversed, &names).await == names.len()).await;

    let (first, second) = (on_nodes(&[&nodes[0]]).await, on_nodes(&[&nodes[1]]).await);
    wait_until("each node has its part", async || {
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
        Up,
        Hung,
        Down,
    }
    let nodes = TestInstall::blank().settings.memcached.nodes;
    let (health, watched) = watch::channel(Health::Up);
    let upstream = nodes[0].clone();
    let proxy = Proxy::start(move |mut client| {
        let (mut watched, upstream) = (watched.clone(), upstream.clone());
        async move {
            let mut server = TcpStream::connect(upstream).await?;
            tokio::select! {
                biased;
                _ = watched.wait_for(|health| !matches!(health, Health::Up)) => {}
                copied = tokio::io::copy_bidirectional(&mut client, &mut server) => return copied.map(drop),
            }
            watched.wait_for(|health| !matches!(health, Health::Hung)).await.map(drop).map_err(std::io::Error::other)
        }
    })
    .await;
    let cache = on_nodes(&[&proxy.address, &nodes[1]]).await;
    let names = store_many(&*cache).await;
    for fault in [Health::Hung, Health::Down] {
        health.send_replace(fault);
        wait_until("the other node serves", async || (1..names.len()).contains(&count_hits(&*cache, &names).await))
            .await;
        health.send_replace(Health::Up);
        wait_until("both serve again", async || count_hits(&*cache, &names).await == names.len()).await;
    }
}
