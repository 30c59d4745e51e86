//! An install knows what is its own.

use serde_json::json;

use crate::support::{Deployment, Stack};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_second_install_touches_none_of_the_first_ones_topics() {
    let (first, second) = (Deployment::cluster().await, Deployment::on(&Stack::shared()));
    first.start(["api"]).await.upload("the first one's").await;
    let intruder = second.with("kafka.prefix", first.settings().kafka.prefix);
    assert!(intruder.refuses(["init"]).await.contains("`kafka.prefix` of its own"));

    second.run(["init"]).await;
    assert!(intruder.refuses(["init"]).await.contains("belongs to install"));
    assert!(intruder.refuses(["api", "--listen", "127.0.0.1:0"]).await.contains("belongs to install"));
    assert!(intruder.refuses(["worker"]).await.contains("belongs to install"));

    first.run(["maintain"]).await;
    assert_eq!((first.count("pastes").await, second.count("pastes").await), (1, 0));
}

#[tokio::test]
async fn a_part_of_another_installs_folder_is_refused_and_a_lake_is_no_data_folder() {
    let other = Deployment::empty().await;
    other.run(["backup", "copy"]).await;
    for part in ["log", "blobs", "index", "lake"] {
        let deployment = Deployment::empty().await;
        let place = deployment.settings().data_dir.join(part);
        std::fs::remove_dir_all(&place).unwrap();
        std::fs::rename(other.path("copy").join(part), place).unwrap();
        assert!(deployment.refuses(["maintain"]).await.contains("belongs to install"), "{part}");
    }
    assert!(other.refuses(["status", "--data-dir", "data/lake"]).await.contains("such as its lake"));
    assert!(!other.path("data/lake/index").exists());
}

#[tokio::test]
async fn a_command_that_only_reads_or_tidies_makes_no_install() {
    let deployment = Deployment::embedded();
    let commands: [&[&str]; 7] = [
        &["sql", "SELECT count(*) FROM pastes"],
        &["status"],
        &["tables"],
        &["maintain"],
        &["snapshot", "list"],
        &["flow", "list"],
        &["user", "list"],
    ];
    for command in commands {
        assert!(deployment.bare_command(command).fails().await.contains("there is no install in"), "{command:?}");
    }
    assert!(!deployment.path("spillway-data").exists());
}

#[tokio::test]
async fn a_clusters_settings_without_a_profile_are_refused() {
    let deployment = Deployment::embedded();
    let file = deployment.write("cluster.toml", "kafka.brokers = '127.0.0.1:1'");
    for command in [
        deployment.bare_command(["init", "--config", &file]),
        deployment.bare_command(["init"]).env("SPILLWAY_S3__REGION", "eu-west-1"),
    ] {
        assert!(command.fails().await.contains("no `profile`"));
    }
    assert!(!deployment.path("spillway-data").exists());

    // A query's own process sees the variable, and not the file that names the profile.
    let node = deployment.command(["api"]).env("SPILLWAY_S3__REGION", "eu-west-1").start().await;
    node.signed_in(&deployment.add_user("ada", "analyst").await)
        .post_json("/api/v1/sql", &json!({ "query": "SELECT 1" }))
        .await
        .expect(200);
}
