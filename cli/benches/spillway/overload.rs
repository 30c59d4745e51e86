//! A node that is offered twice what it can serve. wrk sends no request on a connection that awaits a reply, so the
//! excess waits in wrk, and the node sees a crowd that never lets up.

use std::time::Duration;

use tokio::time::sleep;

use crate::pastes::{self, READS};
use crate::report::{self, Report, over};
use crate::support::{Deployment, until};
use crate::usage::peak_resident_mib;
use crate::wrk::{ON_THE_SERVERS_CORE, Wrk, check_counted};

/// The peak is the better of these numbers of connections.
const AT_EASE: [u64; 2] = [64, 256];
const CROWD: u64 = 1000;
const SECONDS: u64 = 30;

#[derive(Clone, Copy)]
enum Work {
    Reads,
    Uploads,
}

struct Round {
    share_of_peak: f64,
    cpu_micros_each: f64,
    halfway_mib: f64,
    final_mib: f64,
}

pub async fn run(report: &Report) {
    for (what, work) in [("hot reads", Work::Reads), ("uploads", Work::Uploads)] {
        let mut rounds = Vec::new();
        for _ in report::rounds() {
            rounds.push(round(work).await);
        }
        let served = format!("Offered twice its peak of {what}: the share of that peak served");
        report.at_least(&served, over(&rounds, |it| it.share_of_peak), 0.8);
        report.figure("CPU for each", over(&rounds, |it| it.cpu_micros_each), "µs");
        report.figure("The node's peak memory", over(&rounds, |it| it.final_mib), "MiB");
        report.at_most("The same over its peak halfway", over(&rounds, |it| it.final_mib / it.halfway_mib), 1.2);
    }
}

async fn round(work: Work) -> Round {
    let deployment = Deployment::embedded();
    let node = deployment.command(["api"]).behind(&ON_THE_SERVERS_CORE).start().await;
    let hot = format!("{}{}", node.url, pastes::fill_spillway(&node, 1, "").await[0]);
    let wrk = || match work {
        Work::Reads => Wrk::new(&deployment, &hot),
        Work::Uploads => Wrk::new(&deployment, &node.url).posting(&pastes::text(0)),
    };

    let (few, more) = (wrk().connections(AT_EASE[0]).run().await, wrk().connections(AT_EASE[1]).run().await);
    let peak = few.rate().max(more.rate());
    let halfway = async {
        sleep(Duration::from_secs(SECONDS / 2)).await;
        peak_resident_mib(node.id())
    };
    let twice = wrk().connections(CROWD).paced(2 * peak as u64).seconds(SECONDS);
    let (flood, halfway_mib) = tokio::join!(twice.run(), halfway);
    let final_mib = peak_resident_mib(node.id());
    node.stop().await;

    let (table, rows, others) = match work {
        Work::Reads => ("events", READS, 0),
        Work::Uploads => ("pastes", "pastes", 1),
    };
    let _worker = deployment.start(["worker", "--only", table]).await;
    until("the flow has caught up", async || deployment.consumer(table).await["lag"] == 0).await;
    check_counted(&deployment, rows, others, &[&few, &more, &flood]).await;
    Round { share_of_peak: flood.rate() / peak, cpu_micros_each: flood.cpu_micros_each(), halfway_mib, final_mib }
}
