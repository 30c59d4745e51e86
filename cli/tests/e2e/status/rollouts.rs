//! What a process does when it is started with settings that cannot work, or while a store is away.

use std::net::SocketAddr;
use std::os::unix::process::ExitStatusExt;

use futures::future::join_all;
use tokio::net::TcpSocket;

use crate::support::{Client, Deployment, free_address};

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_logs_what_it_is_and_answers_health_checks() {
    let (deployment, ops) = (Deployment::embedded(), free_address());
    let worker = deployment.with("ops.listen", ops).start(["worker"]).await;
    worker.logs("the worker is starting").await;

    for path in ["/healthz", "/readyz"] {
        Client::new(&format!("http://{ops}")).get(path).await.expect(200);
    }
    let log = worker.log();
    let first = log.lines().find(|line| line.contains("Spillway is starting")).unwrap();
    for fact in [env!("CARGO_PKG_VERSION"), "embedded", deployment.path("data").to_str().unwrap()] {
        assert!(first.contains(fact), "{first} lacks {fact}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_store_that_says_no_stops_the_start_and_one_that_is_down_does_not() {
    let deployment = Deployment::cluster().await;
    let wrong_secret = deployment.with("s3.secret_access_key", "wrong");
    for (wrong, cause) in [
        (&wrong_secret, "SignatureDoesNotMatch"),
        (&deployment.with("s3.pastes_bucket", "absent"), "absent"),
        (&deployment.with("s3.lake_bucket", "absent"), "absent"),
        (&deployment.with("kafka.prefix", "absent-"), "absent-"),
    ] {
        let (node, worker) = tokio::join!(wrong.refuses(["api", "--listen", "127.0.0.1:0"]), wrong.refuses(["worker"]));
        assert!(node.contains(cause) && worker.contains(cause), "{node}\n{worker}");
    }
    assert_eq!(Deployment::store(&wrong_secret.status().await, "blobs")["state"], "refusing");

    let (_port, nowhere) = closed_port();
    let node = deployment.with("s3.endpoint", format!("http://{nowhere}")).start(["api"]).await;
    node.get("/readyz").await.expect(200);
    let status = deployment.status_names(&format!("(process {} on", node.id())).await;
    let blobs = Deployment::store(&status, "blobs");
    assert!(blobs["state"] == "degraded" && blobs["since"].is_string(), "{blobs}");
}

/// The crash is a race in the exit, which about one run in eight lost.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn status_without_kafka_says_so_and_does_not_crash() {
    let (_port, nowhere) = closed_port();
    let deployment = Deployment::cluster().await.with("kafka.brokers", nowhere.to_string());

    let signals = join_all((0..32).map(async |_| deployment.command(["status"]).finish().await.status.signal())).await;
    assert_eq!(signals, [None; 32]);
    assert_eq!(Deployment::store(&deployment.status().await, "log")["state"], "down");
}

/// Bound but not listening, so that the port is ours and refuses every connection.
fn closed_port() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}
