//! Pastes that are deleted and burnt during a fault, and asked for on both sides of it, past the balancer.

use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;
use reqwest::Method;
use tokio::time::{Instant, sleep};

use crate::harness::GONE_WITHIN;
use crate::site::Site;
use crate::support::{Client, Reply, Uploaded, until};

const DELETES: u32 = 3;
const BURNS: u32 = 12;
const READ_EVERY: Duration = Duration::from_millis(700);
/// Longer than a node waits for its stores.
const READ_TIMEOUT: Duration = Duration::from_secs(11);

pub struct Witnesses<'a> {
    sites: &'a [Site],
    lost: &'a Site,
    survivor: &'a Site,
    /// Each with the time at which its delete was acknowledged.
    to_delete: Vec<(Uploaded, Cell<Option<Instant>>)>,
    to_burn: Vec<(Uploaded, Cell<Reads>)>,
}

#[derive(Clone, Copy, Default)]
struct Reads {
    served: usize,
    /// A read that fails may have burnt the paste.
    failed: usize,
}

impl<'a> Witnesses<'a> {
    pub async fn upload(sites: &'a [Site], lost: &'a Site, survivor: &'a Site) -> Self {
        let upload = async |options| lost.writer.upload_with(options, "a witness").await;
        let to_delete = join_all((0..DELETES).map(async |_| (upload("").await, Cell::new(None)))).await;
        let to_burn = join_all((0..BURNS).map(async |_| (upload("burn=1").await, Cell::default()))).await;
        for (paste, _) in &to_delete {
            assert!(is_served(&lost.reader, paste).await && is_served(&lost.writer, paste).await);
        }
        Self { sites, lost, survivor, to_delete, to_burn }
    }

    /// Never ends. It reads from the lost site, which so keeps the pastes in its caches, and must not serve them late.
    pub async fn watch(&self) {
        let watch = async |node: &Client, (paste, deleted_at): &(Uploaded, Cell<Option<Instant>>)| {
            loop {
                let is_gone = deleted_at.get().is_some_and(|at| at.elapsed() > GONE_WITHIN);
                assert!(!(is_served(node, paste).await && is_gone), "{} served a deleted paste", node.url);
                sleep(READ_EVERY).await;
            }
        };
        let nodes = [&self.lost.reader, &self.lost.writer];
        join_all(nodes.iter().flat_map(|node| self.to_delete.iter().map(|paste| watch(node, paste)))).await;
    }

    /// Spread over `time`, it deletes in a surviving site, and has all sites race for each burn paste.
    pub async fn remove_over(&self, time: Duration) {
        let deletes = (0..).zip(&self.to_delete).map(async |(turn, (paste, deleted_at))| {
            sleep(time * turn / DELETES).await;
            let mut is_in_doubt = false;
            until("a witness is deleted", async || {
                let status = self.survivor.writer.delete(paste).await.status;
                assert!(status != 404 || is_in_doubt, "a witness is lost");
                is_in_doubt = true;
                matches!(status, 204 | 404)
            })
            .await;
            deleted_at.set(Some(Instant::now()));
        });
        let burns = (0..).zip(&self.to_burn).map(async |(turn, paste)| {
            sleep(time * turn / BURNS).await;
            self.race_for(paste).await;
        });
        tokio::join!(join_all(deletes), join_all(burns));
    }

    /// Once the site is back.
    pub async fn check(&self) {
        join_all(self.to_burn.iter().map(|paste| self.race_for(paste))).await;
        for paste in self.to_delete.iter().map(|it| &it.0).chain(self.to_burn.iter().map(|it| &it.0)) {
            self.lost.reader.get(&format!("/raw/{}", paste.key)).await.expect(404);
        }
        let reads = || self.to_burn.iter().map(|(_, reads)| reads.get());
        let served = reads().filter(|it| it.served == 1).count();
        assert!(served > 0 && reads().all(|it| it.served + it.failed > 0), "a burn paste is lost");
        println!("  no deleted paste was served; of {BURNS} burn pastes, {served} were served once and none twice");
    }

    async fn race_for(&self, (paste, reads): &(Uploaded, Cell<Reads>)) {
        let statuses = join_all(self.sites.iter().map(|site| read(&site.reader, paste))).await;
        let Reads { mut served, mut failed } = reads.get();
        served += statuses.iter().filter(|&&status| status == Some(200)).count();
        failed += statuses.iter().filter(|status| !matches!(status, Some(200 | 404))).count();
        reads.set(Reads { served, failed });
        assert!(served <= 1, "a burn paste was served {served} times");
    }
}

async fn is_served(node: &Client, paste: &Uploaded) -> bool {
    read(node, paste).await == Some(200)
}

/// The status, if a reply comes.
async fn read(node: &Client, paste: &Uploaded) -> Option<u16> {
    let request = node.request(Method::GET, &format!("/raw/{}", paste.key)).timeout(READ_TIMEOUT);
    Reply::to(request).await.ok().map(|reply| reply.status)
}
