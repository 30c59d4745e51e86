use std::time::Duration;

use crate::support::{Deployment, within};

const LONGEST_RUN: Duration = Duration::from_secs(10 * 60);
/// How many requests to make up for each route, for a longer run than CI's.
const EXAMPLES_VARIABLE: &str = "SPILLWAY_TEST_EXAMPLES";
const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,\
    response_headers_conformance,response_schema_conformance";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Schemathesis"]
async fn schemathesis_finds_no_server_error_and_no_reply_that_breaks_the_description() {
    let deployment = Deployment::embedded().with("auth.sign_up", true);
    let admin = deployment.add_user("root", "admin").await;
    let node = deployment.start(["api"]).await;
    let paste = node.signed_in(&admin).upload_with("visibility=public&expires=1h&title=t&syntax=rust", "text").await;
    node.post(&format!("/api/v1/pastes/{}/reports", paste.key), r#"{"reason": "spam"}"#).await.expect(204);

    // Made-up keys would get only 404s. The paste and the admin's API key must outlast the run.
    let settings = format!(
        r#"
        [[operations]]
        include-path-regex = '\{{key\}}'
        exclude-method = "DELETE"
        parameters = {{ "path.key" = "{}" }}

        [[operations]]
        include-method = "DELETE"
        parameters = {{ "path.key" = "AAAAAAA", "path.id" = "0", "path.name" = "nobody", "path.paste_id" = 0 }}
        "#,
        paste.key
    );
    let examples = std::env::var(EXAMPLES_VARIABLE).unwrap_or_else(|_| "8".into());
    let python = std::env::var_os("SPILLWAY_TEST_PYTHON").expect("SPILLWAY_TEST_PYTHON, which compose/stack test sets");
    let mut run = deployment
        .program(python)
        .args(["-m", "schemathesis.cli", "--config-file", &deployment.write("schemathesis.toml", settings), "run"])
        .args([&format!("{}/api/v1/openapi.json", node.url), "--url", &node.url, "--max-redirects", "0"])
        .args(["--header", &format!("Authorization: Bearer {admin}"), "--checks", CHECKS, "--seed", "1"])
        .args(["--phases", "examples,coverage,fuzzing", "--max-examples", &examples, "--suppress-health-check", "all"])
        .args(["--request-timeout", "60"])
        .spawn();
    within(LONGEST_RUN, "schemathesis ends", async || run.has_ended().then_some(()).ok_or("it runs")).await;
    let outcome = run.finish().await;
    let report = String::from_utf8_lossy(&outcome.stdout);
    println!("{report}");
    assert!(outcome.status.success(), "{}", outcome.stderr);
    assert_eq!(node.signed_in(&admin).read(&format!("{}?revision=1", paste.key)).await, "text");
    node.stop().await;
}
