//! Where credentials come from, and where they never go.

use std::path::Path;

use crate::support::{Command, Contents, Deployment, Stack};

/// The deployment over TLS and SASL. Kafka's user has the same password as S3's.
fn secured(deployment: &Deployment, stack: &Path) -> Deployment {
    let ports = std::fs::read_to_string(stack.join("ports")).unwrap();
    let port = ports.lines().find_map(|line| line.strip_prefix("KAFKA_SECURE_PORT=")).unwrap();
    deployment
        .with("kafka.brokers", format!("127.0.0.1:{port}"))
        .with("kafka.ca_file", stack.join("tls/ca.pem"))
        .with("kafka.username", "spillway")
        .with("kafka.password", deployment.settings().s3.secret_access_key)
        .with("cassandra.ca_file", stack.join("tls/ca.pem"))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_cluster_runs_on_tls_sasl_and_the_aws_chain_and_tells_no_secret() {
    let stack = Stack::shared();
    let deployment = secured(&Deployment::on(&stack), stack.folder());
    let mut settings = deployment.settings();
    let (id, secret) = (settings.s3.access_key_id.take().unwrap(), settings.s3.secret_access_key.take().unwrap().0);
    let config = deployment.write("keyless.toml", toml::to_string(&settings).unwrap());
    let profiles =
        deployment.write("profiles", format!("[ours]\naws_access_key_id={id}\naws_secret_access_key={secret}\n"));
    let keyless = |arguments: &[&str]| -> Command {
        (deployment.bare_command(["--config", &config]).args(arguments))
            .env("AWS_CONFIG_FILE", deployment.path("absent"))
            .env("AWS_SHARED_CREDENTIALS_FILE", &profiles)
    };

    let node = keyless(&["up"]).env("AWS_PROFILE", "ours").env("RUST_LOG", "debug").start().await;
    let paste = node.upload("sealed").await;
    deployment.drained().await;
    assert!(Contents::packed_keys(&deployment).await.contains(&deployment.stored_key(&paste.key).await));

    let count = || keyless(&["sql", "SELECT count(*) AS n FROM pastes", "--format", "csv"]);
    let by_variables = count().env("AWS_ACCESS_KEY_ID", &id).env("AWS_SECRET_ACCESS_KEY", &secret);
    assert_eq!(by_variables.succeeds().await, "n\n1\n");
    let without = count().fails().await;
    assert!(without.contains("credentials"), "{without}");

    for text in [node.log(), deployment.status_text().await, deployment.status().await.to_string()] {
        assert!(!text.contains(&secret), "a secret was told");
    }
}
