//! Segment's libraries for Python and Node, and OpenTelemetry's SDK for Python.

use serde_json::json;

use crate::flows::rows;
use crate::support::{Contents, Deployment};

/// As `python/send_with_sdk.py` has it.
const ADDRESS: &str = "203.0.113.77";
const WITH_NODE: &str = r#"
const { Analytics } = require("@segment/analytics-node");
const [host, writeKey, ip] = process.argv.slice(1);
const analytics = new Analytics({ writeKey, host }).on("error", (error) => { throw error.reason; });
analytics.track({ userId: "bo", event: "Signed Up \ud83d", properties: { plan: "free" }, context: { ip } });
analytics.identify({ userId: "bo", traits: { email: "bo@example.org" } });
analytics.closeAndFlush();
"#;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the clients that compose/stack test installs"]
async fn segments_libraries_land_each_message_once_and_without_the_key_or_the_address() {
    let deployment = Deployment::embedded();
    let (node, key) = (deployment.start(["api"]).await, deployment.add_user("shop", "producer").await);
    let refused = deployment.python("send_with_sdk.py", &["segment", &node.url, &key]).await;
    assert!(refused[0].as_str().unwrap().contains("the API key is not valid"), "{refused}");
    deployment.program("node").args(["--eval", WITH_NODE, &node.url, &key, ADDRESS]).succeeds().await;
    deployment.run(["maintain"]).await;

    let all = "SELECT kind, name, user_id, anonymous_id, target, properties FROM events ORDER BY 1, 3";
    let expected = json!([
        ["alias", null, "ada", null, "cookie-1", null],
        ["group", null, "ada", null, "acme", r#"{"plan": "pro"}"#],
        ["identify", null, "ada", null, null, r#"{"email": "ada@example.org"}"#],
        ["identify", null, "bo", null, null, r#"{"email":"bo@example.org"}"#],
        ["page", "Home", null, "cookie-1", null, r#"{"path": "/"}"#],
        ["screen", "Cart", "ada", null, null, "{}"],
        ["track", "Order Completed", "ada", null, null, r#"{"total": 19.9}"#],
        ["track", "Signed Up \u{fffd}", "bo", null, null, r#"{"plan":"free"}"#],
    ]);
    assert_eq!(rows(&deployment, all).await, expected);
    let order = "SELECT occurred_at, producer, context->>'locale' AS locale FROM events WHERE event_id = 'order-1'";
    assert_eq!(rows(&deployment, order).await, json!([["2031-05-17T09:30:00Z", "shop", "de-DE"]]));
    assert_eq!(rows(&deployment, "SELECT cause FROM rejected").await, json!([["this type of message needs `event`"]]));
    let stored = Contents::of(&deployment).await;
    assert!(!stored.holding("ada@example.org").is_empty(), "the search finds what is there");
    assert_eq!([stored.holding(&key), stored.holding(ADDRESS)], [[""; 0]; 2]);

    deployment.run(["forget", "--user-id", "ada", "--user-id", "cookie-1", "--yes"]).await;
    deployment.run(["maintain"]).await;
    let named = "events WHERE concat(user_id, anonymous_id, target, properties, context) ~ 'ada@|cookie-1|de-DE'";
    assert_eq!([deployment.count(named).await, deployment.count("events WHERE properties LIKE '%bo@%'").await], [0, 1]);
    assert_eq!(deployment.count("rejected WHERE payload LIKE '%\"ada\"%'").await, 0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the clients that compose/stack test installs"]
async fn opentelemetrys_sdk_fills_the_columns_of_logs_and_one_bad_record_spoils_no_other() {
    let deployment = Deployment::embedded();
    let (node, key) = (deployment.start(["api"]).await, deployment.add_user("shop", "producer").await);
    let ids = deployment.python("send_with_sdk.py", &["opentelemetry", &node.url, &key]).await;
    deployment.run(["maintain"]).await;

    let lines = "SELECT service, level, message, fields->>'trace_id', fields->>'span_id', fields->>'order',
        fields->>'tags', fields->>'host.name', received_at - occurred_at < INTERVAL '1 minute' FROM logs ORDER BY level";
    let expected = json!([
        ["checkout", "ERROR", "card é declined", ids[0], ids[1], "4611686018427387904", r#"["a","b"]"#, "web-1", true],
        ["checkout", "WARN", "after the long one", null, null, null, null, "web-1", true],
    ]);
    assert_eq!(rows(&deployment, lines).await, expected);
    assert_eq!(rows(&deployment, "SELECT cause FROM rejected").await, json!([["a record is at most 1 MiB"]]));
}
