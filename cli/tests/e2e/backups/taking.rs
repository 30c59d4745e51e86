//! `spillway backup`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use spillway_domain::runtime::failpoint::{self, Failpoint};
use spillway_domain::stores::index::PasteState;
use spillway_domain::stores::log::Topic;
use spillway_stream_workers::coordination::with_backup_lease;
use tokio::time::sleep;

use crate::support::{Client, Contents, Deployment, Uploaded, until};

/// Leaves most of a small machine to the backup.
const PACE: Duration = Duration::from_millis(50);
/// How many uploads later every second paste is deleted: by then its body has left the log.
const DELETE_AFTER: usize = 30;

/// Every paste whose upload was acknowledged, by key.
type Ledger = BTreeMap<String, Entry>;

#[derive(Clone)]
struct Entry {
    text: String,
    fate: Fate,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Kept,
    BeingDeleted,
    Deleted,
}

async fn keep_busy(node: &Client, ledger: &RefCell<Ledger>, done: &Cell<bool>) {
    let mut made: Vec<Uploaded> = Vec::new();
    while !done.get() {
        let text = format!("paste {} ", rand::random::<u64>()).repeat(200);
        let paste = node.upload(text.clone()).await;
        node.read(&paste.key).await;
        ledger.borrow_mut().insert(paste.key.clone(), Entry { text, fate: Fate::Kept });
        made.push(paste);
        if let Some(old) = made.len().checked_sub(DELETE_AFTER).filter(|old| old % 2 == 0).map(|old| &made[old]) {
            let note = |fate| ledger.borrow_mut().get_mut(&old.key).unwrap().fate = fate;
            note(Fate::BeingDeleted);
            node.delete(old).await.expect(204);
            note(Fate::Deleted);
        }
        sleep(PACE).await;
    }
}

/// `before` and `after` are the ledger as the backup began and ended, and `last` is what the original went on to.
async fn assert_restores_whole(copy: &Deployment, is_exact: bool, before: &Ledger, after: &Ledger, last: &Ledger) {
    copy.run(["maintain"]).await;
    let log = copy.stores().await.log;
    for (topic, id) in [(Topic::Pastes, "paste_id"), (Topic::Events, "event_id")] {
        let rows = &copy.sql(&format!("SELECT count(*) AS n, count(DISTINCT {id}) AS ids FROM {topic}")).await[0];
        assert_eq!(rows["n"], rows["ids"], "{topic}");
        // A cluster's log is carried from its first record that is needed.
        assert!(!is_exact || rows["n"] == log.describe(topic).await.unwrap().held[&0].end, "{topic}");
    }
    assert!(copy.count("pastes").await >= before.len() as u64);
    assert_eq!(copy.count("rejected").await, 0);
    let reads = "SELECT sum(reads) = (SELECT count(*) FROM events WHERE kind = 'read') AS agree FROM paste_stats";
    assert_eq!(copy.sql(reads).await[0]["agree"], true);

    let node = copy.start(["api"]).await;
    for (key, Entry { text, .. }) in last {
        let allowed: &[u16] = match before.get(key).map(|entry| entry.fate) {
            Some(Fate::Deleted) => &[404],
            Some(_) if after[key].fate == Fate::Kept => &[200],
            _ => &[200, 404],
        };
        let reply = node.get(&format!("/raw/{key}")).await;
        assert!(allowed.contains(&reply.status), "{key} got {}, not {allowed:?}", reply.status);
        assert!(reply.status == 404 || reply.body == text, "{key} has another text");
    }
    let new = node.upload("after the restore").await;
    assert_eq!(node.read(&new.key).await, "after the restore");
}

on_both_profiles!(backups_taken_under_load_and_upkeep_restore_whole);

