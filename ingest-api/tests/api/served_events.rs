use std::collections::HashSet;

use bytesize::ByteSize;
use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use spillway_domain::accounts::Role;
use spillway_domain::stores::index::Collection;
use spillway_domain::stores::log::Topic;
use spillway_ingest_api::NodeRole;

use crate::app::{SendExt, TestApp, counter, eventually};
use crate::faults::Fault;

fn distinct(events: &[Value], column: &str) -> usize {
    events.iter().map(|event| event[column].as_str().unwrap()).collect::<HashSet<_>>().len()
}

#[tokio::test(flavor = "multi_thread")]
async fn each_read_served_is_one_event_and_a_clean_stop_loses_none() {
    let mut app = TestApp::start().await;
    let paste = app.paste("", "x").await;
    app.faults.set("log.append_all", Fault::AnswerHeld);
    let routes = [paste.raw(), paste.link(), paste.api()];
    join_all(routes.iter().cycle().take(90).map(async |route| app.get(route).reply().await.is(200))).await;
    app.request(Method::HEAD, &paste.raw()).reply().await.is(200);
    app.get("/raw/AAAAAAA").reply().await.is(404);
    app.faults.clear_all();
    app.stop().await;

    let events = app.rows(Topic::Events).await;
    assert_eq!((events.len(), distinct(&events, "event_id")), (90, 90));
    assert!(events.iter().all(|event| event["kind"] == "read"));
    assert!(app.faults.calls("log.append_all") <= 2, "events that wait go in one batch");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_names_the_reader_and_no_key_title_or_address() {
    let mut app = TestApp::start().await;
    let (ada, paste) = (app.user("ada", Role::User).await, app.paste("title=secret", "secret").await);
    let referrer = format!("https://me:secret@News.Example.org:8443/{}?secret", paste.key);
    let read = app.get(&paste.api()).header("referer", referrer).header("user-agent", "é".repeat(999).into_bytes());
    let paste_id = read.reply().await.json()["paste_id"].clone();
    for by_address in ["http://127.0.0.1/", "http://[::1]/", "http://2130706433/", "app://127.0.0.1/", "nonsense"] {
        app.get(&paste.raw()).header("referer", by_address).reply().await.is(200);
    }
    app.get(&paste.raw()).bearer_auth(&ada).reply().await.is(200);
    app.delete(&paste).header("x-token", &paste.token).reply().await.is(204);
    app.stop().await;

    // A delete takes the outbox, and may overtake the reads.
    let mut events = app.rows(Topic::Events).await;
    events.sort_by_key(|event| event["kind"] == "delete");
    let named = ["paste_id", "user_id", "referrer_host", "agent"].map(|column| events[0][column].clone());
    assert_eq!(named, [paste_id.clone(), json!(null), json!("news.example.org"), json!("é".repeat(128))]);
    assert!(events[1..].iter().all(|event| event["referrer_host"].is_null()));
    assert_eq!(events[6]["user_id"], "ada");
    assert_eq!((&events[7]["kind"], &events[7]["paste_id"]), (&json!("delete"), &paste_id));
    for private in ["secret", "127.0.0.1", &paste.key, &paste.token, &ada] {
        assert!(!json!(events).to_string().contains(private));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_visitor_is_the_same_on_every_node_and_differs_by_agent_and_by_salt() {
    let (mut app, mut elsewhere) = (TestApp::start().await, TestApp::start().await);
    let mut other = app.sibling(NodeRole::Read);
    let (paste, foreign) = (app.paste("", "x").await, elsewhere.paste("", "x").await);
    for (node, paste, agent) in
        [(&app, &paste, "a"), (&other, &paste, "a"), (&app, &paste, "b"), (&elsewhere, &foreign, "a")]
    {
        node.get(&paste.raw()).header("user-agent", agent).reply().await.is(200);
    }
    tokio::join!(app.stop(), other.stop(), elsewhere.stop());
    let events = app.rows(Topic::Events).await;
    assert_eq!((events.len(), distinct(&events, "visitor")), (3, 2));
    assert_eq!(distinct(&[events, elsewhere.rows(Topic::Events).await].concat(), "visitor"), 3);
    assert_eq!(app.stores.index.all(Collection::Salts).await.unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn events_wait_out_an_outage_and_nothing_is_appended_while_the_log_is_down() {
    let mut app = TestApp::start().await;
    let paste = app.paste("", "x").await;
    for call in ["index.get", "log.append_all", "log.describe"] {
        app.faults.set(call, Fault::Down);
    }
    let lookups = app.faults.calls("index.get");
    for _ in 0..10 {
        app.read(&paste).await.is(200);
    }
    app.faults.wait_for_calls("index.get", lookups + 1).await;
    app.faults.clear("index.get");
    app.faults.wait_for_calls("log.append_all", 1).await;
    app.faults.wait_for_calls("log.describe", app.faults.calls("log.describe") + 3).await;
    assert_eq!(app.faults.calls("log.append_all"), 1);
    app.faults.clear_all();
    app.stop().await;
    let events = app.rows(Topic::Events).await;
    assert_eq!((events.len(), distinct(&events, "visitor")), (10, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_in_doubt_is_sent_again_under_the_same_id_and_counted() {
    let mut app = TestApp::start().await;
    app.faults.set("log.append_all", Fault::AnswerLost);
    app.faults.set("log.describe", Fault::Down);
    app.read(&app.paste("", "x").await).await.is(200);
    app.faults.wait_for_calls("log.append_all", 1).await;
    app.faults.clear_all();
    app.stop().await;
    let events = app.rows(Topic::Events).await;
    assert_eq!((events.len(), distinct(&events, "event_id")), (2, 1));
    assert_eq!([&events[0]["delivery"], &events[1]["delivery"]], ["first", "resent"]);
    assert!(counter("spillway_events_resent_total") >= 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_buffer_and_disk_drop_events_and_count_them_while_reads_go_on() {
    let app = TestApp::with(|settings| {
        (settings.api.event_buffer_bytes, settings.api.event_spill_bytes) = (ByteSize::kib(1), ByteSize::kib(1));
    })
    .await;
    let paste = app.paste("", "x").await;
    app.faults.set("log.append_all", Fault::Down);
    for _ in 0..100 {
        app.read(&paste).await.is(200);
    }
    assert!(counter("spillway_events_dropped_total") >= 70);
    app.faults.clear_all();
    eventually("the buffer took events again", async || {
        app.read(&paste).await.is(200);
        app.records(Topic::Events).await.len() > 20
    })
    .await;
}
