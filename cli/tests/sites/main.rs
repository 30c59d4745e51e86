//! The drill of three sites, which `compose/stack drill sites` runs in network namespaces of its own.
//!
//! Under the fault harness's load, one site at a time is drained, killed or cut off, and comes back. Then the harness
//! audits the stores.

#[macro_use]
#[allow(unused_macros)]
#[path = "../e2e/support/mod.rs"]
mod support;
#[path = "../e2e/faults/harness/mod.rs"]
mod harness;

mod balancer;
mod drill;
mod latency;
mod network;
mod recovery;
mod site;
mod slow_uploads;
mod witnesses;

use self::drill::Drill;
use self::network::Fault;

/// The stages to run, with spaces between them. By default, all.
const STAGES_VARIABLE: &str = "SPILLWAY_TEST_STAGES";
const STAGES: &str = "latency drain kill cut cut-outgoing cut-incoming firewall";

#[tokio::test(flavor = "multi_thread")]
async fn three_sites_outlive_the_loss_of_any_one() {
    let chosen = std::env::var(STAGES_VARIABLE).ok().filter(|names| !names.is_empty()).unwrap_or(STAGES.into());
    let mut drill = Drill::begin().await;
    // The faults go round the sites, so that each meets partitions' leaders, and one meets Kafka's controller.
    for stage in chosen.split(' ') {
        println!("{stage}");
        match stage {
            "latency" => latency::report(&drill.trial.deployment, &drill.network, &drill.sites).await,
            "drain" => drill.drain(1).await,
            "kill" => drill.lose(2, Fault::PowerCut).await,
            "cut" => drill.lose(3, Fault::Cut).await,
            "cut-outgoing" => drill.lose(1, Fault::CutOutgoing).await,
            "cut-incoming" => drill.lose(2, Fault::CutIncoming).await,
            "firewall" => drill.lose(3, Fault::Firewall).await,
            _ => panic!("the stages are: {STAGES}"),
        }
    }
    drill.end().await;
}
