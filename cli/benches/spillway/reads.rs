//! Reads on one core, each of which reaches the lake: a hot paste beside nginx and wastebin, and random pastes beside
//! wastebin.

use futures::future::OptionFuture;

use crate::pastes::{self, READS};
use crate::peers::{Nginx, Wastebin};
use crate::report::{self, Report, over};
use crate::support::Deployment;
use crate::usage::cpu_seconds;
use crate::wrk::{Load, ON_THE_SERVERS_CORE, Wrk, check_counted};

const PASTES: usize = 100_000;
/// Latency is taken at this many reads a second, which each of the three can serve.
const FIXED_RATE: u64 = 5000;

/// One server's rounds.
#[derive(Default)]
struct Loads {
    hot: Vec<Load>,
    paced: Vec<Load>,
    random: Vec<Load>,
}

pub async fn run(report: &Report) {
    let deployment = Deployment::embedded().with("lake.commit_every", "1s");
    let filling = deployment.start(["up"]).await;
    let wastebin = OptionFuture::from(Wastebin::given().map(async |wastebin| (wastebin, wastebin.fill(PASTES).await)));
    let (paths, wastebin) = tokio::join!(pastes::fill_spillway(&filling, PASTES, ""), wastebin);
    filling.stop().await;

    let [mut ours, mut of_nginx, mut of_wastebin] = std::array::from_fn(|_| Loads::default());
    for _ in report::rounds() {
        ours.hot.push(spillway(&deployment, &paths[0], |wrk| wrk).await);
        ours.paced.push(spillway(&deployment, &paths[0], |wrk| wrk.paced(FIXED_RATE)).await);
        ours.random.push(spillway(&deployment, "", |wrk| wrk.choosing_among(&paths)).await);

        let nginx = Nginx::serve(&pastes::text(0)).await;
        of_nginx.hot.push(Wrk::new(&deployment, &nginx.url).run().await);
        of_nginx.paced.push(Wrk::new(&deployment, &nginx.url).paced(FIXED_RATE).run().await);
        nginx.stop().await;

        if let Some((wastebin, paths)) = &wastebin {
            let wrk = async |path: &str| Wrk::new(&deployment, &format!("{}{path}", wastebin.url().await));
            of_wastebin.hot.push(wrk(&paths[0]).await.run().await);
            of_wastebin.paced.push(wrk(&paths[0]).await.paced(FIXED_RATE).run().await);
            of_wastebin.random.push(wrk("").await.choosing_among(paths).run().await);
        }
    }

    ours.show(report, "Spillway");
    of_nginx.show(report, "nginx");
    of_wastebin.show(report, "wastebin");
    compare(report, "Hot paste, times nginx", &ours.hot, &of_nginx.hot, 0.9);
    compare(report, "Hot paste, times wastebin", &ours.hot, &of_wastebin.hot, 3.0);
    compare(report, "Random pastes, times wastebin", &ours.random, &of_wastebin.random, 2.0);
}

/// On a new node. The CPU time that it needs afterwards, until the lake has every read, is added to the load's.
async fn spillway<'a>(deployment: &'a Deployment, path: &str, shape: impl FnOnce(Wrk<'a>) -> Wrk<'a>) -> Load {
    deployment.run(["maintain"]).await;
    let earlier = deployment.count(READS).await;
    let node = deployment.command(["up"]).behind(&ON_THE_SERVERS_CORE).start().await;
    let mut load = shape(Wrk::new(deployment, &format!("{}{path}", node.url))).run().await;
    let cpu_so_far = cpu_seconds(node.id());
    deployment.drained().await;
    let left_over = cpu_seconds(node.id()) - cpu_so_far;
    (load.seconds, load.cpu_seconds) = (load.seconds + left_over, load.cpu_seconds + left_over);
    node.stop().await;
    check_counted(deployment, READS, earlier, &[&load]).await;
    load
}

impl Loads {
    fn show(&self, report: &Report, server: &str) {
        for (what, loads) in [("a hot 4 KiB paste", &self.hot), ("random pastes", &self.random)] {
            if !loads.is_empty() {
                report.figure(&format!("{server}, {what}"), over(loads, Load::rate), "reads/s");
                report.figure("CPU for each", over(loads, Load::cpu_micros_each), "µs");
            }
        }
        if !self.paced.is_empty() {
            let what = format!("{server}, 99th percentile at {FIXED_RATE} hot reads/s");
            report.figure(&what, over(&self.paced, |load| load.p99_millis), "ms");
        }
    }
}

fn compare(report: &Report, what: &str, ours: &[Load], theirs: &[Load], target: f64) {
    let pairs: Vec<_> = ours.iter().zip(theirs).collect();
    if pairs.is_empty() {
        return report.not_measured(what, Wastebin::IS_MISSING);
    }
    report.at_least(what, over(&pairs, |(ours, theirs)| ours.rate() / theirs.rate()), target);
}
