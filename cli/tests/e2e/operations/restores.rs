//! A store that goes back in time costs no later paste.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;
use spillway_domain::stores::index::PasteState;

use super::{have_bodies, post_visits, producer};
use crate::support::{Deployment, SavedIndex, SavedLog, Stack, cassandra, until};

const PASTES: usize = 30;

on_both_profiles!(
    after_the_index_is_put_back_new_pastes_get_new_keys,
    after_the_index_is_put_back_what_was_removed_and_erased_stays_removed
);

/// From a node that is then stopped. Returns each key with its text.
async fn upload(deployment: &Deployment, count: usize) -> Vec<(String, String)> {
    let (node, mut pastes) = (deployment.start(["api"]).await, Vec::new());
    for _ in 0..count {
        let text = format!("paste {}", rand::random::<u64>());
        pastes.push((node.upload(text.clone()).await.key, text));
    }
    node.stop().await;
    pastes
}

async fn assert_stored_once(deployment: &Deployment, pastes: &[(String, String)], rows: usize) {
    deployment.run(["maintain"]).await;
    let node = deployment.with("memcached.nodes", "").start(["api"]).await;
    for (key, text) in pastes {
        assert_eq!(node.read(key).await, text);
    }
    let counts = deployment.sql("SELECT count(*) AS n, count(DISTINCT paste_id) AS ids FROM pastes").await;
    assert_eq!(counts, json!([{ "n": rows, "ids": rows }]));
}

async fn after_the_index_is_put_back_new_pastes_get_new_keys(deployment: Deployment) {
    let mut kept = upload(&deployment, 1).await;
    deployment.run(["maintain"]).await;
    let saved = SavedIndex::of(&deployment).await;
    upload(&deployment, PASTES).await;
    deployment.run(["maintain"]).await;

    // The second time Kafka is new too, so only the lake and the bucket know of the first restore's keys.
    let prefix = format!("{}new-", deployment.settings().kafka.prefix);
    let on_new_topics =
        if deployment.is_cluster() { deployment.with("kafka.prefix", prefix) } else { deployment.clone() };
    for (restores, deployment) in [(1, deployment), (2, on_new_topics)] {
        let highest = highest_id(&deployment).await;
        saved.put_back(&deployment).await;
        deployment.run(["init"]).await;
        kept.truncate(1);
        kept.extend(upload(&deployment, PASTES).await);
        assert_stored_once(&deployment, &kept, 1 + PASTES + restores * PASTES).await;
        assert_eq!(deployment.count(&format!("pastes WHERE paste_id > {highest}")).await, PASTES as u64);
    }
}

