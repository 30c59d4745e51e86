use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use spillway_analytics::day_of;
use spillway_analytics::snapshot::{Inventory, SnapshotName, Snapshots, verify_snapshot};
use spillway_domain::time::Period;

use super::past::{Past, days_ago, files_under, in_lake, like};
use crate::rig::{Rig, events, flow, name};

fn named(text: &str) -> SnapshotName {
    text.parse().unwrap()
}

fn contents(folder: &str) -> Vec<(Vec<u8>, PathBuf)> {
    files_under(Path::new(folder)).into_iter().map(|file| (fs::read(&file).unwrap(), file)).collect()
}

async fn listed(rig: &Rig) -> Vec<SnapshotName> {
    Snapshots(&rig.pipeline.lake).list().await.unwrap().into_iter().map(|manifest| manifest.name).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_stays_as_it_is_when_its_sources_are_gone_and_when_its_name_is_asked_for_again() {
    let rig = Rig::with(|settings| {
        settings.lake.history = Period(Duration::from_millis(1));
        settings.data_dir.push("a folder with spaces");
    })
    .await;
    let mut past = Past::new(&rig).await;
    for id in ["a", "b"] {
        past.add(0, [like(id, 1, days_ago(0, 0))]).await;
    }
    let name = named("q1");
    let (one, other) = tokio::join!(rig.pipeline.create_snapshot(&name), rig.pipeline.create_snapshot(&name));
    assert!(one.is_ok() != other.is_ok(), "{one:?} and {other:?}");
    let folder = one.or(other).unwrap();
    let before = contents(&folder);
    assert_eq!(before.len(), 2 + 1);

    past.add(0, [like("c", 1, days_ago(0, 0))]).await;
    rig.pipeline.keep_up().await.unwrap();
    assert!(rig.pipeline.create_snapshot(&name).await.unwrap_err().to_string().contains("exists"));
    assert_eq!(contents(&folder), before);
    assert_eq!(verify_snapshot(&rig.pipeline.lake, &name).await.unwrap().1, [""; 0]);

    rig.pipeline.remove_snapshot(&name).await.unwrap();
    assert!(!Path::new(&folder).exists());
    assert!(rig.pipeline.remove_snapshot(&name).await.unwrap_err().to_string().contains("no snapshot `q1`"));
}

#[tokio::test(flavor = "multi_thread")]
async fn verifying_names_each_file_that_is_missing_changed_or_added() {
    let rig = Rig::new().await;
    Past::new(&rig).await.add(0, [like("a", 1, days_ago(2, 0)), like("b", 1, days_ago(1, 0))]).await;
    let folder = PathBuf::from(rig.pipeline.create_snapshot(&named("s")).await.unwrap());
    let [moved, changed] = files_under(&folder.join("events")).try_into().unwrap();
    let added = moved.with_file_name("more.parquet");
    fs::rename(&moved, &added).unwrap();
    let mut bytes = fs::read(&changed).unwrap();
    bytes[10] ^= 1;
    fs::write(&changed, bytes).unwrap();

    let expected = [(moved, "is missing"), (added, "is not in the manifest"), (changed, "has changed")]
        .map(|(file, fault)| format!("{} {fault}", file.strip_prefix(&folder).unwrap().display()));
    assert_eq!(verify_snapshot(&rig.pipeline.lake, &named("s")).await.unwrap().1, expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_closed_day_gets_one_daily_snapshot_of_that_day_alone_until_it_expires() {
    let mut rig = Rig::new().await;
    Past::new(&rig).await.add(0, [40, 5, 3, 2, -1].map(|days| like("a", 1, days_ago(days, 0)))).await;
    let daily = |days| SnapshotName::daily(day_of(days_ago(days, 0)));
    rig.pipeline.keep_up().await.unwrap();
    assert_eq!(listed(&rig).await, [daily(5), daily(3), daily(2)]);
    for manifest in Snapshots(&rig.pipeline.lake).list().await.unwrap() {
        assert_eq!(["events", "paste_stats"].map(|table| manifest.tables[&name(table)].rows), [1, 1]);
        assert!(manifest.tables.values().all(|table| table.last_closed_day >= manifest.name.day()));
    }

    rig.pipeline.remove_snapshot(&daily(3)).await.unwrap();
    std::sync::Arc::make_mut(&mut rig.pipeline.settings).lake.keep_daily_snapshots = "4d".parse().unwrap();
    rig.pipeline.keep_up().await.unwrap();
    assert_eq!(listed(&rig).await, [daily(2)]);
    assert!(rig.pipeline.create_snapshot(&daily(3)).await.unwrap_err().to_string().contains("kept for the daily"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_day_stays_open_while_the_log_holds_a_record_of_it_or_it_is_not_recounted() {
    let rig = Rig::new().await;
    Past::new(&rig).await.add(0, [like("a", 1, days_ago(3, 0))]).await;
    rig.post(events(0..1)).await;
    let (log, in_three_days) = (rig.pipeline.stores.log.as_ref(), days_ago(-3, 600));

    let survey =
        Inventory::take(&rig.pipeline.lake, log, &[name("events"), name("logs")], in_three_days).await.unwrap();
    let tables = survey.summaries().await.unwrap();
    let closed = |table| tables.iter().find(|summary| summary.name == name(table)).unwrap().last_closed_day.unwrap();
    assert!(closed("events") < day_of(days_ago(0, 0)));
    assert_eq!(closed("rejected"), closed("events"));
    assert_eq!(closed("paste_stats"), day_of(days_ago(4, 0)));
    assert_eq!(closed("logs"), day_of(days_ago(-2, 0)));
}

#[tokio::test(flavor = "multi_thread")]
async fn upkeep_removes_a_snapshot_that_was_never_finished() {
    let rig = Rig::new().await;
    let folder = in_lake(&rig, "snapshots/cut-off");
    fs::create_dir_all(folder.join("events")).unwrap();
    fs::write(folder.join("events/part.parquet"), "rows").unwrap();
    rig.pipeline.keep_up().await.unwrap();
    assert!(!folder.exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_files_that_lack_a_column_are_rewritten_and_then_all_have_one_schema() {
    let rig = Rig::new().await;
    for (id, columns) in ["event_id", "event_id, user_id, make_array(1) AS ones"].into_iter().enumerate() {
        rig.apply(&flow("likes", &format!("SELECT {columns} FROM events"))).await;
        rig.post(events(id..id + 1)).await;
        let workers = rig.start_only(&["likes", "events"]);
        rig.caught_up("likes").await;
        rig.caught_up("events").await;
        workers.stop().await;
    }

    let folder = PathBuf::from(rig.pipeline.create_snapshot(&named("s")).await.unwrap());
    let files = files_under(&folder.join("likes"));
    let open = |file: &PathBuf| ParquetRecordBatchReaderBuilder::try_new(fs::File::open(file).unwrap()).unwrap();
    let [one, other] = [&files[0], &files[1]].map(open);
    assert_eq!((one.parquet_schema(), one.schema()), (other.parquet_schema(), other.schema()));
    assert!(one.schema().column_with_name("ones").is_some());
    let (manifest, faults) = verify_snapshot(&rig.pipeline.lake, &named("s")).await.unwrap();
    assert_eq!(faults, [""; 0]);
    let on_disk = |path: &str| folder.join(path).metadata().unwrap();
    assert!(manifest.files().all(|file| on_disk(&file.path).len() == file.bytes));
    assert_eq!(manifest.files().filter(|file| on_disk(&file.path).nlink() == 1).count(), 1);
}
