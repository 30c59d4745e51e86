//! The greedy client comes from another loopback address than the honest one.

use std::net::SocketAddr;

use futures::future::join_all;
use nix::sys::resource::Resource::RLIMIT_NOFILE;
use nix::sys::resource::{getrlimit, setrlimit};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::timeout;

use super::start_with_producer;
use crate::support::{Client, Deployment, PATIENCE};

const MIB: usize = 1 << 20;

/// Slow clients are left their connections, so that only their share protects the others.
fn patient_site() -> Deployment {
    Deployment::embedded().with("api.idle_timeout", "10m").with("api.body_timeout", "10m")
}

async fn connect_as_greedy(node: &Client) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    socket.bind(SocketAddr::from(([127, 0, 0, 2], 0))).unwrap();
    socket.connect(node.url.trim_start_matches("http://").parse().unwrap()).await.unwrap()
}

async fn large_paste(node: &Client, number: usize) -> String {
    node.upload(format!("{number:8}").repeat(MIB / 8)).await.key
}

/// A large upload, and a read that no cache has.
async fn assert_serves(node: &Client) {
    for number in 1000..1003 {
        assert_eq!(node.read(&large_paste(node, number).await).await.len(), MIB);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn unfinished_uploads_from_one_address_starve_no_other() {
    let node = patient_site().command(["api"]).capped().start().await;
    let limit = Deployment::embedded().settings().api.inflight_bytes.as_u64() as usize;
    let unfinished = format!("POST / HTTP/1.1\r\nHost: t\r\nContent-Length: {MIB}\r\n\r\n{}", "x".repeat(MIB - 1));
    let mut held = Vec::new();
    for _ in 0..limit / MIB + 8 {
        let mut connection = connect_as_greedy(&node).await;
        // It is hung up on once it has had its share.
        connection.write_all(unfinished.as_bytes()).await.ok();
        held.push(connection);
    }
    assert_serves(&node).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn slow_readers_from_one_address_starve_no_other() {
    let node = patient_site().with("api.inflight_bytes", "16MiB").command(["api"]).capped().start().await;
    let mut held = Vec::new();
    for number in 0..21 {
        let request = format!("GET /raw/{} HTTP/1.1\r\nHost: t\r\n\r\n", large_paste(&node, number).await);
        let mut connection = connect_as_greedy(&node).await;
        // More than the sockets between can hold.
        connection.write_all(request.repeat(15).as_bytes()).await.unwrap();
        connection.read_u8().await.unwrap();
        held.push(connection);
    }
    assert_serves(&node).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_log_batches_is_shed_before_any_upload() {
    let (node, producer) =
        start_with_producer(&Deployment::embedded().with("api.inflight_bytes", "16MiB"), "api").await;
    let batch = format!("{}\n", json!({ "message": "x".repeat(1000) })).repeat(1000);
    let shed = std::cell::Cell::new(0);
    let flood = join_all((0..32).map(async |_| {
        loop {
            let sent = producer.request(reqwest::Method::POST, "/api/v1/logs").body(batch.clone()).send().await;
            shed.set(shed.get() + usize::from(!sent.is_ok_and(|reply| reply.status() == 202)));
        }
    }));
    let uploads = async {
        for number in 0..50 {
            large_paste(&node, number).await;
        }
    };
    tokio::select! {
        () = uploads => assert!(shed.get() > 0, "the flood was no overload"),
        _ = flood => unreachable!(),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn idle_connections_leave_descriptors_to_the_stores_and_places_to_others() {
    let (_, most) = getrlimit(RLIMIT_NOFILE).unwrap();
    setrlimit(RLIMIT_NOFILE, most, most).unwrap();
    let deployment = patient_site();
    let node = deployment.command(["up"]).behind(&["prlimit", "--nofile=1024"]).capped().start().await;
    let mut held = Vec::new();
    for _ in 0..2000 {
        held.push(timeout(PATIENCE, connect_as_greedy(&node)).await.expect("the node accepts or refuses"));
    }

    assert_serves(&node).await;
    deployment.drained().await;
    let mut refusal = String::new();
    held.pop().unwrap().read_to_string(&mut refusal).await.unwrap();
    assert!(refusal.starts_with("HTTP/1.1 503"), "{refusal}");
    assert!(!node.log().contains("Too many open files"));
}
