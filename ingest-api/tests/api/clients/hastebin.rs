use reqwest::Method;
use serde_json::json;
use spillway_domain::accounts::Role;
use spillway_ingest_api::NodeRole;

use super::pasted;
use crate::app::{MIB, SendExt, TestApp};
use crate::faults::Fault;
use crate::uploading::AWKWARD;

#[tokio::test(flavor = "multi_thread")]
async fn a_document_is_answered_with_200_and_its_key_and_reads_back() {
    let app = TestApp::start().await;
    let text = "a=b&c \"é\"\r\n";
    let reply = app.post("/documents").body(text).reply().await.is(200);
    let paste = pasted(&reply, reply.json()["key"].as_str().unwrap());
    assert_eq!(reply.json(), json!({ "key": paste.key }));
    for name in [paste.key.clone(), format!("{}.js", paste.key)] {
        let shown = app.get(&format!("/documents/{name}")).reply().await.is(200);
        assert_eq!(shown.json(), json!({ "data": text, "key": paste.key }));
    }
    app.delete(&paste).header("x-token", &paste.token).reply().await.is(204);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_refusal_is_a_message() {
    let app = TestApp::start().await;
    let (reader, ada) = (app.sibling(NodeRole::Read), app.user("ada", Role::User).await);
    let private = app.paste_as(&ada, "visibility=private", "mine").await;
    app.faults.set("log.append", Fault::Down);
    for (request, status, cause) in [
        (app.post("/documents").body(""), 400, "empty"),
        (app.post("/documents").body(vec![1; MIB + 1]), 413, "1,048,576"),
        (app.post("/documents").bearer_auth("spw_wrong").body("x"), 401, "not valid"),
        (app.post("/documents").body("x"), 503, "unavailable"),
        (reader.post("/documents").body("x"), 405, "reads only"),
        (app.get("/documents/AAAAAAA"), 404, "no such paste"),
        (app.get(&format!("/documents/{}", private.key)), 404, "no such paste"),
    ] {
        let said = request.reply().await.is(status).json();
        assert!(said["message"].as_str().unwrap().contains(cause), "{said}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_document_burns_only_when_its_text_is_served() {
    let app = TestApp::start().await;
    let (text, binary) = (app.paste("burn=1", "once").await, app.paste("burn=1", AWKWARD).await);
    let document = format!("/documents/{}", text.key);
    app.request(Method::HEAD, &document).reply().await.is(200);
    app.get(&format!("/share/{}", text.key)).reply().await.refuses(409, &text.raw());
    assert_eq!(app.get(&document).reply().await.is(200).json()["data"], "once");
    app.get(&document).reply().await.is(404);

    assert!(app.get(&format!("/documents/{}", binary.key)).reply().await.is(406).text().contains(&binary.raw()));
    assert_eq!(app.read(&binary).await.is(200).body, AWKWARD);
}
