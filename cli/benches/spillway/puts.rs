//! The requests that pastes cost in S3 at the design load, with two workers, until all that expires is erased.
//!
//! Time runs five times as fast: uploads come at five times the rate, and packs and sweeps at a fifth of their intervals.

use std::time::Duration;

use futures::{StreamExt, stream};
use spillway_domain::settings::{Profile, Settings};
use spillway_domain::time::{self, Period};
use tokio::time::{Instant, sleep_until};

use crate::pastes;
use crate::report::Report;
use crate::support::{Contents, Deployment, S3Proxy, until};

const SPEED: u32 = 5;
const UPLOADS_A_SECOND: u32 = 39;
const UPLOADING: Duration = Duration::from_mins(5);
const UPLOADS: u32 = UPLOADS_A_SECOND * UPLOADING.as_secs() as u32;
/// A sweeper rests a quarter of this at most, and by default a minute at most.
const ERASE_WITHIN: Duration = Duration::from_mins(4);
/// Those that expire take turns among five lifetimes, as a form offers them. They are over a minute apart, so no two share a sweep.
const LIFETIME_STEP: Duration = Duration::from_secs(65);
const LIFETIMES: u32 = 5;

pub async fn run(report: &Report) {
    let pack_every = Settings { profile: Profile::Cluster, ..Settings::default() }.pack_every();
    let deployment = (Deployment::cluster().await.with("lake.commit_every", "2s"))
        .with("writer.pack_every", Period(pack_every / SPEED))
        .with("pastes.erase_within", Period(ERASE_WITHIN / SPEED));
    let proxy = S3Proxy::before(&deployment).await;
    let counted = proxy.serving(&deployment);
    let (node, _first, _second) =
        tokio::join!(counted.start(["api"]), counted.start(["worker"]), counted.start(["worker"]));
    until("both workers have partitions", async || deployment.consumer("paste-writer").await["workers"] == 2).await;
    proxy.record_requests();

    let (started, client) = (Instant::now(), &node);
    let upload = |number: u32| async move {
        sleep_until(started + UPLOADING / SPEED * number / UPLOADS).await;
        let lifetime = Period(LIFETIME_STEP / SPEED * (1 + number / 10 % LIFETIMES));
        let options =
            if number.is_multiple_of(10) { format!("expires={}s", lifetime.0.as_secs()) } else { String::new() };
        (number, client.upload_with(&options, pastes::text(number as usize)).await)
    };
    let mut uploaded: Vec<_> = stream::iter(0..UPLOADS).map(upload).buffered(64).collect().await;
    let rate = f64::from(UPLOADS) / started.elapsed().as_secs_f64() / f64::from(SPEED);
    // Each is in a pack by the time that it is deleted, and no two are in the same one.
    deployment.drained().await;
    uploaded.retain(|(number, _)| number % 1000 == 1);
    for (_, paste) in &uploaded {
        node.delete(paste).await.expect(204);
    }
    sleep_until(started + (UPLOADING + LIFETIME_STEP * LIFETIMES) / SPEED).await;
    let index = deployment.stores().await.index;
    let is_erased = async || index.due_erasures(time::now() + UPLOADING, None, 1).await.unwrap().is_empty();
    until("all that is gone is erased", is_erased).await;

    let requests = proxy.record_requests();
    let kept = (UPLOADS - UPLOADS.div_ceil(10)) as usize - uploaded.len();
    assert_eq!(Contents::packed_keys(&deployment).await.len(), kept);
    let bucket = deployment.settings().s3.pastes_bucket;
    let for_each_paste = |method: &str, is_listing: bool| {
        let start = format!("{method} /{bucket}");
        let matching =
            requests.iter().filter(|line| line.starts_with(&start) && line.contains("list-type") == is_listing);
        matching.count() as f64 / f64::from(UPLOADS)
    };
    report.figure("Uploads while S3's requests were counted", rate, "a second");
    report.at_least("Pastes for each PUT, rewrites included", 1.0 / for_each_paste("PUT", false), 25.0);
    report.figure("Pastes for each LIST", 1.0 / for_each_paste("GET", true), "");
    report.figure("Pastes for each GET, with no reader", 1.0 / for_each_paste("GET", false), "");
}
