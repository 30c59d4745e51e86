//! How commands take their settings, refuse to start, and stop.

use std::net::TcpListener;

use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::support::{Command, Deployment, Stack};

on_both_profiles!(a_signal_ends_each_service_with_0_and_loses_no_event);

async fn a_signal_ends_each_service_with_0_and_loses_no_event(deployment: Deployment) {
    for (service, signal) in [("up", "TERM"), ("api", "INT")] {
        let mut node = deployment.start([service]).await;
        node.read(&node.upload("Hello").await.key).await;
        node.signal(signal);
        assert_eq!(node.finish().await.status.code(), Some(0), "{service}");
    }
    let worker = deployment.start(["worker"]).await;
    deployment.drained().await;
    worker.stop().await;
    assert_eq!((deployment.count("pastes").await, deployment.count("events").await), (2, 2));
}

#[tokio::test]
async fn up_needs_no_set_up_and_prints_a_line_to_try() {
    let deployment = Deployment::embedded();
    let node = deployment.bare_command(["up"]).start().await;
    assert_eq!(node.read(&node.upload("Hello").await.key).await, "Hello");
    assert!(String::from_utf8(node.stdout()).unwrap().contains(&format!("curl --data-binary @- {}", node.url)));
    assert!(deployment.path("spillway-data/lake/pastes").is_dir());
}

#[tokio::test]
async fn a_flag_beats_a_variable_which_beats_the_file() {
    let from_file = || Deployment::embedded().with("public_url", "https://file.example").command(["api"]);
    let from_variable = || from_file().env("SPILLWAY_PUBLIC_URL", "https://variable.example");
    let from_flag = from_variable().args(["--set", "public_url=https://flag.example"]);
    let url_given = async |command: Command| command.start().await.post("/", "Hello").await.text();

    assert!(url_given(from_file()).await.starts_with("https://file.example/"));
    assert!(url_given(from_variable()).await.starts_with("https://variable.example/"));
    assert!(url_given(from_flag).await.starts_with("https://flag.example/"));
}

#[tokio::test]
async fn an_unknown_setting_or_variable_is_refused_by_name_unless_kubernetes_sets_it() {
    let deployment = Deployment::embedded();
    assert!(deployment.refuses(["init", "--set", "lake.comit_every=1s"]).await.contains("`lake.comit_every`"));
    assert!(deployment.with("lake.comit_every", "1s").refuses(["init"]).await.contains("`lake.comit_every`"));
    let bad_value = deployment.command(["init"]).env("SPILLWAY_LAKE__COMMIT_EVERY", "soon").fails().await;
    assert!(bad_value.contains("SPILLWAY_LAKE__COMMIT_EVERY"), "{bad_value}");
    for typo in ["SPILLWAY_AUTH__ANONYMOUS_PASTE", "SPILLWAY_AUTH_SIGN_UP", "SPILLWAY_OPS__PORT", "SPILLWAY_PROFIL"] {
        assert!(deployment.command(["init"]).env(typo, "false").fails().await.contains(typo));
    }
    assert!(!deployment.settings().data_dir.exists());

    let of_a_service = ["PORT", "SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTP", "PORT_80_TCP", "PORT_80_TCP_ADDR"];
    let names = of_a_service.iter().flat_map(|name| [format!("SPILLWAY_{name}"), format!("SPILLWAY_READ_{name}")]);
    names.fold(deployment.command(["init"]), |command, name| command.env(&name, "80")).succeeds().await;
}

#[tokio::test]
async fn a_taken_port_is_named_and_nothing_is_stored() {
    let (deployment, taken) = (Deployment::embedded(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    assert!(deployment.refuses(["up", "--listen", &address]).await.contains(&format!("cannot listen on {address}")));
    assert!(!deployment.settings().data_dir.exists());
}

#[tokio::test]
async fn a_data_folder_or_a_lake_in_a_newer_format_is_refused() {
    for stamp in ["spillway.json", "lake/spillway.json"] {
        let deployment = Deployment::embedded();
        deployment.run(["init"]).await;
        let file = deployment.settings().data_dir.join(stamp);
        let mut stamped: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        stamped["format"] = json!(99);
        std::fs::write(file, stamped.to_string()).unwrap();

        let refusal = deployment.refuses(["up", "--listen", "127.0.0.1:0"]).await;
        assert!(refusal.contains("format version 99") && refusal.contains("upgrade"), "{refusal}");
    }
}

#[tokio::test]
#[ignore = "needs compose/stack"]
async fn a_cluster_command_names_the_service_that_it_cannot_reach_or_the_init_that_is_missing() {
    let deployment = Deployment::on(&Stack::shared());
    assert!(deployment.refuses(["status"]).await.contains("spillway init"));
    deployment.run(["init"]).await;

    // Bound but not listening, so that the port is ours and refuses every connection.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = closed.local_addr().unwrap().to_string();
    let names = async |service: &str, setting: &str, value: &str| {
        let refusal = deployment.with(setting, value).refuses(["init"]).await;
        assert!(refusal.contains(service) && refusal.contains(&address), "{refusal}");
    };
    let endpoint = format!("http://{address}");
    tokio::join!(
        names("Cassandra", "cassandra.nodes", &address),
        names("Kafka", "kafka.brokers", &address),
        names("S3", "s3.endpoint", &endpoint),
    );
}