async fn backups_taken_under_load_and_upkeep_restore_whole(deployment: Deployment) {
    let hurried = ["pastes.erase_within", "log.retention", "lake.rollup_every", "lake.upkeep_every", "lake.history"];
    let hurried =
        hurried.iter().fold(deployment.with("lake.commit_every", "1s"), |deployment, key| deployment.with(key, "2s"));
    // A few commits fill a file this small, so compaction is always due.
    let node = hurried.with("lake.file_size", "24KiB").start(["up"]).await;
    let (ledger, done) = (RefCell::new(Ledger::new()), Cell::new(false));
    let back_up = async |name: &'static str| {
        let before = ledger.borrow().clone();
        assert_eq!(deployment.run(["backup", name]).await.trim_end(), name);
        (name, before, ledger.borrow().clone())
    };
    let operate = async {
        let log = deployment.stores().await.log;
        until("pastes are being deleted", async || ledger.borrow().values().any(|it| it.fate == Fate::Deleted)).await;
        until("the log is being trimmed", async || log.describe(Topic::Events).await.unwrap().held[&0].start > 0).await;
        let (_, before, after) = back_up("second").await;
        deployment.program("cp").args(["--archive", "second", "first"]).succeeds().await;
        let (first, second) = (("first", before, after), back_up("second").await);
        done.set(true);
        [first, second]
    };
    let (backups, (), ()) = tokio::join!(operate, keep_busy(&node, &ledger, &done), keep_busy(&node, &ledger, &done));
    node.stop().await;

    fs::rename(deployment.settings().data_dir, deployment.path("lost")).ok();
    let last = ledger.into_inner();
    for (name, before, after) in backups {
        assert_restores_whole(&deployment.at(name), !deployment.is_cluster(), &before, &after, &last).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_folder_reissues_no_key_that_was_made_after_its_backup() {
    let deployment = Deployment::embedded();
    deployment.run(["init"]).await;
    deployment.run(["backup", "copy"]).await;
    let lost = deployment.start(["api"]).await.upload("lost with the disk").await;

    let restored = deployment.with("data_dir", deployment.path("copy"));
    restored.start(["api"]).await.upload("someone else's").await;
    assert_eq!(
        restored.stores().await.index.find(restored.stored_key(&lost.key).await).await.unwrap(),
        PasteState::Unknown
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_backup_holds_off_trims_and_erasures_but_not_uploads() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    let paste = node.upload("the deleted text").await;
    let stall = format!("{}=stall", Failpoint::BackupFileCopied.name());
    let mut backup = deployment.command(["backup", "copy"]).env(failpoint::VARIABLE, stall).spawn();
    until("it stalls", async || backup.is_stalled()).await;
    assert!(deployment.refuses(["backup", "copy"]).await.contains("another backup"));
    backup.signal("CONT");
    assert!(backup.finish().await.status.success());

    let stores = deployment.stores().await;
    let while_held = async {
        node.delete(&paste).await.expect(204);
        node.upload("new").await;
        assert!(deployment.refuses(["maintain"]).await.contains("while a backup runs"));
        let contents = Contents::of(&deployment).await;
        assert!(contents.holding("the deleted text").iter().any(|place| place.starts_with("log/")));
    };
    with_backup_lease(&stores, while_held).await.unwrap();
    deployment.run(["maintain"]).await;
    assert_eq!(Contents::of(&deployment).await.holding("the deleted text"), [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_that_cannot_be_whole_is_refused() {
    let deployment = Deployment::embedded();
    assert!(deployment.refuses(["backup", "copy"]).await.contains("there is no install in"));
    assert!(!deployment.path("copy").exists() && !deployment.path("data").exists());

    deployment.run(["init"]).await;
    deployment.write("file", "mine");
    for (target, cause) in [(".", "not empty"), ("file", "Not a directory"), ("data/a/b", "inside the data folder")] {
        let refusal = deployment.refuses(["backup", target]).await;
        assert!(refusal.contains(cause), "{refusal}");
    }

    deployment.write("data/unfinished-backup", "");
    assert!(deployment.refuses(["status"]).await.contains("a backup that has not finished"));
}
