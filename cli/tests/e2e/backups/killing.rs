//! A backup or a restore is killed at each of its steps, and run again.

use serde_json::json;
use spillway_domain::runtime::failpoint::{self, Failpoint};
use spillway_domain::stores::documents::Document;
use spillway_domain::stores::index::Collection;

use crate::flows::rows;
use crate::support::{Client, Deployment, Uploaded};

const LEASE: Document<String> = Document::new(Collection::System, "lease/backup");
const VISITS: u64 = 20;
const COUNTS: &str = "SELECT count(*) FILTER (WHERE kind = 'visit') AS a, (SELECT count(*) FROM pastes) AS b,
    (SELECT count(*) FROM rejected) AS c FROM events";

on_both_profiles!(a_killed_pass_leaves_the_earlier_backup_and_the_next_one_doubles_nothing);

async fn a_killed_pass_leaves_the_earlier_backup_and_the_next_one_doubles_nothing(deployment: Deployment) {
    let node = deployment.start(["api"]).await;
    let producer = node.signed_in(&deployment.add_user("shop", "producer").await);
    let (backup, mut pastes) = (&deployment.backup_path(), add_stored_and_logged(&deployment, &producer).await);
    crash(&deployment, "backup", backup, Failpoint::BackupFileCopied).await;
    assert!(deployment.at("backup").refuses(["status"]).await.contains("a backup that has not finished"));
    LEASE.discard(&*deployment.stores().await.index).await.unwrap();
    deployment.run(["backup", backup]).await;

    let earlier = pastes.clone();
    node.delete(&pastes.remove(0).0).await.expect(204);
    pastes.extend(add_stored_and_logged(&deployment, &producer).await);
    let carrying = deployment.is_cluster().then_some(Failpoint::BackupRecordsCarried);
    let steps = [Failpoint::BackupFileCopied, Failpoint::BackupEntriesCopied].into_iter().chain(carrying);
    for step in steps.chain([Failpoint::BackupPackCopied]) {
        crash(&deployment, "backup", backup, step).await;
        LEASE.discard(&*deployment.stores().await.index).await.unwrap();
    }
    deployment.program("cp").args(["--archive", "backup", "earlier"]).succeeds().await;
    assert_reads(&deployment.at("earlier"), &earlier).await;
    assert!(!deployment.path("earlier/unfinished-backup").exists());
    deployment.at("earlier").run(["check"]).await;

    // Whatever opens the folder next finishes this one.
    crash(&deployment, "backup", backup, Failpoint::BackupReplacing).await;
    let restored = deployment.blank();
    for step in [Failpoint::BackupFileCopied, Failpoint::BackupEntriesCopied, Failpoint::BackupRecordsCarried] {
        crash(&restored, "restore", backup, step).await;
        for command in ["init", "status"] {
            assert!(restored.refuses([command]).await.contains("run `spillway restore` again"), "{command}");
        }
        let source = deployment.at("backup").stores().await;
        let target = spillway_backends::init_standby(&restored.settings(), &source.install).await.unwrap();
        for stores in [source, target] {
            LEASE.discard(&*stores.index).await.unwrap();
        }
    }
    restored.run(["restore", backup]).await;
    assert_reads(&restored, &pastes).await;
    restored.run(["maintain"]).await;
    assert_eq!(rows(&restored, COUNTS).await, json!([[4 * VISITS, 4, 0]]));
}

/// A paste and some events that the workers have stored, and as many that are only in the log. The events have no ids,
/// so nothing would drop a second copy.
async fn add_stored_and_logged(deployment: &Deployment, producer: &Client) -> Vec<(Uploaded, String)> {
    let add = async || {
        producer.post_events((0..VISITS).map(|_| json!({ "kind": "visit" }))).await;
        let text = format!("paste {}", rand::random::<u64>());
        (Client::new(&producer.url).upload(text.clone()).await, text)
    };
    let stored = add().await;
    deployment.run(["maintain"]).await;
    vec![stored, add().await]
}

/// Records are carried a topic at a time, and `events` is the second. The caller lets the leases lapse at once.
async fn crash(deployment: &Deployment, command: &str, folder: &str, step: Failpoint) {
    let visit = if step == Failpoint::BackupRecordsCarried { 2 } else { 1 };
    let plan = format!("{}=crash@{visit}", step.name());
    let outcome = deployment.command([command, folder]).env(failpoint::VARIABLE, plan).finish().await;
    assert_eq!(outcome.status.code(), None, "{step:?}: {}", outcome.stderr);
}

async fn assert_reads(deployment: &Deployment, pastes: &[(Uploaded, String)]) {
    let node = deployment.start(["api"]).await;
    for (paste, text) in pastes {
        assert_eq!(node.read(&paste.key).await, text);
    }
    node.stop().await;
}