async fn after_the_index_is_put_back_what_was_removed_and_erased_stays_removed(deployment: Deployment) {
    let node = deployment.start(["api"]).await;
    let (deleted, burned) = (node.upload("deleted").await, node.upload_with("burn=true", "burned").await);
    let (kept, unread) = (node.upload("kept").await, node.upload_with("burn=true", "unread").await);
    deployment.run(["maintain"]).await;
    let saved = SavedIndex::of(&deployment).await;
    node.delete(&deleted).await.expect(204);
    node.read(&burned.key).await;
    node.read(&kept.key).await;

    node.stop().await;
    deployment.run(["maintain"]).await;

    saved.put_back(&deployment).await;
    deployment.run(["init"]).await;
    deployment.run(["maintain"]).await;
    let node = deployment.with("memcached.nodes", "").start(["api"]).await;
    let index = deployment.stores().await.index;
    assert_eq!(index.find(deployment.stored_key(&deleted.key).await).await.unwrap(), PasteState::Removed);
    for (paste, status) in [(deleted, 404), (burned, 404), (kept, 200), (unread, 200)] {
        node.get(&format!("/raw/{}", paste.key)).await.expect(status);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs faketime"]
async fn text_that_the_index_no_longer_knows_is_erased_when_it_expires_or_after_a_week() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    let known = node.upload("known").await;
    let saved = SavedIndex::of(&deployment).await;
    let (brief, lasting) = (node.upload_with("expires=1d", "brief").await, node.upload("lasting").await);
    node.stop().await;
    deployment.run(["maintain"]).await;

    saved.put_back(&deployment).await;
    for (clock, expected) in [("+0", [true; 3]), ("+6d", [true, false, true]), ("+8d", [true, false, false])] {
        deployment.command(["maintain"]).with_clock(clock).succeeds().await;
        assert_eq!(have_bodies(&deployment, [&known, &brief, &lasting]).await, expected, "{clock}");
    }
}

async fn highest_id(deployment: &Deployment) -> i64 {
    deployment.sql("SELECT max(paste_id) AS id FROM pastes").await[0]["id"].as_i64().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn no_two_copies_of_a_folder_issue_the_same_key() {
    let deployment = Deployment::embedded();
    upload(&deployment, 1).await;
    deployment.run(["backup", "backup"]).await;
    let copies = [("backup", "first"), ("backup", "second"), ("data", "third"), ("data", "fourth")];
    for (from, to) in copies {
        deployment.program("cp").args(["--archive", from, to]).succeeds().await;
    }
    let mut keys = BTreeSet::new();
    for folder in copies.map(|(_, to)| to).into_iter().chain(["data"]) {
        let pastes = upload(&deployment.with("data_dir", deployment.path(folder)), 5).await;
        assert!(pastes.into_iter().all(|(key, _)| keys.insert(key)), "{folder} issued a key again");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restart_spends_few_serial_numbers() {
    let deployment = Deployment::embedded();
    let pastes = [upload(&deployment, 1).await, upload(&deployment, 1).await].concat();
    assert_stored_once(&deployment, &pastes, 2).await;
    assert!(highest_id(&deployment).await < 1_000_000);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_log_that_went_back_and_grew_again_is_read_whole_on_one_machine() {
    go_back_and_grow(&Deployment::embedded(), None).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_log_that_went_back_and_grew_again_is_read_whole_on_a_cluster() {
    let stack = Stack::own().await;
    let deployment = Deployment::on(&stack);
    deployment.run(["init"]).await;
    go_back_and_grow(&deployment, Some(&stack)).await;
}

async fn go_back_and_grow(deployment: &Deployment, stack: Option<&Stack>) {
    let fill = async |count| {
        let node = deployment.start(["api"]).await;
        post_visits(&producer(deployment, &node).await, count).await;
        upload(deployment, count).await
    };
    let mut pastes = fill(PASTES).await;
    let saved = SavedLog::of(deployment, stack).await;
    pastes.extend(fill(PASTES).await);
    // No sweeper, which would trim the log to its end.
    let worker = deployment.start(["worker", "--only", "paste-writer,pastes,events"]).await;
    deployment.drained().await;
    worker.stop().await;

    saved.put_back(deployment).await;
    pastes.extend(fill(3 * PASTES).await);
    for flow in ["pastes", "events"] {
        assert_eq!(deployment.consumer(flow).await["lag"], 3 * PASTES, "{flow}");
    }
    deployment.run(["maintain"]).await;
    // The rows for the lost records are in no replay's way.
    deployment.run(["flow", "replay", "events"]).await;
    let visits = deployment.sql("SELECT count(*) AS n, count(DISTINCT event_id) AS ids FROM events").await;
    assert_eq!(visits, json!([{ "n": 5 * PASTES, "ids": 5 * PASTES }]));
    assert!(deployment.count("rejected WHERE cause LIKE 'lost: the log went back%'").await >= 2);
    assert_stored_once(deployment, &pastes, 5 * PASTES).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_worker_notices_a_log_that_went_back_and_grew_between_two_polls() {
    let deployment = Deployment::embedded();
    let mut pastes = upload(&deployment, 3).await;
    deployment.run(["backup", "twin"]).await;
    let worker = deployment.start(["worker", "--only", "paste-writer,pastes"]).await;
    pastes.extend(upload(&deployment, 3).await);
    deployment.drained().await;

    // No restore is quicker than this. The twin's log then stands for one that was put back and written to.
    tokio::time::sleep(Duration::from_secs(2)).await;
    let twin = deployment.with("data_dir", deployment.path("twin"));
    pastes.extend(upload(&twin, 9).await);
    SavedLog::of(&twin, None).await.put_back(&deployment).await;
    worker.logs("has lost its newest records").await;
    deployment.drained().await;
    assert_stored_once(&deployment, &pastes, 15).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs faketime"]
async fn a_snapshot_of_the_whole_machine_that_is_put_back_later_issues_no_key_again() {
    let deployment = Deployment::embedded();
    upload(&deployment, 1).await;
    let mark = deployment.settings().data_dir.join("log/serials.json");
    let (index, saved_mark) = (SavedIndex::of(&deployment).await, std::fs::read(&mark).unwrap());
    upload(&deployment, 1).await;
    deployment.run(["maintain"]).await;
    let lost = highest_id(&deployment).await;

    let mut ids = BTreeSet::new();
    for _ in 0..2 {
        index.put_back(&deployment).await;
        std::fs::write(&mark, &saved_mark).unwrap();
        std::fs::remove_dir_all(deployment.settings().data_dir.join("lake")).unwrap();
        let node = deployment.command(["api"]).with_clock("+400d").start().await;
        let made = node.post_json("/api/v1/pastes", &json!({ "text": "later" })).await.expect(201).json();
        assert!(made["paste_id"].as_i64() > Some(lost + 1_000_000) && ids.insert(made["paste_id"].as_i64()), "{made}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn putting_back_the_wrong_copy_of_the_log_and_then_a_later_one_counts_nothing_twice() {
    for between in [0, 4] {
        let deployment = Deployment::embedded();
        let node = deployment.start(["api"]).await;
        let (app, mut copies) = (producer(&deployment, &node).await, Vec::new());
        for _ in 0..3 {
            post_visits(&app, 10).await;
            copies.push(SavedLog::of(&deployment, None).await);
        }
        deployment.run(["maintain"]).await;
        for (copy, visits) in [(0, between), (1, 3)] {
            copies[copy].put_back(&deployment).await;
            let worker = deployment.start(["worker", "--only", "events"]).await;
            until("it has met the older copy", async || deployment.count("rejected").await > 0).await;
            if visits > 0 {
                post_visits(&app, visits).await;
            }
            deployment.drained().await;
            worker.stop().await;
        }
        let counts = async || deployment.sql("SELECT count(*) AS n, count(DISTINCT event_id) AS ids FROM events").await;
        let expected = json!([{ "n": 33 + between, "ids": 33 + between }]);
        assert_eq!(counts().await, expected);
        deployment.run(["flow", "replay", "events"]).await;
        assert_eq!(counts().await, expected);
    }
}

/// A quorum sees this after replication is raised, until a repair.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_missing_counter_is_not_zero_and_a_missing_secret_is_not_replaced() {
    let deployment = Deployment::cluster().await;
    let settings = deployment.settings().cassandra;
    let session = cassandra(&settings).await;
    let row =
        |name| format!("FROM {}.documents WHERE shelf = 'system' AND shard = 0 AND name = '{name}'", settings.keyspace);
    let mut pastes = upload(&deployment, 3).await;
    session.query_unpaged(format!("DELETE {}", row("leased_serials")), ()).await.unwrap();
    pastes.extend(upload(&deployment, 3).await);
    assert_stored_once(&deployment, &pastes, 6).await;

    session.query_unpaged(format!("DELETE {}", row("install")), ()).await.unwrap();
    deployment.refuses(["init"]).await;
    let found = session.query_unpaged(format!("SELECT name {}", row("install")), ()).await.unwrap();
    assert_eq!(found.into_rows_result().unwrap().rows_num(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_whose_place_a_restored_index_lacks_is_served_and_a_repair_records_it() {
    let deployment = Deployment::embedded();
    let (key, text) = upload(&deployment, 1).await.remove(0);
    let saved = SavedIndex::of(&deployment).await;
    deployment.run(["maintain"]).await;
    saved.put_back(&deployment).await;

    assert_eq!(deployment.start(["api"]).await.read(&key).await, text);
    let key = deployment.stored_key(&key).await;
    for (check, has_place) in [(&["check"][..], false), (&["check", "--repair"], true)] {
        deployment.command(check).succeeds().await;
        let state = deployment.stores().await.index.find(key).await.unwrap();
        assert!(matches!(state, PasteState::Stored(row) if row.place.is_some() == has_place));
    }
}
