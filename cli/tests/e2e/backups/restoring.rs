//! `spillway restore`: later passes, checksums, and the stores that it refuses.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;
use spillway_domain::runtime::failpoint::{self, Failpoint};
use spillway_domain::stores::log::Topic;

use super::files_in;
use crate::flows::rows;
use crate::support::{Contents, Deployment, SavedLog, until};

const FLOW: &str = r#"flows.mine = { from = "earliest", query = "SELECT target FROM events" }"#;

on_both_profiles!(later_passes_copy_what_changed_and_remove_what_is_erased_until_the_copy_is_used);

async fn later_passes_copy_what_changed_and_remove_what_is_erased_until_the_copy_is_used(deployment: Deployment) {
    let (node, restored, backup) = (deployment.start(["api"]).await, deployment.blank(), &deployment.backup_path());
    let key = deployment.add_user("gone-user", "user").await;
    let owned = node.signed_in(&key).upload_with("title=gone-title&visibility=public", "gone-text").await;
    let kept = node.upload_with("expires=1y", "kept").await;
    deployment.run(["import", &deployment.write("rows.csv", "name\ngone-row\n"), "--table", "imported"]).await;
    deployment.run(["maintain"]).await;
    let pass = async || {
        let outcomes = [
            deployment.command(["backup", backup]).finish().await,
            restored.command(["restore", backup]).finish().await,
        ];
        assert!(outcomes.iter().all(|outcome| outcome.status.success()), "{outcomes:?}");
        outcomes.map(|outcome| outcome.stderr)
    };
    assert!(pass().await.iter().all(|said| said.contains("2 packs, 2 of")));

    let inodes =
        || files_in(deployment.path("backup/blobs/packs")).iter().map(|it| it.metadata().unwrap().ino()).collect();
    let before: Vec<_> = inodes();
    for said in pass().await {
        let copied_nothing = ["files, 0 of", "entries, 0 of", "log: 0 new", "2 packs, 0 of"];
        assert!(copied_nothing.iter().all(|line| said.contains(line)), "{said}");
    }
    assert_eq!(inodes(), before);

    deployment.run(["user", "erase", "gone-user", "--yes"]).await;
    deployment.run(["tables", "drop", "imported", "--yes"]).await;
    deployment.run(["maintain"]).await;
    assert!(pass().await.iter().all(|said| said.contains("2 packs, 1 of")));
    for copy in [&deployment.at("backup"), &restored] {
        let contents = Contents::of(copy).await;
        for text in ["gone-user", "gone-title", "gone-text", "gone-row"] {
            // Only the log's retention takes a user's name from their events.
            assert_eq!(
                Vec::from_iter(contents.holding(text).into_iter().filter(|it| *it != "log/events.db")),
                [""; 0],
                "{text}"
            );
        }
    }

    let serving = restored.start(["api"]).await;
    assert_eq!(serving.read(&kept.key).await, "kept");
    serving.get(&format!("/raw/{}", owned.key)).await.expect(404);
    serving.signed_in(&key).get("/api/v1/account").await.expect(401);
    let new = serving.upload("new").await;
    assert!(restored.refuses(["restore", backup]).await.contains("these stores are in use"));
    assert!(deployment.refuses(["restore", backup]).await.contains("these stores are in use"));
    assert_eq!(serving.read(&new.key).await, "new");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restore_refuses_what_is_no_backup_and_stores_that_are_not_empty() {
    let (deployment, other) = (Deployment::empty().await, Deployment::empty().await);
    let backup = &deployment.backup_path();
    for folder in [backup, "."] {
        assert!(Deployment::embedded().refuses(["restore", folder]).await.contains("there is no backup in"));
    }
    deployment.run(["backup", backup]).await;
    assert!(other.refuses(["restore", backup]).await.contains("in use by install"));
    assert!(deployment.at("backup").refuses(["restore", backup]).await.contains("is a backup"));
    assert!(other.refuses(["backup", backup]).await.contains("another install"));
    let restored = Deployment::embedded();
    fs::create_dir_all(restored.path("data/lake/mine")).unwrap();
    let mine = restored.write("data/lake/mine/notes.txt", "mine");
    assert!(restored.refuses(["restore", backup]).await.contains("the lake must be empty"));
    fs::remove_file(mine).unwrap();
    restored.run(["restore", backup]).await;
    assert!(restored.refuses(["status"]).await.contains("not in use yet"));
    restored.run(["flow", "apply", "--dry-run", &restored.write("flows.toml", FLOW)]).await;
    restored.run(["restore", backup]).await;
    assert!(restored.refuses(["backup", backup]).await.contains("other stores of this install"));
    deployment.at("backup").start(["api"]).await.stop().await;
    assert!(deployment.refuses(["backup", backup]).await.contains("it has been in use"));
}

#[tokio::test(flavor = "multi_thread")]
async fn damage_is_named_and_never_takes_the_place_of_a_sound_backup() {
    let deployment = Deployment::embedded();
    let (node, backup) = (deployment.start(["api"]).await, &deployment.backup_path());
    let paste = node.upload("text").await;
    node.read(&paste.key).await;
    node.stop().await;
    deployment.run(["maintain"]).await;
    deployment.run(["backup", backup]).await;
    let flip_last_byte = |folder| {
        let file = files_in(deployment.path(folder)).pop().unwrap();
        let mut bytes = fs::read(&file).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(&file, bytes).unwrap();
        file
    };

    flip_last_byte("data/blobs/packs");
    flip_last_byte("data/lake/pastes");
    fs::remove_dir_all(deployment.path("data/lake/events")).unwrap();
    for _ in 0..2 {
        let refusal = deployment.refuses(["backup", backup]).await;
        let faults = ["is kept", "does not match its checksum", ".parquet has changed", "`events` has gone back"];
        assert!(faults.iter().all(|fault| refusal.contains(fault)), "{refusal}");
    }
    let restored = deployment.blank();
    restored.run(["restore", backup]).await;
    assert_eq!(restored.start(["api"]).await.read(&paste.key).await, "text");

    let (restored, rotten) = (deployment.blank(), flip_last_byte("backup/lake/pastes"));
    assert!(restored.refuses(["restore", backup]).await.contains(".parquet does not match its checksum"));
    fs::remove_file(rotten).unwrap();
    flip_last_byte("backup/blobs/packs");
    let refusal = restored.refuses(["restore", backup]).await;
    assert!(
        ["is restored", "has lost lake/pastes/", "the body of paste"].iter().all(|it| refusal.contains(it)),
        "{refusal}"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs faketime"]
async fn a_restore_carries_the_unread_records_and_the_hour_before_them() {
    let (deployment, restored) = (Deployment::embedded(), Deployment::embedded());
    let key = deployment.add_user("shop", "producer").await;
    let post = async |deployment: &Deployment, clock, id: u32| {
        let node = deployment.command(["api"]).with_clock(clock).start().await;
        node.signed_in(&key).post_events([json!({ "kind": "visit", "event_id": id, "target": id })]).await;
        node.stop().await;
    };
    post(&deployment, "-300m", 1).await;
    post(&deployment, "-150m", 2).await;
    deployment.run(["maintain"]).await;
    post(&deployment, "-130m", 2).await;
    post(&deployment, "-20m", 3).await;
    deployment.run(["backup", "backup"]).await;
    restored.run(["restore", &deployment.backup_path()]).await;
    assert_eq!(restored.stores().await.log.describe(Topic::Events).await.unwrap().held[&0], 0..3);

    post(&restored, "+0m", 3).await;
    restored.run(["maintain"]).await;
    restored.run(["flow", "replay", "events"]).await;
    let ages = "SELECT target, CAST(floor(extract(epoch FROM now() - received_at) / 600) AS INT) AS tens FROM events ORDER BY 1";
    assert_eq!(rows(&restored, ages).await, json!([["1", 30], ["2", 15], ["3", 2]]));
    assert_eq!(restored.count("rejected").await, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_that_was_rejected_just_before_a_backup_is_not_rejected_again() {
    let (deployment, restored) = (Deployment::embedded(), Deployment::embedded());
    let producer = deployment.start(["api"]).await;
    let events = json!([{ "kind": "visit" }, { "kind": "poke" }]);
    producer
        .signed_in(&deployment.add_user("shop", "producer").await)
        .post_json("/api/v1/events", &events)
        .await
        .expect(202);
    let crash = format!("{}=crash", Failpoint::CommitRejectsLanded.name());
    deployment.command(["worker", "--only", "events"]).env(failpoint::VARIABLE, crash).finish().await;
    deployment.run(["backup", "backup"]).await;
    restored.run(["restore", &deployment.backup_path()]).await;

    let counts = "SELECT count(*) AS a, (SELECT count(*) FROM rejected) AS b FROM events";
    assert_eq!(rows(&restored, counts).await, json!([[0, 1]]));
    for command in [&["maintain"][..], &["flow", "replay", "events"]] {
        restored.run(command).await;
        assert_eq!(rows(&restored, counts).await, json!([[1, 1]]), "{command:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs faketime"]
async fn a_removed_flow_goes_on_after_a_restore_or_notes_what_it_has_lost() {
    let deployment = Deployment::embedded();
    let (key, flow) = (deployment.add_user("shop", "producer").await, deployment.write("flows.toml", FLOW));
    let post = async |clock| {
        let node = deployment.command(["api"]).with_clock(clock).start().await;
        node.signed_in(&key).post_events([json!({ "kind": "visit" })]).await;
        node.stop().await;
        deployment.run(["maintain"]).await;
    };
    deployment.run(["flow", "apply", &flow]).await;
    post("-9h").await;
    deployment.run(["flow", "rm", "mine"]).await;
    post("-7h").await;
    post("-5h").await;
    for (retention, expected) in [("7d", [3, 0]), ("1ms", [1, 1])] {
        deployment.with("log.retention", retention).run(["maintain"]).await;
        deployment.run(["backup", "backup"]).await;
        let restored = deployment.blank();
        for command in [&["restore", &deployment.backup_path()][..], &["flow", "apply", &flow], &["maintain"]] {
            restored.run(command).await;
        }
        // With nothing to read, only a worker gives the flow a turn.
        let _worker = restored.start(["worker"]).await;
        let counts = async || [restored.count("mine").await, restored.count("rejected").await];
        until(retention, async || counts().await == expected).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flow_whose_log_went_back_before_a_backup_reads_the_records_that_reused_its_offsets() {
    let (deployment, restored) = (Deployment::embedded(), Deployment::embedded());
    let key = deployment.add_user("shop", "producer").await;
    let post = async |targets: &[&str]| {
        let node = deployment.start(["api"]).await;
        node.signed_in(&key).post_events(targets.iter().map(|it| json!({ "kind": "visit", "target": it }))).await;
        node.stop().await;
    };
    post(&["kept"]).await;
    let saved = SavedLog::of(&deployment, None).await;
    post(&["lost"]).await;
    deployment.run(["maintain"]).await;
    saved.put_back(&deployment).await;
    post(&["reused", "unread"]).await;
    let between = Deployment::embedded();
    for (from, to) in [(&deployment, &between), (&between, &restored)] {
        from.run(["backup", "backup"]).await;
        to.run(["restore", &from.backup_path()]).await;
    }

    for command in [&["maintain"][..], &["flow", "replay", "events"]] {
        restored.run(command).await;
        let targets = rows(&restored, "SELECT target FROM events ORDER BY 1").await;
        assert_eq!(targets, json!([["kept"], ["lost"], ["reused"], ["unread"]]), "{command:?}");
    }
}
