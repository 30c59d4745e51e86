//! Steady traffic, then thirty times as many reads of one paste, on both profiles.

use std::time::Instant;

use spillway_domain::settings::Settings;
use spillway_domain::time::Period;

use crate::pastes::{self, READS};
use crate::report::{self, Report, over};
use crate::support::Deployment;
use crate::wrk::{ON_THE_SERVERS_CORE, Wrk, check_counted};

const PASTES: usize = 1000;
/// The spike, as a share of the most hot reads that the node can serve.
const SHARE_OF_PEAK: f64 = 0.4;
const TIMES_STEADY: u64 = 30;
/// As many as the design load has.
const STEADY_UPLOADS: u64 = 40;
/// On many more, wrk sends in bursts.
const VIRAL_CONNECTIONS: u64 = 32;
const CALM_SECONDS: u64 = 30;
const SPIKE_SECONDS: u64 = 60;

struct Round {
    /// The uploads' 99th percentile, in ms.
    calm: f64,
    spiked: f64,
    viral_rate: f64,
    share_served: f64,
    share_of_core: f64,
    viral_p99_millis: f64,
    seconds_to_drain: f64,
}

pub async fn run(report: &Report) {
    let (mut embedded, mut cluster) = (Vec::new(), Vec::new());
    for _ in report::rounds() {
        embedded.push(round(Deployment::embedded()).await);
        cluster.push(round(Deployment::cluster().await).await);
    }
    for (profile, rounds) in [("embedded", &embedded), ("cluster", &cluster)] {
        report.figure(&format!("Spike, {profile}: reads of one paste"), over(rounds, |it| it.viral_rate), "reads/s");
        report.at_least("Of those offered, the share served", over(rounds, |it| it.share_served), 0.95);
        report.figure("CPU meanwhile", over(rounds, |it| it.share_of_core), "of the core");
        report.figure("Those reads' 99th percentile", over(rounds, |it| it.viral_p99_millis), "ms");
        report.figure("Uploads' 99th percentile before it", over(rounds, |it| it.calm), "ms");
        report.at_most("The same during it, as a multiple", over(rounds, |it| it.spiked / it.calm), 3.0);
        report.figure("From its end until no consumer lags", over(rounds, |it| it.seconds_to_drain), "s");
    }
}

async fn round(deployment: Deployment) -> Round {
    let usual = Settings { profile: deployment.settings().profile, ..Settings::default() };
    let deployment = deployment
        .with("lake.commit_every", usual.lake.commit_every)
        .with("writer.pack_every", Period(usual.pack_every()));
    let start = async |service| deployment.command([service]).behind(&ON_THE_SERVERS_CORE).start().await;
    let (node, _worker) = match deployment.is_cluster() {
        true => (start("api").await, Some(start("worker").await)),
        false => (start("up").await, None),
    };
    let paths = pastes::fill_spillway(&node, PASTES, "").await;
    let hot = || Wrk::new(&deployment, &format!("{}{}", node.url, paths[0])).connections(VIRAL_CONNECTIONS);
    deployment.drained().await;
    let peak = hot().run().await;
    let offered = (peak.rate() * SHARE_OF_PEAK) as u64;
    deployment.drained().await;
    let steady = async |seconds| {
        let wrk = || Wrk::new(&deployment, &node.url).seconds(seconds);
        let (reads, uploads) = (wrk().choosing_among(&paths), wrk().posting(&pastes::text(0)));
        tokio::join!(reads.paced(offered / TIMES_STEADY).run(), uploads.paced(STEADY_UPLOADS).run())
    };

    let (calm_reads, calm_uploads) = steady(CALM_SECONDS).await;
    let ((reads, uploads), viral) =
        tokio::join!(steady(SPIKE_SECONDS), hot().giving_way().paced(offered).seconds(SPIKE_SECONDS).run());
    let ended = Instant::now();
    deployment.drained().await;
    let seconds_to_drain = ended.elapsed().as_secs_f64();

    node.stop().await;
    check_counted(&deployment, READS, 0, &[&peak, &calm_reads, &reads, &viral]).await;
    check_counted(&deployment, "pastes", PASTES as u64, &[&calm_uploads, &uploads]).await;
    Round {
        calm: calm_uploads.p99_millis,
        spiked: uploads.p99_millis,
        viral_rate: viral.rate(),
        share_served: viral.rate() / offered as f64,
        share_of_core: viral.cpu_seconds / viral.seconds,
        viral_p99_millis: viral.p99_millis,
        seconds_to_drain,
    }
}
