use serde_json::Value;

use super::visitor::{PASSWORD, Visitor};
use crate::support::{Client, Deployment, Process, free_address};

const EVERYTHING: &str = "spillway=trace";

#[tokio::test(flavor = "multi_thread")]
async fn json_logs_are_one_object_a_line_and_find_a_request_by_its_id() {
    let deployment = Deployment::embedded().with("ops.log_format", "json");
    let node = deployment.command(["up"]).env("RUST_LOG", EVERYTHING).env("SPILLWAY_PORT", "80").start().await;
    let reply = node.get("/raw/abcdefg").await.expect(404);

    let lines = objects(&whole_log(node).await);
    assert!(lines[0]["message"].as_str().unwrap().contains("SPILLWAY_PORT"), "{}", lines[0]);
    let id = reply.headers["x-request-id"].to_str().unwrap();
    let line = lines.iter().find(|line| line["request_id"] == id).expect("a line for the request");
    assert_eq!((line["route"].as_str(), line["status"].as_u64()), (Some("/raw/{key}"), Some(404)));
    assert!(lines.iter().all(|line| ["timestamp", "level", "message"].iter().all(|field| line[field].is_string())));
}

#[tokio::test]
async fn the_error_that_ends_a_process_is_json_too() {
    let refusal = Deployment::embedded().with("ops.log_format", "json").refuses(["worker", "--only", "nobody"]).await;

    let last = objects(&refusal).pop().unwrap();
    assert_eq!(last["level"], "ERROR");
    assert!(last["message"].as_str().unwrap().contains("no worker is named `nobody`"), "{last}");
}

on_both_profiles!(no_secret_reaches_the_logs_the_metrics_or_the_status);

async fn no_secret_reaches_the_logs_the_metrics_or_the_status(deployment: Deployment) {
    let ops = free_address();
    let api_key = deployment.add_user("root", "admin").await;
    let watched = deployment.with("auth.sign_up", true).with("ops.listen", ops);
    let node = watched.command(["up"]).env("RUST_LOG", EVERYTHING).start().await;
    let ada = Visitor::sign_up(&node).await;
    let private = ada.post(&node, "/?visibility=private&title=hidden-title", "hidden-text").await.uploaded();
    ada.get(&node, &format!("/raw/{}", private.key)).await.expect(200);
    node.signed_in(&api_key).get(&format!("/api/v1/pastes/{}", private.key)).await.expect(404);
    node.signed_in("a-mistyped-key").get("/api/v1/pastes").await.expect(401);
    deployment.drained().await;
    node.delete(&private).await.expect(204);

    let metrics = Client::new(&format!("http://{ops}")).get("/metrics").await.expect(200).text();
    let shown = [metrics, deployment.status().await.to_string(), deployment.status_text().await, whole_log(node).await]
        .concat();
    assert!(shown.contains("request_id"), "the log holds no requests, so it proves nothing");
    let login = ada.cookie.split_once('=').unwrap().1;
    let of_s3 = deployment.settings().s3.secret_access_key.map(|secret| secret.0);
    let secrets = [&api_key, "a-mistyped-key", PASSWORD, login, &private.key, &private.delete_token, "hidden-"];
    for secret in secrets.into_iter().chain(of_s3.as_deref()) {
        assert_eq!(shown.lines().find(|line| line.contains(secret)), None, "{secret} is shown");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_password_that_a_store_refuses_is_not_in_the_complaint() {
    const WRONG: &str = "not-the-password";
    let deployment = Deployment::cluster().await;
    let kafka = deployment.with("kafka.username", "spillway").with("kafka.password", WRONG);
    let wrong = [kafka, deployment.with("s3.secret_access_key", WRONG), deployment.with("cassandra.password", WRONG)];

    let status = async |deployment: &Deployment| {
        deployment.command(["status", "--json"]).env("RUST_LOG", EVERYTHING).finish().await
    };
    for outcome in futures::future::join_all(wrong.iter().map(status)).await {
        let shown = format!("{}{}", String::from_utf8_lossy(&outcome.stdout), outcome.stderr);
        assert!(!outcome.status.success(), "nothing was refused: {shown}");
        assert!(!shown.contains(WRONG), "{shown}");
    }
}

#[tokio::test]
async fn a_secret_that_is_badly_written_in_the_settings_is_not_repeated() {
    let deployment = Deployment::embedded();
    for (line, complaint) in [
        ("password = 8675309", "`cassandra.password`: expected text, in quotes"),
        ("password = \"8675309", "line 2"),
        ("password = 8675309abc", "line 2"),
    ] {
        let file = deployment.write("secret.toml", format!("[cassandra]\n{line}\n"));
        let refusal = deployment.bare_command(["--config", &file, "status"]).fails().await;
        assert!(refusal.contains(complaint) && !refusal.contains("8675309"), "{refusal}");
    }
}

async fn whole_log(mut process: Process) -> String {
    process.signal("TERM");
    process.finish().await.stderr
}

fn objects(log: &str) -> Vec<Value> {
    log.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}
