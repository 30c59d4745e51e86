use reqwest::multipart::Form;
use serde_json::json;
use spillway_domain::accounts::Role;
use spillway_domain::stores::index::Collection;
use spillway_domain::stores::log::Topic;
use spillway_ingest_api::NodeRole;

use crate::app::{SendExt, TestApp};
use crate::faults::Fault;

const HEADER: &str = "idempotency-key";

#[tokio::test(flavor = "multi_thread")]
async fn a_repeat_gets_the_same_reply_from_any_node_and_stores_nothing() {
    let app = TestApp::start().await;
    let other = app.sibling(NodeRole::Write);
    let json =
        |node: &TestApp| node.post("/api/v1/pastes").header(HEADER, "a").json(&json!({"text": "x", "expires": "1h"}));
    let first = json(&app).reply().await.is(201);
    assert_eq!(json(&app).reply().await.is(201).body, first.body);
    assert_eq!(json(&other).reply().await.pasted(), first.pasted());

    // Each form has a boundary of its own.
    let form = || app.post("/").header(HEADER, "b").multipart(Form::new().text("text", "x"));
    assert_eq!(form().reply().await.pasted(), form().reply().await.pasted());
    assert_eq!(app.records(Topic::Pastes).await.len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_cannot_be_used_for_another_paste_but_another_sender_may_use_it() {
    let app = TestApp::start().await;
    let upload = |path, text| app.post(path).header(HEADER, "a").body(text);
    let first = upload("/", "x").reply().await.pasted();
    upload("/", "y").reply().await.refuses(422, "Idempotency-Key");
    upload("/?burn=1", "x").reply().await.refuses(422, "Idempotency-Key");
    app.post("/").header(HEADER, "k".repeat(256)).body("x").reply().await.refuses(400, "Idempotency-Key");
    assert_eq!(app.records(Topic::Pastes).await.len(), 1);
    assert_ne!(upload("/", "x").bearer_auth(app.user("ada", Role::User).await).reply().await.pasted(), first);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_losers_of_a_race_remove_their_pastes_and_give_the_winners_reply() {
    let app = TestApp::start().await;
    let ada = app.user("ada", Role::User).await;
    app.faults.set("index.insert", Fault::AnswerHeld);
    let upload = || app.post("/").bearer_auth(&ada).header(HEADER, "a").body("x").reply();
    let (first, second, ()) = tokio::join!(upload(), upload(), async {
        app.faults.wait_for_calls("index.insert", 2).await;
        app.faults.clear_all();
    });
    let winner = first.pasted();
    assert_eq!(second.pasted(), winner);
    let own = app.get("/api/v1/pastes").bearer_auth(&ada).reply().await.json();
    assert_eq!((own["items"].as_array().unwrap().len(), &own["items"][0]["key"]), (1, &json!(winner.key)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_finds_the_paste_whose_claim_was_not_confirmed() {
    let app = TestApp::start().await;
    app.paste("", "leases the keys").await;
    let upload = || app.post("/").header(HEADER, "a").body("x").reply();
    app.faults.set("index.swap", Fault::AnswerLost);
    upload().await.is(503);
    app.faults.clear_all();
    app.read(&upload().await.pasted()).await.is(200);
    assert_eq!(app.records(Topic::Pastes).await.len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_claim_holds_no_address_text_title_or_token() {
    let app = TestApp::start().await;
    let paste = app.post("/?title=secret").header(HEADER, "secret").body("secret").reply().await.pasted();
    let claims = app.stores.index.all(Collection::Claims).await.unwrap();
    assert_eq!(claims.len(), 1);
    for private in ["secret", "127.0.0.1", &paste.token] {
        assert!(!format!("{claims:?}").contains(private));
    }
}
