//! A backup of a data folder that is open.

use spillway_backends::{backup, open};
use spillway_domain::lifecycle::bodies::Body;
use spillway_domain::stores::index::{Collection, PasteState};
use spillway_domain::stores::log::Topic;

use crate::assertions::{assert_says, refusal};
use crate::fixtures::{packed, search};
use crate::install::TestInstall;

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_holds_every_store_but_neither_the_salts_nor_the_logs_serial_mark() {
    let (source, target) = (TestInstall::embedded(), TestInstall::embedded());
    let stores = source.init().await;
    let position = stores.log.append(Topic::Pastes, "record".into()).await.unwrap();
    let [unknown, row] = packed(&stores, ["too new", "text"]).await.try_into().unwrap();
    // As if it had come after the index was copied.
    stores.index.erase(unknown.paste.key).await.unwrap();
    assert!(stores.index.swap(Collection::Salts, "today", None, "1", None).await.unwrap());
    std::fs::write(source.settings.data_dir.join("lake/file"), "rows").unwrap();

    backup(&source.settings.data_dir, &target.settings.data_dir).await.unwrap();

    let copy = open(&target.settings).await.unwrap();
    assert_eq!(copy.install, stores.install);
    assert_eq!(copy.log.fetch(Topic::Pastes, position).await.unwrap().unwrap().payload, "record");
    assert_eq!([search(&copy, &row).await, search(&copy, &unknown).await], [Body::Sound("text".into()), Body::Erased]);
    assert_eq!(copy.index.find(row.paste.key).await.unwrap(), PasteState::Stored(row.into()));
    assert_eq!(std::fs::read(target.settings.data_dir.join("lake/file")).unwrap(), b"rows");
    assert_eq!(copy.index.get(Collection::Salts, "today").await.unwrap(), None);
    assert_eq!(copy.log.serial_mark().await.unwrap(), None);
}

#[tokio::test]
async fn a_target_that_is_not_an_empty_folder_outside_the_data_folder_is_refused() {
    let (source, other) = (TestInstall::embedded(), TestInstall::embedded());
    source.init().await;
    let (source, other) = (&source.settings.data_dir, &other.settings.data_dir);
    std::fs::write(other.join("file"), "").unwrap();
    for (target, reason) in [
        (other.clone(), "it is not empty"),
        (other.join("file"), "Not a directory"),
        (source.join("copy"), "it is inside the data folder"),
    ] {
        let expected = format!("cannot back up into {}: {reason}", target.display());
        assert_says(&refusal(backup(source, &target).await), &expected);
    }
}
