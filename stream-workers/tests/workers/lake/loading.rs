use std::fs::{self, File};
use std::io::Write;

use serde_json::json;
use spillway_analytics::sql;

use crate::fixture::{Fixture, events};

#[tokio::test(flavor = "multi_thread")]
async fn a_tables_log_is_read_again_only_where_it_has_changed() {
    let fixture = Fixture::new().await;
    let count = async || fixture.sql("SELECT count(*) FROM events").await;
    for round in 0..2 {
        fixture.post(events(round * 5..round * 5 + 5)).await;
        let workers = fixture.start_only(&["events"]);
        fixture.caught_up("events").await;
        workers.stop().await;
        assert_eq!(count().await, json!([[round * 5 + 5]]));
    }

    let first = fixture.folder.path().join("data/lake/events/_delta_log/00000000000000000000.json");
    let written_at = fs::metadata(&first).unwrap().modified().unwrap();
    let mut file = File::options().write(true).open(&first).unwrap();
    file.write_all(b"junk").and_then(|()| file.set_modified(written_at)).unwrap();
    assert_eq!(count().await, json!([[10]]));

    file.set_modified(std::time::SystemTime::now()).unwrap();
    assert!(sql::query(&fixture.pipeline.lake, "SELECT count(*) FROM events").await.is_err());
}
