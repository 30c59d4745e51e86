//! PrivateBin's API. The server cannot tell a ciphertext from any other bytes, so these tests send none.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use spillway_domain::stores::log::Topic;
use spillway_ingest_api::NodeRole;

use crate::app::{MIB, Reply, SendExt, TestApp, TestPaste};

fn envelope(burns: u8, letters: usize) -> Value {
    let cipher = json!(["AAAAAAAAAAAAAAAAAAAAAA==", "AAAAAAAAAAA=", 100_000, 256, 128, "aes", "gcm", "zlib"]);
    json!({"v": 2, "adata": [cipher, "plaintext", 0, burns], "ct": "A".repeat(letters), "meta": {"expire": "5min"}})
}

async fn call(request: RequestBuilder) -> Reply {
    request.header("x-requested-with", "JSONHttpRequest").reply().await
}

async fn upload(app: &TestApp, sent: &Value) -> TestPaste {
    let made = call(app.post("/").json(sent)).await.is(200).json();
    let field = |name: &str| made[name].as_str().unwrap().to_owned();
    assert!(made["status"] == 0 && field("url").ends_with(&format!("/?{}", field("id"))), "{made}");
    TestPaste { key: field("id"), token: field("deletetoken") }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_envelope_of_any_size_reads_back_takes_no_edit_and_is_deleted() {
    let app = TestApp::start().await;
    let reader = app.sibling(NodeRole::Read);
    for sent in [envelope(0, 24), envelope(0, 3 * MIB)] {
        let paste = upload(&app, &sent).await;
        for query in ["", "pasteid="] {
            let got = call(reader.get(&format!("/?{query}{}", paste.key))).await.is(200).json();
            assert!(["v", "adata", "ct"].iter().all(|name| got[name] == sent[name]) && got["status"] == 0);
            assert!((200..=300).contains(&got["meta"]["time_to_live"].as_i64().unwrap()));
        }
        assert!(app.read(&paste).await.json()["ct"] == sent["ct"] && app.describe(&paste).await["encrypted"] == true);
        app.put(&paste).json(&json!({"text": "x"})).reply().await.refuses(409, "an encrypted paste cannot be edited");

        call(app.post("/").json(&json!({"pasteid": paste.key, "deletetoken": "wrong"}))).await.is(403);
        call(app.post("/").json(&json!({"pasteid": paste.key, "deletetoken": paste.token}))).await.is(200);
        let gone = call(app.get(&format!("/?{}", paste.key))).await.is(404).json();
        assert_eq!(gone, json!({"status": 1, "message": "no such paste"}));
    }
    assert!(app.records(Topic::Pastes).await.iter().all(|record| record.len() < 1000));
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_client_that_can_decrypt_burns_an_encrypted_paste() {
    let app = TestApp::start().await;
    let paste = upload(&app, &envelope(1, 24)).await;
    let link = format!("/?{}", paste.key);
    for path in [paste.raw(), paste.api(), format!("/documents/{}", paste.key), format!("{}/a", paste.raw())] {
        app.get(&path).reply().await.is(409);
    }
    assert_eq!(app.get(&format!("{link}&fbclid=x")).reply().await.is(303).header("location"), paste.link());
    app.get(&paste.link()).header("accept", "text/html").reply().await.is(200);
    app.post(&format!("{}/burn", paste.link())).header("accept", "text/html").reply().await.is(200);
    call(app.request(Method::HEAD, &link)).await.is(200);
    call(app.get(&format!("/?pasteid={}&deletetoken=x", paste.key))).await.is(400);

    call(app.get(&link).header("user-agent", "Mozilla/5.0")).await.is(200);
    call(app.get(&link)).await.is(404);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_no_envelope_is_refused_unquoted_and_without_the_header_any_json_is_a_text() {
    let app = TestApp::start().await;
    let changed = |place: &str, value: Value| {
        let mut sent = envelope(0, 24);
        *sent.pointer_mut(place).unwrap() = value;
        sent
    };
    for (query, sent, cause) in [
        ("", json!({"v": "my secret"}), "format 2"),
        ("", changed("/v", json!(1)), "format 2"),
        ("", changed("/ct", json!("my secret")), "Base64"),
        ("", changed("/adata/0/0", json!("my secret")), "an IV of 16 bytes"),
        ("", changed("/adata/0/2", json!(4_000_000_000_u32)), "iterations"),
        ("", changed("/adata/2", json!(1)), "no discussions"),
        ("", changed("/meta/expire", json!("soon")), "expiry"),
        ("visibility=public", envelope(0, 24), "cannot be public"),
        ("title=plain", envelope(0, 24), "no `title`"),
    ] {
        let said = call(app.post(&format!("/?{query}")).json(&sent)).await.is(400).json();
        assert!(
            said["status"] == 1 && said.to_string().contains(cause) && !said.to_string().contains("my secret"),
            "{said}"
        );
    }
    app.assert_nothing_stored().await;

    let text = envelope(1, 24).to_string();
    let paste = app.post("/").header("content-type", "application/json").body(text.clone()).reply().await.pasted();
    call(app.get(&format!("/?{}", paste.key))).await.is(400);
    assert_eq!(app.read(&paste).await.text(), text);
}
