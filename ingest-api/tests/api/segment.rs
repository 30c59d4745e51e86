//! Segment's HTTP API, as other clients than its libraries use it.

use serde_json::json;
use spillway_domain::accounts::Role;
use spillway_domain::stores::log::Topic;

use crate::app::{MIB, SendExt, TestApp};
use crate::faults::Fault;

#[tokio::test(flavor = "multi_thread")]
async fn each_route_is_a_kind_and_takes_its_key_in_a_header_or_the_body() {
    let app = TestApp::start().await;
    let key = app.user("app", Role::Producer).await;
    let kinds = ["track", "page", "screen", "identify", "group", "alias"];
    for (place, kind) in kinds.into_iter().enumerate() {
        let mut message = json!({"userId": 7, "event": "E", "groupId": "g", "previousId": "p", "messageId": kind});
        let request = app.post(&format!("/v1/{kind}"));
        let request = match place % 3 {
            0 => request.basic_auth(&key, Some("")),
            1 => request.bearer_auth(&key),
            _ => {
                message["writeKey"] = key.as_str().into();
                request
            }
        };
        let reply = request.json(&message).reply().await.is(200).json();
        assert_eq!(reply, json!({"success": true, "accepted": 1, "rejected": []}));
    }
    let rows = app.rows(Topic::Events).await;
    assert!(
        rows.iter()
            .zip(kinds)
            .all(|(row, kind)| row["kind"] == kind && row["event_id"] == kind && row["user_id"] == "7")
    );
    assert_eq!(rows.len(), kinds.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn neither_the_key_nor_the_address_reaches_the_log_in_a_good_message_or_a_bad_one() {
    let app = TestApp::start().await;
    let (key, ip) = (app.user("app", Role::Producer).await, "2001:db8::77");
    let context = json!({"ip": ip, "device": {"ipAddress": ip}, "locale": "de"});
    let good = json!({"type": "page", "anonymousId": "a", "category": "Docs", "writeKey": key, "context": context});
    let bad = json!({"type": "track", "writeKey": key, "ip": ip, "context": context, "properties": {"key": key}});
    let batch =
        json!({"writeKey": key, "context": {"ip": ip, "locale": "en", "app": "shop"}, "batch": [good, bad, [ip]]});
    let reply = app.post("/v1/batch").json(&batch).reply().await.is(200).json();
    assert_eq!([&reply["rejected"][0]["index"], &reply["rejected"][1]["index"]], [1, 2]);

    let context = r#"{"device":{},"locale":"de","app":"shop","category":"Docs"}"#;
    assert_eq!(app.rows(Topic::Events).await[0]["context"], context);
    for record in app.records(Topic::Events).await {
        let text = String::from_utf8_lossy(&record);
        assert!(!text.contains(&key) && !text.contains(ip), "{text}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_has_the_status_and_the_members_that_the_libraries_act_on() {
    let app = TestApp::start().await;
    let (key, user) = (app.user("app", Role::Producer).await, app.user("ada", Role::User).await);
    let message = json!({"type": "page", "userId": "u"});
    app.faults.set("log.append_all", Fault::Down);
    for (body, status, cause) in [
        (json!({"batch": [message]}), 401, "write key"),
        (json!({"writeKey": "spw_wrong", "batch": [message]}), 401, "not valid"),
        (json!({"writeKey": user, "batch": [message]}), 403, "producer"),
        (json!({"writeKey": key}), 400, "`batch`"),
        (json!({"writeKey": key, "batch": [" ".repeat(MIB)]}), 413, "1 MiB"),
        (json!({"writeKey": key, "batch": [message]}), 503, "unavailable"),
    ] {
        let reply = app.post("/v1/batch").json(&body).reply().await.is(status).json();
        assert!(reply["code"].is_string() && reply["message"].as_str().unwrap().contains(cause), "{reply}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_idempotency_key_at_two_routes_makes_two_events() {
    let app = TestApp::start().await;
    let key = app.user("app", Role::Producer).await;
    for route in ["/v1/page", "/v1/screen", "/v1/page"] {
        let request = app.post(route).bearer_auth(&key).header("idempotency-key", "once");
        request.json(&json!({"userId": 7, "messageId": ""})).reply().await.is(200);
    }
    let rows = app.rows(Topic::Events).await;
    assert!(rows[0]["event_id"] == rows[2]["event_id"] && rows[0]["event_id"] != rows[1]["event_id"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batchs_context_counts_for_each_message_though_none_of_it_is_stored() {
    let app = TestApp::start().await;
    let key = app.user("app", Role::Producer).await;
    let messages = vec![json!({"type": "page", "userId": 7}); 5000];
    let batch = json!({"context": {"ip": "1".repeat(60_000)}, "batch": messages});
    app.post("/v1/batch").bearer_auth(&key).json(&batch).reply().await.is(413);
}
