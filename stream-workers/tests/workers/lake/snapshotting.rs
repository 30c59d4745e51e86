use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use spillway_analytics::day_of;
use spillway_analytics::snapshot::{Inventory, SnapshotName, Snapshots, verify_snapshot};
use spillway_domain::time::Period;

use super::backdated_events::{BackdatedEvents, days_ago, files_under, in_lake, like};
use crate::fixture::{Fixture, events, flow, name};

fn named(text: &str) -> SnapshotName {
    text.parse().unwrap()
}

fn contents(folder: &str) -> Vec<(Vec<u8>, PathBuf)> {
    files_under(Path::new(folder)).into_iter().map(|file| (fs::read(&file).unwrap(), file)).collect()
}

async fn listed(fixture: &Fixture) -> Vec<SnapshotName> {
    Snapshots(&fixture.pipeline.lake).list().await.unwrap().into_iter().map(|manifest| manifest.name).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_snapshot_stays_as_it_is_when_its_sources_are_gone_and_when_its_name_is_asked_for_again() {
    let fixture = Fixture::with(|settings| {
        settings.lake.history = Period(Duration::from_millis(1));
        settings.data_dir.push("a folder with spaces");
    })
    .await;
    let mut backdated = BackdatedEvents::new(&fixture).await;
    for id in ["a", "b"] {
        backdated.add(0, [like(id, 1, days_ago(0, 0))]).await;
    }
    let name = named("q1");
    let snapshots = fixture.pipeline.snapshots();
    let (one, other) = tokio::join!(snapshots.create(&name), snapshots.create(&name));
    assert!(one.is_ok() != other.is_ok(), "{one:?} and {other:?}");
    let folder = one.or(other).unwrap();
    let before = contents(&folder);
    assert_eq!(before.len(), 2 + 1);

    backdated.add(0, [like("c", 1, days_ago(0, 0))]).await;
    fixture.pipeline.upkeep().run_once().await.unwrap();
    assert!(fixture.pipeline.snapshots().create(&name).await.unwrap_err().to_string().contains("exists"));
    assert_eq!(contents(&folder), before);
    assert_eq!(verify_snapshot(&fixture.pipeline.lake, &name).await.unwrap().1, [""; 0]);

    fixture.pipeline.snapshots().remove(&name).await.unwrap();
    assert!(!Path::new(&folder).exists());
    assert!(fixture.pipeline.snapshots().remove(&name).await.unwrap_err().to_string().contains("no snapshot `q1`"));
}

#[tokio::test(flavor = "multi_thread")]
async fn verifying_names_each_file_that_is_missing_changed_or_added() {
    let fixture = Fixture::new().await;
    BackdatedEvents::new(&fixture).await.add(0, [like("a", 1, days_ago(2, 0)), like("b", 1, days_ago(1, 0))]).await;
    let folder = PathBuf::from(fixture.pipeline.snapshots().create(&named("s")).await.unwrap());
    let [moved, changed] = files_under(&folder.join("events")).try_into().unwrap();
    let added = moved.with_file_name("more.parquet");
    fs::rename(&moved, &added).unwrap();
    let mut bytes = fs::read(&changed).unwrap();
    bytes[10] ^= 1;
    fs::write(&changed, bytes).unwrap();

    let expected = [(moved, "is missing"), (added, "is not in the manifest"), (changed, "has changed")]
        .map(|(file, fault)| format!("{} {fault}", file.strip_prefix(&folder).unwrap().display()));
    assert_eq!(verify_snapshot(&fixture.pipeline.lake, &named("s")).await.unwrap().1, expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_closed_day_gets_one_daily_snapshot_of_that_day_alone_until_it_expires() {
    let mut fixture = Fixture::new().await;
    BackdatedEvents::new(&fixture).await.add(0, [40, 5, 3, 2, -1].map(|days| like("a", 1, days_ago(days, 0)))).await;
    let daily = |days| SnapshotName::daily(day_of(days_ago(days, 0)));
    fixture.pipeline.upkeep().run_once().await.unwrap();
    assert_eq!(listed(&fixture).await, [daily(5), daily(3), daily(2)]);
    for manifest in Snapshots(&fixture.pipeline.lake).list().await.unwrap() {
        assert_eq!(["events", "paste_stats"].map(|table| manifest.tables[&name(table)].rows), [1, 1]);
        assert!(manifest.tables.values().all(|table| table.last_closed_day >= manifest.name.day()));
    }

    fixture.pipeline.snapshots().remove(&daily(3)).await.unwrap();
    std::sync::Arc::make_mut(&mut fixture.pipeline.settings).lake.keep_daily_snapshots = "4d".parse().unwrap();
    fixture.pipeline.upkeep().run_once().await.unwrap();
    assert_eq!(listed(&fixture).await, [daily(2)]);
    assert!(
        fixture.pipeline.snapshots().create(&daily(3)).await.unwrap_err().to_string().contains("kept for the daily")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_day_stays_open_while_the_log_holds_a_record_of_it_or_it_is_not_recounted() {
    let fixture = Fixture::new().await;
    BackdatedEvents::new(&fixture).await.add(0, [like("a", 1, days_ago(3, 0))]).await;
    fixture.post(events(0..1)).await;
    let (log, in_three_days) = (fixture.pipeline.stores.log.as_ref(), days_ago(-3, 600));

    let inventory =
        Inventory::take(&fixture.pipeline.lake, log, &[name("events"), name("logs")], in_three_days).await.unwrap();
    let tables = inventory.summaries().await.unwrap();
    let closed = |table| tables.iter().find(|summary| summary.name == name(table)).unwrap().last_closed_day.unwrap();
    assert!(closed("events") < day_of(days_ago(0, 0)));
    assert_eq!(closed("rejected"), closed("events"));
    assert_eq!(closed("paste_stats"), day_of(days_ago(4, 0)));
    assert_eq!(closed("logs"), day_of(days_ago(-2, 0)));
}

#[tokio::test(flavor = "multi_thread")]
async fn upkeep_removes_a_snapshot_that_was_never_finished() {
    let fixture = Fixture::new().await;
    let folder = in_lake(&fixture, "snapshots/cut-off");
    fs::create_dir_all(folder.join("events")).unwrap();
    fs::write(folder.join("events/part.parquet"), "rows").unwrap();
    fixture.pipeline.upkeep().run_once().await.unwrap();
    assert!(!folder.exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_files_that_lack_a_column_are_rewritten_and_then_all_have_one_schema() {
    let fixture = Fixture::new().await;
    for (id, columns) in ["event_id", "event_id, user_id, make_array(1) AS ones"].into_iter().enumerate() {
        fixture.apply(&flow("likes", &format!("SELECT {columns} FROM events"))).await;
        fixture.post(events(id..id + 1)).await;
        let workers = fixture.start_only(&["likes", "events"]);
        fixture.caught_up("likes").await;
        fixture.caught_up("events").await;
        workers.stop().await;
    }

    let folder = PathBuf::from(fixture.pipeline.snapshots().create(&named("s")).await.unwrap());
    let files = files_under(&folder.join("likes"));
    let open = |file: &PathBuf| ParquetRecordBatchReaderBuilder::try_new(fs::File::open(file).unwrap()).unwrap();
    let [one, other] = [&files[0], &files[1]].map(open);
    assert_eq!((one.parquet_schema(), one.schema()), (other.parquet_schema(), other.schema()));
    assert!(one.schema().column_with_name("ones").is_some());
    let (manifest, faults) = verify_snapshot(&fixture.pipeline.lake, &named("s")).await.unwrap();
    assert_eq!(faults, [""; 0]);
    let on_disk = |path: &str| folder.join(path).metadata().unwrap();
    assert!(manifest.files().all(|file| on_disk(&file.path).len() == file.bytes));
    assert_eq!(manifest.files().filter(|file| on_disk(&file.path).nlink() == 1).count(), 1);
}
