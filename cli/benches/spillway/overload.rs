//! A node that is offered twice what it can serve.

use std::time::Duration;

use tokio::time::sleep;

use crate::pastes::{self, READS};
use crate::report::{ROUNDS, Report, over};
use crate::support::{Site, until};
use crate::usage::peak_resident_mib;
use crate::wrk::{ON_THE_SERVERS_CORE, Wrk, check_counted};

/// wrk has one request in flight on each connection. On this many, a request always waits on each of them.
const CROWD: u64 = 1000;
const SECONDS: u64 = 30;

#[derive(Clone, Copy)]
enum Work {
    Reads,
    Uploads,
}

struct Round {
    share_of_peak: f64,
    halfway_mib: f64,
    final_mib: f64,
}

pub async fn run(report: &mut Report) {
    for (what, work) in [("hot reads", Work::Reads), ("uploads", Work::Uploads)] {
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            rounds.push(round(work).await);
        }
        let served = format!("Offered twice its peak of {what}: the share of that peak served");
        report.at_least(&served, over(&rounds, |it| it.share_of_peak), 0.8);
        report.figure("The node's peak memory", over(&rounds, |it| it.final_mib), "MiB");
        report.at_most("The same over its peak halfway", over(&rounds, |it| it.final_mib / it.halfway_mib), 1.2);
    }
}

async fn round(work: Work) -> Round {
    let site = Site::embedded();
    let node = site.command(["api"]).behind(&ON_THE_SERVERS_CORE).start().await;
    let hot = format!("{}{}", node.url, pastes::fill_spillway(&node, 1, "").await[0]);
    let wrk = || match work {
        Work::Reads => Wrk::new(&site, &hot),
        Work::Uploads => Wrk::new(&site, &node.url).posting(&pastes::text(0)),
    };

    let peak = wrk().run().await;
    let halfway = async {
        sleep(Duration::from_secs(SECONDS / 2)).await;
        peak_resident_mib(node.id())
    };
    let twice = wrk().connections(CROWD).paced(2 * peak.rate() as u64).seconds(SECONDS);
    let (flood, halfway_mib) = tokio::join!(twice.run(), halfway);
    let final_mib = peak_resident_mib(node.id());
    node.stop().await;

    let (table, rows, others) = match work {
        Work::Reads => ("events", READS, 0),
        Work::Uploads => ("pastes", "pastes", 1),
    };
    let _worker = site.start(["worker", "--only", table]).await;
    until("the flow has caught up", async || site.consumer(table).await["lag"] == 0).await;
    check_counted(&site, rows, others, &[&peak, &flood]).await;
    Round { share_of_peak: flood.rate() / peak.rate(), halfway_mib, final_mib }
}
