//! `--as-of` and vacuum go by the times in the commits.

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::SystemTime;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use spillway_analytics::import::{Mode, Options};
use spillway_analytics::sql::{Format, QueryResources, run_analyst_query, write_results};
use spillway_analytics::upkeep;
use spillway_domain::services::sql::Query;
use spillway_domain::time::{self, Period};

use super::backdated_events::{HOUR, data_files, files_under, in_lake, redate_commit, set_modified};
use crate::fixture::Fixture;

fn hours_ago(hours: f64) -> Timestamp {
    time::now() - SignedDuration::from_secs_f64(hours * HOUR as f64)
}

fn commit(fixture: &Fixture, version: usize) -> PathBuf {
    in_lake(fixture, &format!("t/_delta_log/{version:020}.json"))
}

/// Each version of `t` holds its own number, and is dated this many hours ago.
async fn with_commits(hours: &[f64]) -> Fixture {
    let (fixture, replace) = (Fixture::new().await, Options { mode: Mode::Replace, ..Options::default() });
    for (version, &hours) in hours.iter().enumerate() {
        fixture.import("t", format!("version\n{version}\n"), &replace).await.unwrap();
        redate_commit(&commit(&fixture, version), |_| hours_ago(hours));
    }
    fixture
}

async fn version_as_of(fixture: &Fixture, hours: f64) -> Option<u64> {
    let (as_of, limits) = (Some(hours_ago(hours)), fixture.pipeline.settings.sql.clone());
    match run_analyst_query(
        &fixture.pipeline.lake,
        &Query { sql: "SELECT * FROM t".into(), as_of, ..Query::default() },
        &Default::default(),
        &QueryResources::new(limits, NonZeroUsize::MIN),
    )
    .await
    {
        Ok(rows) => {
            let mut json = Vec::new();
            write_results(rows, Format::Json, &mut json).await.unwrap();
            Some(serde_json::from_slice::<Value>(&json).unwrap()[0]["version"].as_u64().unwrap())
        }
        Err(error) => {
            assert!(error.to_string().contains("has no version as old as"), "{error}");
            None
        }
    }
}

async fn vacuum(fixture: &Fixture, hours: u64) {
    upkeep::vacuum(&fixture.pipeline.lake, Period::seconds(hours * HOUR)).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_that_changes_the_files_times_changes_neither_the_past_nor_what_vacuum_deletes() {
    for copied_at in [SystemTime::now(), SystemTime::UNIX_EPOCH] {
        let fixture = with_commits(&[40.0, 30.0, 20.0, 10.0]).await;
        set_modified(&files_under(&in_lake(&fixture, "t")), copied_at);
        assert_eq!([version_as_of(&fixture, 45.0).await, version_as_of(&fixture, 35.0).await], [None, Some(0)]);

        vacuum(&fixture, 25).await;
        assert_eq!(data_files(&fixture, "t").len(), 3);
        assert_eq!([version_as_of(&fixture, 24.0).await, version_as_of(&fixture, 15.0).await], [Some(1), Some(2)]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_that_a_wrong_clock_dated_hides_no_other_and_shows_none_early() {
    // Version 1 is dated a year ahead, 3 late, and 6 early.
    let fixture = with_commits(&[90.0, -9000.0, 70.0, 5.0, 50.0, 40.0, 99.0, 20.0]).await;
    for (hours, version) in [(95.0, None), (80.0, Some(0)), (60.0, Some(2)), (30.0, Some(6)), (0.0, Some(7))] {
        assert_eq!(version_as_of(&fixture, hours).await, version, "{hours} hours ago");
    }
    vacuum(&fixture, 60).await;
    assert_eq!((data_files(&fixture, "t").len(), version_as_of(&fixture, 59.0).await), (6, Some(2)));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_past_reaches_across_a_checkpoint_and_ends_where_the_log_was_cut() {
    let fixture = with_commits(&Vec::from_iter((0..22).map(|version| f64::from(30 - version)))).await;
    assert_eq!([version_as_of(&fixture, 12.5).await, version_as_of(&fixture, 9.5).await], [Some(17), Some(20)]);

    set_modified(&files_under(&in_lake(&fixture, "t")), SystemTime::UNIX_EPOCH);
    upkeep::vacuum(&fixture.pipeline.lake, Period::seconds(9 * HOUR + HOUR / 2)).await.unwrap();
    assert!(!commit(&fixture, 17).exists());
    assert_eq!([version_as_of(&fixture, 12.5).await, version_as_of(&fixture, 9.4).await], [None, Some(20)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn in_a_log_too_long_to_read_whole_the_very_commit_is_found() {
    const EMPTY_COMMITS: usize = 300;
    let fixture = with_commits(&[9.0, 5.0]).await;
    // Version 1 moves to the middle of commits that change nothing.
    let moved = EMPTY_COMMITS / 2 + 1;
    fs::rename(commit(&fixture, 1), commit(&fixture, moved)).unwrap();
    for version in (1..EMPTY_COMMITS).filter(|&version| version != moved) {
        let time = hours_ago(if version < moved { 8.0 } else { 1.0 }).as_millisecond();
        fs::write(commit(&fixture, version), json!({"commitInfo": {"timestamp": time}}).to_string()).unwrap();
    }
    assert_eq!([version_as_of(&fixture, 6.0).await, version_as_of(&fixture, 4.0).await], [Some(0), Some(1)]);
}
