//! Steady traffic, then thirty times as many reads of one paste, on both profiles.

use std::time::Instant;

use spillway_domain::settings::Settings;

use crate::pastes::{self, READS};
use crate::report::{ROUNDS, Report, over};
use crate::support::Site;
use crate::wrk::{ON_THE_SERVERS_CORE, Wrk, check_counted};

const PASTES: usize = 1000;
const STEADY_READS: u64 = 1000;
/// As many as the design load has.
const STEADY_UPLOADS: u64 = 40;
const VIRAL_READS: u64 = 30 * STEADY_READS;
/// On many more, wrk sends in bursts.
const VIRAL_CONNECTIONS: u64 = 32;
const CALM_SECONDS: u64 = 30;
const SPIKE_SECONDS: u64 = 60;

struct Round {
    /// The uploads' 99th percentile, in ms.
    calm: f64,
    spiked: f64,
    viral_rate: f64,
    viral_p99_millis: f64,
    seconds_to_drain: f64,
}

pub async fn run(report: &mut Report) {
    let (mut embedded, mut cluster) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        embedded.push(round(Site::embedded()).await);
        cluster.push(round(Site::cluster().await).await);
    }
    for (profile, rounds) in [("embedded", &embedded), ("cluster", &cluster)] {
        report.figure(&format!("Spike, {profile}: reads of one paste"), over(rounds, |it| it.viral_rate), "reads/s");
        report.figure("Their 99th percentile", over(rounds, |it| it.viral_p99_millis), "ms");
        report.figure("Uploads' 99th percentile before it", over(rounds, |it| it.calm), "ms");
        report.at_most("The same during it, as a multiple", over(rounds, |it| it.spiked / it.calm), 3.0);
        report.figure("From its end until no consumer lags", over(rounds, |it| it.seconds_to_drain), "s");
    }
}

async fn round(site: Site) -> Round {
    let site = site.with("lake.commit_every", Settings::default().lake.commit_every);
    let start = async |service| site.command([service]).behind(&ON_THE_SERVERS_CORE).start().await;
    let (node, _worker) = match site.is_cluster() {
        true => (start("api").await, Some(start("worker").await)),
        false => (start("up").await, None),
    };
    let paths = pastes::fill_spillway(&node, PASTES, "").await;
    site.drained().await;
    let steady = async |seconds| {
        let wrk = || Wrk::new(&site, &node.url).seconds(seconds);
        let (reads, uploads) = (wrk().choosing_among(&paths), wrk().posting(&pastes::text(0)));
        tokio::join!(reads.paced(STEADY_READS).run(), uploads.paced(STEADY_UPLOADS).run())
    };
    let viral = Wrk::new(&site, &format!("{}{}", node.url, paths[0])).connections(VIRAL_CONNECTIONS);

    let (calm_reads, calm_uploads) = steady(CALM_SECONDS).await;
    let ((reads, uploads), viral) =
        tokio::join!(steady(SPIKE_SECONDS), viral.paced(VIRAL_READS).seconds(SPIKE_SECONDS).run());
    let ended = Instant::now();
    site.drained().await;
    let seconds_to_drain = ended.elapsed().as_secs_f64();

    node.stop().await;
    check_counted(&site, READS, 0, &[&calm_reads, &reads, &viral]).await;
    check_counted(&site, "pastes", PASTES as u64, &[&calm_uploads, &uploads]).await;
    let (calm, spiked) = (calm_uploads.p99_millis, uploads.p99_millis);
    Round { calm, spiked, viral_rate: viral.rate(), viral_p99_millis: viral.p99_millis, seconds_to_drain }
}
