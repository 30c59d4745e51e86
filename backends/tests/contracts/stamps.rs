//! Stores that belong to another install, or to a newer release, are refused.

use std::fs;

#[cfg(feature = "cluster")]
use scylla::client::session_builder::SessionBuilder;
use spillway_backends::open;
#[cfg(feature = "cluster")]
use spillway_domain::pack::{PackKind, PackName};
#[cfg(feature = "cluster")]
use spillway_domain::stores::blobs::Object;
use spillway_domain::stores::log::Topic;

use crate::assertions::{assert_says, refusal};
#[cfg(feature = "cluster")]
use crate::fixtures::{at, read_any, unique_key, unique_name};
use crate::install::TestInstall;

const NEWER_STAMP: &str = r#"{"format": 2, "more": true}"#;
const UPGRADE: &str = "has format version 2, and this Spillway knows versions up to 1";
const UPGRADE_PAST_2: &str = "has format version 3, and this Spillway knows versions up to 2";

#[tokio::test(flavor = "multi_thread")]
async fn racing_inits_of_a_folder_make_one_install() {
    let install = TestInstall::embedded();
    let (first, second) = tokio::join!(install.init(), install.init());
    assert_eq!(first.install, second.install);
    let position = first.log.append(Topic::Pastes, "one".into()).await.unwrap();
    assert!(second.log.fetch(Topic::Pastes, position).await.unwrap().is_some());
}

#[tokio::test]
async fn a_newer_folder_is_refused_untouched() {
    let install = TestInstall::embedded();
    fs::write(install.settings.data_dir.join("spillway.json"), NEWER_STAMP).unwrap();
    assert_says(&refusal(open(&install.settings).await), UPGRADE);
    assert_eq!(fs::read_dir(&install.settings.data_dir).unwrap().count(), 1);
}

#[tokio::test]
async fn a_newer_database_is_refused() {
    for (file, upgrade) in [("index/index.db", UPGRADE_PAST_2), ("log/events.db", UPGRADE)] {
        let install = TestInstall::embedded();
        drop(install.init().await);
        let db = rusqlite::Connection::open(install.settings.data_dir.join(file)).unwrap();
        let format: u32 = db.query_row("PRAGMA user_version", [], |row| row.get(0)).unwrap();
        db.execute_batch(&format!("PRAGMA user_version = {}", format + 1)).unwrap();
        assert_says(&refusal(open(&install.settings).await), &format!("{file} {upgrade}"));
    }
}

#[tokio::test]
async fn a_folder_that_lost_its_index_is_refused() {
    let install = TestInstall::embedded();
    install.init().await;
    fs::remove_dir_all(install.settings.data_dir.join("index")).unwrap();
    assert_says(&refusal(open(&install.settings).await), "has no index");
}

/// One test for all of this, since a keyspace takes seconds to make.
#[cfg(feature = "cluster")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_second_cluster_is_made_once_keeps_apart_and_is_refused_when_newer() {
    let (mut install, other) = (TestInstall::blank(), TestInstall::shared().await);
    assert_says(&refusal(open(&install.settings).await), "run `spillway init`");
    let (first, second) = tokio::join!(install.init(), install.init());
    assert_eq!(first.install, second.install);

    let (others, name) = (other.open().await, unique_name());
    others.cache.set(&name, "the other's".into(), std::time::Duration::from_secs(60)).await;
    assert_eq!(first.cache.get(&name).await, None);

    install.settings.s3.pastes_bucket = other.settings.s3.pastes_bucket;
    let (stores, foreign) = (install.open().await, format!("belongs to install {}", others.install.id));
    assert_says(&refusal(spillway_backends::init(&install.settings).await), &foreign);
    assert_says(&refusal(read_any(&stores).await), &foreign);
    assert_says(&refusal(stores.blobs.clear(Object::Single(unique_key())).await), &foreign);
    assert_says(&refusal(stores.blobs.begin(PackName::random(PackKind::Uploads, at(1), at(1))).await), &foreign);

    let cassandra = &install.settings.cassandra;
    let (username, password) = (cassandra.username.as_ref().unwrap(), &cassandra.password.as_ref().unwrap().0);
    let session =
        SessionBuilder::new().known_nodes(&cassandra.nodes).user(username, password).fetch_schema_metadata(false);
    let upgrade = format!("UPDATE {}.format SET version = 3 WHERE name = 'index'", cassandra.keyspace);
    session.build().await.unwrap().query_unpaged(upgrade, ()).await.unwrap();
    assert_says(&refusal(open(&install.settings).await), UPGRADE_PAST_2);
    assert_says(&refusal(spillway_backends::init(&install.settings).await), UPGRADE_PAST_2);
}

#[cfg(feature = "cluster")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs compose/stack"]
async fn a_bucket_that_is_missing_unstamped_or_newer_is_refused() {
    let mut install = TestInstall::shared().await;
    install.settings.s3.pastes_bucket = unique_name();
    let (stores, s3) = (install.open().await, &install.settings.s3);
    assert_says(&refusal(read_any(&stores).await), "run `spillway init`");

    let client = install.s3_client();
    client.create_bucket().bucket(&s3.pastes_bucket).send().await.unwrap();
    assert_says(&refusal(read_any(&stores).await), "spillway.json in the S3 bucket");

    let stamp = client.put_object().bucket(&s3.pastes_bucket).key("spillway.json");
    stamp.body(NEWER_STAMP.replace('2', "3").into_bytes().into()).send().await.unwrap();
    assert_says(&refusal(read_any(&stores).await), UPGRADE_PAST_2);
}
