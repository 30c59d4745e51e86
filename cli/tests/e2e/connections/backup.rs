//! `spillway backup`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::time::Duration;

use spillway_domain::pack::{PackKind, PackName};
use spillway_domain::stores::blobs::Object;
use spillway_domain::stores::index::PasteState;
use spillway_domain::stores::log::Topic;
use spillway_domain::time;
use tokio::time::sleep;

use crate::support::{Client, Deployment, Uploaded, until};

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
async fn assert_restores_whole(copy: &Deployment, before: &Ledger, after: &Ledger, last: &Ledger) {
    copy.run(["maintain"]).await;
    let log = copy.stores().await.log;
    for topic in [Topic::Pastes, Topic::Events] {
        let records = log.describe(topic).await.unwrap().held[&0].end;
        let query = format!("SELECT count(*) AS n, count(DISTINCT log_offset) AS places FROM {topic}");
        assert_eq!(copy.sql(&query).await[0], serde_json::json!({"n": records, "places": records}), "{topic}");
    }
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

#[tokio::test(flavor = "multi_thread")]
async fn backups_taken_under_load_and_upkeep_restore_whole() {
    let deployment = Deployment::embedded();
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
        let first = back_up("first").await;
        let second = back_up("second").await;
        done.set(true);
        [first, second]
    };
    let (backups, (), ()) = tokio::join!(operate, keep_busy(&node, &ledger, &done), keep_busy(&node, &ledger, &done));
    node.stop().await;

    fs::remove_dir_all(deployment.settings().data_dir).unwrap();
    let last = ledger.into_inner();
    for (name, before, after) in backups {
        assert_restores_whole(&deployment.with("data_dir", deployment.path(name)), &before, &after, &last).await;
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
    let stores = deployment.stores().await;
    let backup = File::open(deployment.settings().data_dir.join("backup.lock")).unwrap();
    backup.lock().unwrap();

    let key = deployment.stored_key(&node.upload("text").await.key).await;
    let now = time::now();
    let trim_and_erase = async || {
        let erased = stores.blobs.erase(PackName::random(PackKind::Uploads, now, now), &[key].into()).await;
        [stores.log.trim(Topic::Pastes, &[(0, 1)].into()).await, erased, stores.blobs.clear(Object::Single(key)).await]
    };
    for outcome in trim_and_erase().await {
        assert!(outcome.unwrap_err().to_string().contains("while a backup runs"));
    }
    assert!(deployment.refuses(["backup", "second"]).await.contains("another backup"));
    backup.unlock().unwrap();
    assert_eq!(trim_and_erase().await, [Ok(()), Ok(()), Ok(())]);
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
    assert!(
        deployment.with("profile", "cluster").refuses(["backup", "copy"]).await.contains("for the embedded profile")
    );

    deployment.write("data/unfinished-backup", "");
    assert!(deployment.refuses(["status"]).await.contains("a backup that has not finished"));
}
