use std::cell::Cell;
use std::net::Ipv4Addr;
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tokio::time::sleep;

use super::balancer::Fleet;
use super::visitor::Visitor;
use crate::support::{Client, Deployment, Reply, until};

const READERS: usize = 8;
const BETWEEN_READS: Duration = Duration::from_millis(50);
const READS_BEFORE_AND_AFTER: usize = 80;
/// How soon a delete holds on every node.
const GONE_WITHIN: Duration = Duration::from_secs(2);

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn three_nodes_act_as_one_and_stopping_a_read_node_fails_no_request() {
    let deployment = Deployment::cluster().await.with("auth.sign_up", true);
    let Fleet { balancer, writer, readers: [first, second] } = Fleet::start(&deployment).await;
    let public = &balancer.public;
    let nodes = [&writer.process, &first.process, &second.process];

    let ada = Visitor::sign_up(public).await;
    let private = ada.post(public, "/?visibility=private", "hers alone").await.uploaded();
    let path = format!("/raw/{}", private.key);
    for node in nodes {
        assert_eq!(ada.get(node, &path).await.expect(200).text(), "hers alone");
        node.get(&path).await.expect(404);
    }
    public.delete(&private).await.expect(204);
    sleep(GONE_WITHIN).await;
    for node in nodes {
        ada.get(node, &path).await.expect(404);
    }

    reads_outlive(public, first.process.stop()).await;
    balancer.sees("read-1", "status", |status| status.starts_with("DOWN")).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs HAProxy"]
async fn killing_a_read_node_fails_no_small_read_and_killing_all_gets_503() {
    let Fleet { balancer, writer: _writer, readers: [first, second] } = Fleet::start(&Deployment::embedded()).await;

    reads_outlive(&balancer.public, async { first.process.kill() }).await;

    second.process.kill();
    balancer.sees("read-2", "status", |status| status.starts_with("DOWN")).await;
    assert_eq!(balancer.public.get("/").await.expect(503).headers["retry-after"], "2");
    balancer.public.upload("writes go on").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs HAProxy"]
async fn reads_and_sql_go_to_read_nodes_and_writes_to_the_write_node() {
    let deployment = Deployment::embedded();
    let analyst = deployment.add_user("ann", "analyst").await;
    let Fleet { balancer, writer, readers } = Fleet::start(&deployment).await;

    let paste = balancer.public.upload("text").await;
    for _ in 0..10 {
        balancer.public.read(&paste.key).await;
    }
    balancer.public.post(&format!("/{}/burn", paste.key), "").await.expect(200);
    let form = balancer.public.signed_in(&analyst).request(reqwest::Method::POST, "/sql");
    Reply::to(form.form(&[("query", "SELECT 1")])).await.unwrap().expect(200);
    let query = json!({"query": "SELECT 1"});
    balancer.public.signed_in(&analyst).post_json("/api/v1/sql", &query).await.expect(200);

    assert_eq!(writer.metric("spillway_http_requests_total", &[r#"method="POST""#]).await, Some(1.0));
    for route in [r#"route="/sql""#, r#"route="/{key}/burn""#, r#"route="/api/v1/sql""#] {
        assert_eq!(writer.metric("spillway_http_requests_total", &[route]).await, None, "{route}");
    }
    assert_eq!(writer.raw_reads().await, 0.0);
    for reader in &readers {
        assert!(reader.raw_reads().await > 0.0);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs HAProxy"]
async fn each_client_is_limited_by_its_own_address_whatever_it_claims() {
    let deployment = Deployment::embedded().with("limits.enabled", true).with("limits.anonymous_uploads", "1/1h");
    let fleet = Fleet::start(&deployment).await;
    let upload = async |host: u8, claimed: &str| {
        let from = std::net::IpAddr::from(Ipv4Addr::new(127, 0, 0, host));
        let http = reqwest::Client::builder().no_proxy().local_address(from).build().unwrap();
        let request = http.post(&fleet.balancer.public.url).header("x-forwarded-for", claimed).body("text");
        Reply::to(request).await.unwrap().status
    };

    assert_eq!(upload(2, "192.0.2.1").await, 201);
    assert_eq!(upload(2, "192.0.2.2").await, 429);
    assert_eq!(upload(3, "192.0.2.1").await, 201);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs HAProxy"]
async fn a_node_gets_fewer_new_requests_while_it_sends_large_pastes() {
    const SMALL_READS: u32 = 100;
    let Fleet { balancer, writer: _writer, readers: [busy, idle] } =
        Fleet::start(&Deployment::embedded().with("ops.link_mbits", 10)).await;
    let large = balancer.public.upload(vec![b'x'; 1 << 20]).await;
    let small = balancer.public.upload("small").await;
    let weight = |text: &str| text.parse::<u32>().unwrap();

    let send_large = async {
        loop {
            busy.process.read(&large.key).await;
            sleep(Duration::from_millis(250)).await;
        }
    };
    let send_small = async {
        balancer.sees("read-1", "weight", |text| weight(text) <= 10).await;
        for _ in 0..SMALL_READS {
            balancer.public.read(&small.key).await;
        }
    };
    tokio::select! {
        () = send_large => {}
        () = send_small => {}
    }

    let taken = idle.raw_reads().await;
    assert!(taken >= 0.7 * f64::from(SMALL_READS), "the idle node took only {taken} of {SMALL_READS}");
    balancer.sees("read-1", "weight", |text| weight(text) >= 50).await;
}

/// Reads from several clients at once, before, during and after `upset`. Every read must succeed.
pub async fn reads_outlive(public: &Client, upset: impl Future<Output = ()>) {
    let key = public.upload("always there").await.key;
    let reads = Cell::new(0);
    let reader = async || {
        loop {
            assert_eq!(public.read(&key).await, "always there");
            reads.set(reads.get() + 1);
            sleep(BETWEEN_READS).await;
        }
    };
    let some_reads = async || {
        let enough = reads.get() + READS_BEFORE_AND_AFTER;
        until("more reads are served", async || reads.get() >= enough).await;
    };
    let scenario = async {
        some_reads().await;
        upset.await;
        some_reads().await;
    };
    tokio::select! {
        _ = join_all((0..READERS).map(|_| reader())) => {}
        () = scenario => {}
    }
}
