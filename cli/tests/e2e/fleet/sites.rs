//! What can be tried of three sites on one network. `compose/stack drill sites` does the rest.

use std::time::Duration;

use tokio::time::sleep;

use super::balancer::Fleet;
use super::balancing::reads_outlive;
use crate::support::{Deployment, Stack};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs HAProxy"]
async fn a_drained_site_gets_no_request_until_it_is_brought_back_and_no_second_one_is_drained() {
    let Fleet { balancer, writer: _writer, readers: [first, _second] } =
        Fleet::start_as_sites(&Deployment::embedded()).await;
    let key = balancer.public.upload("text").await.key;
    let reads_of_first_site = async || {
        let before = first.raw_reads().await;
        for _ in 0..12 {
            balancer.public.read(&key).await;
        }
        first.raw_reads().await - before
    };

    reads_outlive(&balancer.public, async { drop(balancer.site("drain", "site-1").succeeds().await) }).await;
    assert_eq!(reads_of_first_site().await, 0.0);

    assert!(balancer.site("drain", "site-2").fails().await.contains("another site is away: site-1"));

    balancer.site("ready", "site-1").succeeds().await;
    assert!(balancer.site("drain", "site").fails().await.contains("no server's name begins with 'site.'"));
    assert!(reads_of_first_site().await > 0.0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs HAProxy"]
async fn a_hung_node_does_not_count_as_up_nor_a_hung_balancer_as_idle() {
    let Fleet { mut balancer, mut writer, readers: [mut first, _second] } =
        Fleet::start_as_sites(&Deployment::embedded()).await;

    writer.process.signal("STOP");
    balancer.sees("site-2.write", "status", |status| status != "UP").await;
    balancer.sees("site-3.write", "status", |status| status != "UP").await;
    assert!(balancer.site("drain", "site-1").fails().await.contains("site-1 is not drained"));
    writer.process.signal("CONT");
    balancer.sees("site-2.write", "status", |status| status == "UP").await;

    balancer.site("drain", "site-1").succeeds().await;
    first.process.signal("STOP");
    let mut ready = balancer.site("ready", "site-1").spawn();
    sleep(Duration::from_secs(4)).await;
    assert!(!ready.has_ended(), "a hung node passed for ready");
    first.process.signal("CONT");
    assert!(ready.finish().await.status.success());

    balancer.process.signal("STOP");
    assert!(balancer.site("drain", "site-1").fails().await.contains("HAProxy does not answer"));
    balancer.process.signal("CONT");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn init_warns_of_each_store_that_would_not_survive_the_loss_of_a_site() {
    // Cassandra's name for the rack of a node that is given none.
    let deployment = Deployment::on(&Stack::shared()).with("site", "rack1");
    let init = deployment.command(["init"]).finish().await;

    assert!(init.status.success() && !init.stderr.contains("no such data centre or rack"), "{}", init.stderr);
    for place in ["in `rack1`", "on servers that name no site"] {
        let warning = format!("would not survive the loss of a site: 1 of 1 copies are {place}");
        assert!(init.stderr.contains(&warning), "{}", init.stderr);
    }
}
