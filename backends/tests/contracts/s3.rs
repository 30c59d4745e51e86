//! S3 servers that misbehave.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::try_join_all;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use spillway_domain::StoreError;
use spillway_domain::lifecycle::bodies::{self, Body};
use spillway_domain::pack::{PackKind, PackName};
use spillway_domain::stores::log::Topic;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::assertions::{assert_says, refusal};
use crate::fixtures::{at, erase, packed, plain_row, read_any, search};
use crate::install::TestInstall;
use crate::proxy::Proxy;

/// Puts a proxy before the install's S3, which takes one request a connection and passes each answer through `tamper`.
async fn tamper_with(install: &mut TestInstall, tamper: impl Fn(Vec<u8>) -> Vec<u8> + Send + Sync + 'static) -> Proxy {
    let server = install.settings.s3.endpoint.as_ref().unwrap().replace("http://", "");
    let shared = Arc::new((server, tamper));
    let proxy = Proxy::start(move |mut client| {
        let shared = shared.clone();
        async move {
            let (server, tamper) = &*shared;
            let answer = forward(&mut client, server).await?;
            client.write_all(&tamper(answer)).await
        }
    })
    .await;
    install.settings.s3.endpoint = Some(format!("http://{}", proxy.address));
    proxy
}

async fn forward(client: &mut TcpStream, server: &str) -> io::Result<Vec<u8>> {
    let (head, body) = read_message(client, true).await?;
    let mut server = TcpStream::connect(server).await?;
    server.write_all(&[head.replace("\r\n\r\n", "\r\nconnection: close\r\n\r\n").into(), body].concat()).await?;
    // By its length: SeaweedFS may keep the connection for seconds after some answers.
    let (head, body) = read_message(&mut server, !head.starts_with("HEAD ")).await?;
    Ok([head.into(), body].concat())
}

/// A request or an answer, as its head and its body.
async fn read_message(stream: &mut TcpStream, may_have_body: bool) -> io::Result<(String, Vec<u8>)> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await? > 0 {}
    let length = head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.filter(|_| may_have_body).unwrap_or(0)];
    stream.read_exact(&mut body).await?;
    Ok((head, body))
}

fn empty_response(status: u16) -> Vec<u8> {
    format!("HTTP/1.1 {status} Tampered\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").into()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn requests_are_retried_through_cut_answers_and_throttling() {
    let (mut install, random) = (TestInstall::shared().await, Mutex::new(StdRng::seed_from_u64(1)));
    let tamper = move |mut answer: Vec<u8>| match random.lock().random_range(0..100) {
        0..15 => {
            answer.truncate(answer.len() / 2);
            answer
        }
        15..25 => empty_response(503),
        25..30 => empty_response(429),
        _ => answer,
    };
    let _proxy = tamper_with(&mut install, tamper).await;
    let stores = install.open().await;
    let store_and_erase = async |_| {
        for _ in 0..4 {
            let rows = packed(&stores, ["secret".repeat(500), "kept".repeat(500)]).await;
            erase(&stores, &rows[0]).await?;
            assert_eq!(search(&stores, &rows[0]).await, Body::Erased);
            assert!(bodies::read(&*stores.blobs, &rows[1]).await? == Body::Sound("kept".repeat(500).into()));
        }
        Ok::<_, StoreError>(())
    };
    try_join_all((0..4).map(store_and_erase)).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_server_that_ignores_either_kind_of_conditional_write_is_refused() {
    for (header, ignored) in [("`If-None-Match: *`", 0), ("`If-Match`", 1)] {
        let (mut install, refusals) = (TestInstall::shared().await, AtomicUsize::new(0));
        let tamper = move |it: Vec<u8>| match it.starts_with(b"HTTP/1.1 412")
            && refusals.fetch_add(1, Relaxed) % (ignored + 1) == ignored
        {
            true => empty_response(200),
            false => it,
        };
        let _proxy = tamper_with(&mut install, tamper).await;
        assert_says(&refusal(spillway_backends::init(&install.settings).await), header);

        let (blobs, pack) = (install.open().await.blobs, PackName::random(PackKind::Uploads, at(1), at(1)));
        assert_says(&refusal(blobs.begin(pack).await), "ignores conditional writes");
        assert!(!blobs.packs(pack.hour).await.unwrap().contains(&pack));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_cluster_opens_on_cassandra_alone_and_names_what_is_down() {
    let (mut install, dead) = (TestInstall::shared().await, Proxy::dead().await);
    install.settings.s3.endpoint = Some(format!("http://{}", dead.address));
    install.settings.kafka.brokers = vec![dead.address.clone()];
    install.settings.memcached.nodes = vec![dead.address.clone()];
    let stores = install.open().await;
    stores.index.insert(&plain_row()).await.unwrap();

    let (read, appended) = tokio::join!(read_any(&stores), stores.log.append_all(Topic::Events, vec!["event".into()]));
    assert_says(&read.unwrap_err().to_string(), &format!("S3 is unavailable: http://{}", dead.address));
    let unappended = appended.unwrap_err();
    assert_says(&unappended.error.to_string(), &format!("Kafka is unavailable: {}", dead.address));
    assert!(unappended.payloads == ["event"] && !unappended.in_doubt);
}
