use reqwest::Method;

use super::{Browser, PASSWORD, set_password, try_password};
use crate::support::{Client, Deployment, Reply, free_address};

#[tokio::test(flavor = "multi_thread")]
async fn a_log_of_every_request_has_its_id_and_no_key_token_or_password() {
    let deployment = Deployment::embedded();
    let api_key = deployment.add_user("ada", "user").await;
    set_password(&deployment, "ada", PASSWORD).await;
    let node = deployment.command(["api"]).env("RUST_LOG", "off,spillway=debug").start().await;

    try_password(&node, "ada", "wrong horse").await.expect(401);
    let browser = Browser::log_in(&node, "ada").await;
    let paste = node.signed_in(&api_key).upload_with("visibility=private&burn=1&title=diary", "dear").await;
    browser.ask(&node, Method::GET, &format!("/{}", paste.key)).await.expect(409);
    node.get(&format!("/no/route/{}", paste.key)).await.expect(404);
    let deleted = node.delete(&paste).await.expect(204);

    let id = deleted.headers["x-request-id"].to_str().unwrap();
    node.logs(id).await;
    let log = node.log();
    let line = log.lines().find(|line| line.contains(id)).unwrap();
    assert!(["DELETE", "/api/v1/pastes/{key}", "204"].iter().all(|part| line.contains(part)), "{line}");
    let token = browser.cookie.split_once('=').unwrap().1;
    for secret in [&*paste.key, &paste.delete_token, &api_key, token, "horse", "diary"] {
        assert!(!log.contains(secret), "the log holds {secret}:\n{log}");
    }
    node.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn requests_are_counted_by_their_routes_pattern_and_not_logged() {
    let ops = free_address();
    let deployment =
        Deployment::embedded().with("ops.listen", ops).with("limits.enabled", true).with("limits.misses", "1/day");
    let node = deployment.start(["api"]).await;
    let made = node.post("/", "x".repeat(1000)).await;
    let mut sent = made.body.len();
    let raw = format!("/raw/{}", made.uploaded().key);
    for (method, path) in
        [("GET", &*raw), ("GET", &raw), ("HEAD", &raw), ("GET", "/raw/AAAAAAA"), ("GET", &raw), ("BREW", "/a/b/c")]
    {
        let reply = Reply::to(node.request(method.parse().unwrap(), path)).await.unwrap();
        assert!(!node.log().contains(reply.headers["x-request-id"].to_str().unwrap()));
        sent += reply.body.len();
    }

    let metrics = Client::new(&format!("http://{ops}")).get("/metrics").await.expect(200).text();
    for expected in [
        r#"spillway_http_requests_total{route="/raw/{key}",method="GET",status="200"} 2"#,
        r#"spillway_http_requests_total{route="/raw/{key}",method="GET",status="404"} 1"#,
        r#"spillway_http_requests_total{route="none",method="other",status="404"} 1"#,
        r#"spillway_http_request_duration_seconds_count{route="/",method="POST",status="201"} 1"#,
        r#"spillway_rate_limited_total{limit="misses"} 1"#,
        &format!("spillway_http_sent_bytes_total {sent}"),
    ] {
        assert!(metrics.lines().any(|line| line == expected), "no {expected} in\n{metrics}");
    }
    node.stop().await;
}
