use std::net::SocketAddr;

use tokio::net::TcpStream;

use super::node::Node;
use super::visitor::Visitor;
use crate::support::{Deployment, Process, eventually, free_address};

/// Enough for each memcached to hold some.
const PASTES: usize = 24;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn losing_one_memcached_and_then_all_fails_no_request() {
    let addresses = [free_address(), free_address()];
    let deployment = Deployment::cluster().await.with("memcached.nodes", addresses).with("auth.sign_up", true);
    let (first, second) = tokio::join!(memcached(&deployment, addresses[0]), memcached(&deployment, addresses[1]));
    // With no cache of its own, each of its reads asks memcached.
    let reader = Node::api(&deployment.with("api.cache_bytes", "1B"), "read").await;
    let writer = deployment.start(["api", "--role", "write"]).await;
    let ada = Visitor::sign_up(&writer).await;
    let mut keys = Vec::new();
    for number in 0..PASTES {
        keys.push(writer.upload(format!("paste {number}")).await.key);
    }
    let count = async |outcome: &str| {
        let labels = [r#"cache="memcached""#, &format!("outcome={outcome:?}")];
        reader.metric("spillway_cache_requests_total", &labels).await.unwrap_or(0.0)
    };
    // Returns how many of its reads of memcached were hits, and how many were errors.
    let use_everything = async || {
        let before = (count("hit").await, count("error").await);
        for (number, key) in keys.iter().enumerate() {
            assert_eq!(reader.process.read(key).await, format!("paste {number}"));
        }
        let private = ada.post(&writer, "/?visibility=private", "hers").await.uploaded();
        ada.get(&reader.process, &format!("/raw/{}", private.key)).await.expect(200);
        writer.delete(&private).await.expect(204);
        reader.process.get("/readyz").await.expect(200);
        (count("hit").await - before.0, count("error").await - before.1)
    };
    let goes_on = async |what: &str, holds: fn(f64, f64) -> bool| {
        eventually(what, async || {
            let (hits, errors) = use_everything().await;
            holds(hits, errors).then_some(()).ok_or(format!("{hits} hits and {errors} errors"))
        })
        .await;
    };

    goes_on("memcached holds the pastes", |hits, _| hits >= PASTES as f64).await;
    first.kill();
    goes_on("the other memcached still serves its share", |hits, errors| hits > 0.0 && errors > 0.0).await;
    second.kill();
    goes_on("no memcached serves", |hits, errors| hits == 0.0 && errors > 0.0).await;
    let _back = memcached(&deployment, addresses[0]).await;
    goes_on("a memcached that is back is used again", |hits, _| hits > 0.0).await;
}

async fn memcached(deployment: &Deployment, address: SocketAddr) -> Process {
    // --user matters only to root.
    let process = deployment.program("memcached").args([&format!("--listen={address}"), "--user=nobody"]).spawn();
    eventually("memcached listens", async || TcpStream::connect(address).await).await;
    process
}
