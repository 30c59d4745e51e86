use std::net::TcpListener;

use reqwest::Method;
use spillway_domain::settings::Settings;
use spillway_domain::stores::log::Topic;
use spillway_domain::time::Period;
use spillway_ingest_api::{NodeRole, serve};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::app::{SendExt, TestApp, eventually, until_closed};
use crate::faults::Fault;

#[tokio::test(flavor = "multi_thread")]
async fn the_front_page_says_how_to_paste_and_other_routes_say_what_is_wrong() {
    let app = TestApp::start().await;
    assert!(app.get("/").reply().await.is(200).text().contains(&format!("@FILE http://{}/", app.address)));
    app.get("/no/such/route").reply().await.refuses(404, "no such route");
    app.get("/api/v1/nothing").reply().await.refuses(404, "no such route");
    assert_eq!(app.get("/api/v1/events").reply().await.refuses(405, "method").header("allow"), "POST");
    assert_eq!(app.post("/raw/AAAAAAA").reply().await.refuses(405, "method").header("allow"), "GET, HEAD");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_node_answers_every_write_with_405() {
    let app = TestApp::start().await;
    let node = app.sibling(NodeRole::Read);
    for (method, path) in [
        (Method::POST, "/"),
        (Method::PUT, "/notes.txt"),
        (Method::POST, "/api/v1/pastes"),
        (Method::DELETE, "/api/v1/pastes/AAAAAAA"),
        (Method::POST, "/api/v1/events"),
        (Method::POST, "/api/v1/logs"),
    ] {
        node.request(method, path).body("x").reply().await.refuses(405, "reads only");
    }
    node.assert_nothing_stored().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_is_ready_when_it_can_do_its_roles_work() {
    let app = TestApp::start().await;
    for (role, without_the_log) in [(NodeRole::Read, 200), (NodeRole::All, 200), (NodeRole::Write, 503)] {
        let node = app.sibling(role);
        node.faults.set("blobs.read", Fault::Down);
        node.get("/readyz").reply().await.is(200);
        node.faults.set("log.check_appendable", Fault::AnswerHeld);
        node.get("/readyz").reply().await.is(without_the_log);
        node.faults.set("index.get", Fault::Down);
        node.get("/readyz").reply().await.refuses(503, "unavailable");
        node.get("/healthz").reply().await.is(200);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_node_is_ready_once_it_has_keys_and_their_lease_outlives_a_caller_that_gives_up() {
    let app = TestApp::start().await;
    let node = app.sibling(NodeRole::Write);
    node.faults.set("log.serial_mark", Fault::AnswerHeld);
    node.get("/readyz").reply().await.refuses(503, "the key service");

    node.faults.clear_all();
    node.paste("", "x").await;
    node.get("/readyz").reply().await.is(200);
    assert_eq!(node.faults.calls("log.serial_mark"), 1, "the lease was begun again");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_public_url_that_is_no_url_stops_the_node_from_starting() {
    let app = TestApp::start().await;
    let settings = Settings { public_url: Some("example.org".into()), ..Settings::default() };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let error = serve(listener, NodeRole::All, app.stores.clone(), app.services.clone(), &settings, Default::default())
        .await
        .unwrap_err();
    assert!(error.to_string().contains("`public_url`"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_finishes_the_requests_in_flight_and_keeps_their_events() {
    let mut app = TestApp::with(|settings| settings.drain_within = Period::seconds(60)).await;
    let paste = app.paste("", "last words").await;
    let (faults, address) = (app.faults.clone(), app.address);
    faults.set("log.fetch", Fault::AnswerHeld);
    let reading = tokio::spawn(app.get(&paste.raw()).send());
    faults.wait_for_calls("log.fetch", 1).await;
    tokio::join!(app.stop(), async {
        eventually("the node stopped listening", async || TcpStream::connect(address).await.is_err()).await;
        faults.clear_all();
    });
    assert_eq!(reading.await.unwrap().unwrap().text().await.unwrap(), "last words");
    assert_eq!(app.records(Topic::Events).await.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_waits_neither_for_a_stuck_client_nor_for_a_log_that_is_down() {
    let mut app = TestApp::with(|settings| {
        settings.drain_within = Period::seconds(1);
        (settings.api.idle_timeout, settings.api.body_timeout) = (Period::seconds(600), Period::seconds(600));
    })
    .await;
    let mut stuck = app.connect("POST / HTTP/1.1\r\nHost: t\r\nContent-Length: 9\r\n\r\n").await;
    stuck.write_all(b"half").await.unwrap();
    app.faults.set("log.append_all", Fault::Down);
    app.read(&app.paste("", "x").await).await.is(200);
    app.stop().await;
    assert_eq!(until_closed(stuck).await, "");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_is_told_to_stop_fails_readyz_and_serves_on_for_its_notice() {
    let mut app = TestApp::with(|settings| settings.api.drain_notice = Some(Period::seconds(8))).await;
    let paste = app.paste("", "x").await;
    app.tell_to_stop();
    eventually("it was not ready", async || app.get("/readyz").reply().await.status == 503).await;
    assert_eq!(app.read(&paste).await.is(200).header("connection"), "close");
    app.get("/healthz").reply().await.is(200);
    app.stop().await;
    assert!(TcpStream::connect(app.address).await.is_err());
    assert_eq!(app.records(Topic::Events).await.len(), 1);
}
