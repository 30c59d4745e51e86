//! A worker's memory while S3 is stalled and a backlog grows, and while it then drains. Each backlog gets a fresh
//! install and worker, with the default settings.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use rand::prelude::*;
use spillway_domain::lifecycle::bodies::{self, Body};
use spillway_domain::paste::{self, LinkCipher, MAX_PASTE_BYTES, Paste, Permutation};
use spillway_domain::settings::Settings;
use spillway_domain::stores::index::PasteState;
use spillway_domain::stores::log::Topic;
use spillway_domain::{Stores, Visibility, time};
use spillway_schemas::{EventKind, EventRecord};

use crate::Report;
use crate::support::{Deployment, Fault, PATIENCE, ProxyMode, S3Proxy, until};
use crate::usage::peak_resident_mib;

const LIMIT_MIB: f64 = 512.0;
const EVENTS_AT_ONCE: u64 = 10_000;
const APPENDS_AT_ONCE: usize = 4;
/// How long the worker faces the whole backlog: ample for every queue to fill.
const HOLD: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
enum Backlog {
    Events(u64),
    FullPastes(u64),
}

/// Peak resident MiB.
struct Peaks {
    stalled: f64,
    drained: f64,
}

pub async fn run(report: &Report) {
    let small = measure(Backlog::Events(1_000_000)).await;
    let large = measure(Backlog::Events(10_000_000)).await;
    let pastes = measure(Backlog::FullPastes(2048)).await;
    for (what, peaks) in [("1 million events", &small), ("10 million events", &large), ("2 GiB of pastes", &pastes)] {
        report.at_most(&format!("Worker's peak MiB, S3 stalled, {what}"), peaks.stalled, LIMIT_MIB);
        report.at_most(&format!("Worker's peak MiB, through the drain, {what}"), peaks.drained, LIMIT_MIB);
    }
    report.at_most("Peak for 10 million events over 1 million, S3 stalled", large.stalled / small.stalled, 1.2);
    report.figure("The same through the drain", large.drained / small.drained, "times");
}

async fn measure(backlog: Backlog) -> Peaks {
    let deployment = Deployment::cluster().await.with("lake.commit_every", Settings::default().lake.commit_every);
    let (stores, proxy) = (deployment.stores().await, S3Proxy::before(&deployment).await);
    let worker = proxy.serving(&deployment).start(["worker"]).await;
    // A worker that cannot open its tables reads nothing, so S3 stalls only after a first commit.
    append_events(&stores, 1).await;
    append_paste(&stores, 0).await;
    deployment.drained().await;

    proxy.behave(ProxyMode::StallsWrites);
    let (topic, records) = backlog.append(&stores).await;
    until("a write is stalled", async || proxy.count(Fault::Stalled) > 0).await;
    tokio::time::sleep(HOLD).await;
    let stalled = peak_resident_mib(worker.id());

    proxy.behave(ProxyMode::Faithful);
    deployment.drained_within(5 * PATIENCE).await;
    let drained = peak_resident_mib(worker.id());
    worker.stop().await;

    assert_eq!(deployment.count(topic.name()).await, 1 + records);
    if topic == Topic::Pastes {
        let last = Permutation::new(&stores.install).key(records.cast_signed());
        let PasteState::Stored(row) = stores.index.find(last).await.unwrap() else { panic!("the last has no row") };
        assert!(matches!(bodies::read(&*stores.blobs, &row).await.unwrap(), Body::Sound(_)));
    }
    let held = stores.log.describe(topic).await.unwrap().held;
    stores.log.trim(topic, &held.into_iter().map(|(partition, held)| (partition, held.end)).collect()).await.unwrap();
    Peaks { stalled, drained }
}

impl Backlog {
    async fn append(self, stores: &Stores) -> (Topic, u64) {
        match self {
            Self::Events(count) => {
                let batches = stream::iter(0..count / EVENTS_AT_ONCE);
                batches.for_each_concurrent(APPENDS_AT_ONCE, |_| append_events(stores, EVENTS_AT_ONCE)).await;
                (Topic::Events, count)
            }
            Self::FullPastes(count) => {
                let ids = stream::iter(1..=count.cast_signed());
                ids.for_each_concurrent(APPENDS_AT_ONCE, |id| append_paste(stores, id)).await;
                (Topic::Pastes, count)
            }
        }
    }
}

/// Reads, with random ids and visitors, so that they pack no better than real ones.
async fn append_events(stores: &Stores, count: u64) {
    let (mut rng, now) = (SmallRng::seed_from_u64(rand::random()), time::now().as_microsecond());
    let read = |_| {
        let (event_id, visitor) = (format!("{:032x}", rng.random::<u128>()), format!("{:032x}", rng.random::<u128>()));
        let (paste_id, agent) = (Some(rng.random_range(1..1_000_000)), Some("curl/8.5.0"));
        EventRecord { paste_id, visitor: Some(&visitor), agent, ..EventRecord::new(&event_id, EventKind::Read, now) }
            .encode()
    };
    let appended = stores.log.append_all(Topic::Events, (0..count).map(read).collect()).await;
    appended.map_err(|unappended| unappended.error).unwrap();
}

async fn append_paste(stores: &Stores, id: i64) {
    let mut body = vec![0; MAX_PASTE_BYTES];
    SmallRng::seed_from_u64(id.cast_unsigned()).fill_bytes(&mut body);
    let key = Permutation::new(&stores.install).key(id);
    let paste = Paste {
        id,
        key,
        link: LinkCipher::new(&stores.install).lengthen(key),
        owner: None,
        title: None,
        syntax: None,
        visibility: Visibility::Unlisted,
        burn: false,
        size: body.len().try_into().unwrap(),
        checksum: paste::checksum(&body),
        created_at: time::now(),
        expires_at: None,
        is_encrypted: false,
        files_size: None,
        revision_of: None,
    };
    stores.log.append(Topic::Pastes, paste.encode(Bytes::from(body))).await.unwrap();
}
