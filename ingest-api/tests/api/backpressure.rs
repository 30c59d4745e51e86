use std::time::Duration;

use bytesize::ByteSize;
use futures::future::join_all;
use spillway_domain::time::Period;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use crate::app::{MIB, SendExt, TestApp, TestPaste, eventually, until_closed};
use crate::faults::Fault;

/// Asks for more than the sockets between can hold, and reads only the first byte.
async fn stalled_reader(app: &TestApp, paste: &TestPaste) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let mut connection = socket.connect(app.address).await.unwrap();
    let requests = format!("GET {} HTTP/1.1\r\nHost: t\r\n\r\n", paste.raw()).repeat(15);
    connection.write_all(requests.as_bytes()).await.unwrap();
    connection.read_u8().await.unwrap();
    connection
}

#[tokio::test(flavor = "multi_thread")]
async fn uploads_past_the_bytes_in_flight_are_shed_until_there_is_room() {
    let app = TestApp::with(|settings| settings.api.inflight_bytes = ByteSize::mib(1)).await;
    app.faults.set("log.append", Fault::AnswerHeld);
    tokio::join!(app.paste("", vec![b'x'; MIB]), async {
        app.faults.wait_for_calls("log.append", 1).await;
        app.post("/").body(vec![b'x'; MIB]).reply().await.refuses(503, "in flight");
        app.get("/healthz").reply().await.is(200);
        app.faults.clear_all();
    });
    app.paste("", vec![b'x'; MIB]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_declared_length_reserves_nothing() {
    let app = TestApp::with(|settings| settings.api.inflight_bytes = ByteSize::mib(1)).await;
    let head = format!("POST / HTTP/1.1\r\nHost: t\r\nExpect: 100-continue\r\nContent-Length: {MIB}\r\n\r\n");
    let mut idlers = join_all((0..8).map(|_| app.connect(&head))).await;
    for idler in &mut idlers {
        idler.read_u8().await.unwrap();
    }
    app.paste("", "x").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_being_sent_counts_once_however_many_read_it() {
    let app = TestApp::with(|settings| {
        (settings.api.inflight_bytes, settings.api.idle_timeout) = (ByteSize::kib(1500), Period::seconds(600));
    })
    .await;
    let (viral, other) = (app.paste("", vec![b'v'; MIB]).await, app.paste("", vec![b'o'; MIB]).await);
    let mut stalled = None;
    eventually("the stalled reply left no room", async || {
        // A new one each time: if the other paste took the room between two of its replies, the rest were refusals.
        stalled = Some(stalled_reader(&app, &viral).await);
        app.read(&other).await.status == 503
    })
    .await;
    for reply in join_all((0..8).map(|_| app.read(&viral))).await {
        reply.is(200);
    }
    drop(stalled);
    eventually("there was room again", async || app.read(&other).await.status == 200).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_stops_reading_loses_its_connection_to_the_next_in_line() {
    let app = TestApp::with(|settings| {
        (settings.api.max_connections, settings.api.idle_timeout) = (1.try_into().unwrap(), Period::seconds(2));
    })
    .await;
    let paste = app.post("/").header("connection", "close").body(vec![b'x'; MIB]).reply().await.pasted();
    let stalled = stalled_reader(&app, &paste).await;
    app.get("/healthz").reply().await.is(200);
    assert!(until_closed(stalled).await.len() < 14 * MIB);
}

#[tokio::test(flavor = "multi_thread")]
async fn idle_and_stalled_clients_are_hung_up_on() {
    let app = TestApp::with(|settings| settings.api.idle_timeout = Period::seconds(1)).await;
    let cases = [
        ("", "HTTP/1.1 408"),
        ("GET /healthz HTT", "HTTP/1.1 408"),
        ("GET /healthz HTTP/1.1\r\nHost: t\r\n\r\n", "HTTP/1.1 200"),
        ("POST / HTTP/1.1\r\nHost: t\r\nContent-Length: 9\r\n\r\nhalf", "HTTP/1.1 408"),
        ("POST / HTTP/1.1\r\nHost: t\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n", "HTTP/1.1 408"),
        ("POST /a/b HTTP/1.1\r\nHost: t\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n", "HTTP/1.1 404"),
    ];
    join_all(cases.map(async |(sent, answer)| {
        let said = until_closed(app.connect(sent).await).await;
        assert!(said.starts_with(answer), "{sent:?} got {said:?}");
    }))
    .await;
    app.assert_nothing_stored().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_body_that_falls_below_the_minimum_rate_is_cut_off_long_before_its_time_is_up() {
    let app = TestApp::with(|settings| {
        (settings.api.idle_timeout, settings.api.body_timeout) = (Period::seconds(1), Period::seconds(600));
    })
    .await;
    let trickle = futures::stream::unfold(100_000, async |bytes| {
        tokio::time::sleep(Duration::from_millis(50)).await;
        Some((std::io::Result::Ok(vec![b'x'; bytes]), 1))
    });
    app.post("/").body(reqwest::Body::wrap_stream(trickle)).reply().await.refuses(408, "too slowly");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_that_falls_below_the_minimum_rate_loses_its_connection() {
    let app = TestApp::with(|settings| {
        (settings.api.idle_timeout, settings.api.min_rate) = (Period::seconds(2), ByteSize::mib(1));
    })
    .await;
    let mut slow = stalled_reader(&app, &app.paste("", vec![b'x'; MIB]).await).await;
    // It never stops reading, and would take ten minutes over what it asked for.
    let mut sip = [0; 512];
    eventually("it was cut off", async || !matches!(slow.read(&mut sip).await, Ok(1..))).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_lease_that_gets_no_answer_ends_in_503() {
    let app = TestApp::start().await;
    app.faults.set("index.swap", Fault::AnswerHeld);
    app.post("/").body("x").reply().await.is(503);
    app.faults.clear_all();
    app.paste("", "x").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_that_trickles_in_runs_out_of_time() {
    let app = TestApp::with(|settings| settings.api.body_timeout = Period::seconds(1)).await;
    let trickle = futures::stream::unfold((), async |()| {
        tokio::time::sleep(Duration::from_millis(50)).await;
        Some((std::io::Result::Ok("x"), ()))
    });
    app.post("/").body(reqwest::Body::wrap_stream(trickle)).reply().await.refuses(408, "too slowly");
    app.assert_nothing_stored().await;
}
