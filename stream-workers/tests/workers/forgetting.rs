//! Forgetting a user beside writers, in odd tables, and after a restore; and dropping a table.

use std::time::Duration;

use bytes::Bytes;
use serde_json::json;
use spillway_analytics::import::{Mode, Options};
use spillway_analytics::upkeep::vacuum;
use spillway_domain::accounts::{Role, TableAccess, add_user, find_user};
use spillway_domain::paste::Paste;
use spillway_domain::privacy::forgetting::{Forgotten, forget_user_id};
use spillway_domain::stores::index::{Collection, PasteState};
use spillway_domain::stores::log::Topic;
use spillway_domain::time::{self, Period};
use spillway_schemas::{EventKind, EventRecord};
use spillway_stream_workers::control::erase_users::erase_users;
use spillway_stream_workers::control::manage_flows::FlowManager;

use crate::fixture::{Fixture, flow, name};

fn by(user_id: &str) -> Bytes {
    let id = format!("{:x}", rand::random::<u64>());
    EventRecord { user_id: Some(user_id), ..EventRecord::new(&id, EventKind::Like, time::now().as_microsecond()) }
        .encode()
}

impl Fixture {
    async fn forget(&self, user_id: &str) {
        forget_user_id(&self.pipeline.stores, user_id).await.unwrap();
        self.pipeline.upkeep().run_once().await.unwrap();
    }

    fn lake_files(&self, table: &str) -> Vec<std::path::PathBuf> {
        let (mut folders, mut files) = (vec![self.folder.path().join("data/lake").join(table)], Vec::new());
        while let Some(folder) = folders.pop() {
            for path in folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()) {
                if path.is_dir() { &mut folders } else { &mut files }.push(path);
            }
        }
        files
    }

    /// A name that sorts last is in a file's statistics, which are not compressed.
    fn files_naming(&self, name: &str) -> Vec<std::path::PathBuf> {
        let holds = |file: &_| String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(name);
        self.lake_files("").into_iter().filter(holds).collect()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flow_that_holds_unmasked_rows_during_a_rewrite_lands_them_masked_and_once() {
    let fixture = Fixture::with(|settings| settings.lake.commit_every = Period(Duration::from_secs(3600))).await;
    fixture.post([by("zz-ada"), by("bob")]).await;
    let workers = fixture.start_only(&["events"]);
    fixture.until("events", |status| status.workers == 1 && status.queue_records == 0).await;
    // Nothing tells when the query has run, and it is right whether or not it has.
    tokio::time::sleep(Duration::from_secs(2)).await;
    fixture.forget("zz-ada").await;
    workers.stop().await;
    fixture.pipeline.maintain().await.unwrap();

    assert_eq!(fixture.sql("SELECT left(user_id, 10) FROM events ORDER BY 1").await, json!([["bob"], ["forgotten-"]]));
    assert_eq!(fixture.files_naming("zz-ada"), [] as [std::path::PathBuf; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_requests_cost_one_rewrite_under_live_traffic_and_no_count_changes() {
    let fixture = Fixture::new().await;
    let (users, workers) = (Vec::from_iter((0..1000).map(|n| format!("zz-{n}"))), fixture.start_workers());
    fixture.post(users.iter().map(|user| by(user))).await;
    fixture.caught_up("events").await;
    for user in &users {
        forget_user_id(&fixture.pipeline.stores, user).await.unwrap();
    }
    let traffic = async {
        for user in &users[..40] {
            fixture.post([by(user), by("bob")]).await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let upkeep = fixture.pipeline.upkeep();
    tokio::join!(upkeep.run_once(), traffic).0.unwrap();
    fixture.caught_up("events").await;
    workers.stop().await;

    assert_eq!(fixture.sql("SELECT count(*), count(DISTINCT user_id) FROM events").await, json!([[1080, 1001]]));
    assert_eq!(fixture.files_naming("zz-"), [] as [std::path::PathBuf; 0]);
    let is_rewrite =
        |file: &&_| std::fs::read_to_string(file).is_ok_and(|text| text.contains(r#""operation":"UPDATE""#));
    assert!(fixture.lake_files("events").iter().filter(is_rewrite).count() <= 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_number_is_forgotten_under_any_type_or_alias_and_other_columns_keep_that_value() {
    let fixture = Fixture::new().await;
    let query = "WITH e AS (SELECT user_id AS who FROM events) \
                 SELECT CAST(who AS INT) AS n, coalesce(who, '') AS text, 40 + length(who) AS other FROM e";
    fixture.apply(&flow("copies", query)).await;
    let replace = Options { mode: Mode::Replace, ..Options::default() };
    fixture.import("whole", "user_id,age\n42,7\n7,42\n", &replace).await.unwrap();
    fixture.import("floating", "user_id\n42.0\n42.5\n", &replace).await.unwrap();
    fixture.import("emptied", "user_id\n42\n", &replace).await.unwrap();
    fixture.import("earlier", "user_id\n42\n", &replace).await.unwrap();
    fixture.import("earlier", "age\n42\n", &replace).await.unwrap();
    fixture.post([by("42")]).await;
    fixture.pipeline.maintain().await.unwrap();
    FlowManager(&fixture.pipeline.stores).remove(&name("copies")).await.unwrap();
    fixture.forget("42").await;

    let same = "SELECT n < 0, n::text = text, text = user_id, other FROM copies, events";
    assert_eq!(fixture.sql(same).await, json!([[true, true, true, 42]]));
    assert_eq!(fixture.sql("SELECT * FROM whole").await, json!([[7, 42]]));
    assert_eq!(fixture.sql("SELECT * FROM floating").await, json!([[42.5]]));
    assert_eq!(fixture.sql("SELECT * FROM emptied").await, json!([]));
    assert_eq!(fixture.sql("SELECT * FROM earlier").await, json!([[42]]));
    let is_data = |file: &&std::path::PathBuf| !file.to_str().unwrap().contains("_delta_log");
    assert_eq!(fixture.lake_files("earlier").iter().filter(is_data).count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_copy_that_a_flow_made_is_masked_and_stays_so_after_a_replay_or_a_drop() {
    let fixture = Fixture::new().await;
    fixture.import("members", "user_id\nZz-Ada\n", &Options::default()).await.unwrap();
    let query = |who| {
        format!(
            "SELECT properties->>'id' AS user_id, m.user_id AS member, lower(e.user_id) AS lowered, \
             coalesce(producer, e.user_id) AS either, {who} AS who, 'u:' || e.user_id || ':x' AS within, \
             ARRAY['x', e.user_id] AS listed FROM events e JOIN members m ON true"
        )
    };
    fixture.apply(&flow("copies", &query("producer"))).await;
    fixture.apply(&flow("copies", &query("e.user_id"))).await;
    fixture.apply(&flow("parsed", "SELECT properties->>'id' AS user_id FROM events")).await;
    let like = EventRecord::new("1", EventKind::Like, time::now().as_microsecond());
    fixture
        .post([EventRecord { user_id: Some("Zz-Ada"), properties: Some(r#"{"id": "Zz-Ada"}"#), ..like }.encode()])
        .await;
    fixture.pipeline.maintain().await.unwrap();
    fixture.pipeline.snapshots().create(&"kept".parse().unwrap()).await.unwrap();
    FlowManager(&fixture.pipeline.stores).remove(&name("copies")).await.unwrap();
    FlowManager(&fixture.pipeline.stores).drop_table(&fixture.pipeline.lake, &name("copies")).await.unwrap();
    fixture.import("copies", "n\n1\n", &Options::default()).await.unwrap();
    fixture.forget("Zz-Ada").await;
    fixture.pipeline.repairer().replay_flow(&name("parsed")).await.unwrap();

    let pseudonym = fixture.sql("SELECT user_id FROM events").await[0][0].clone();
    assert_eq!(fixture.sql("SELECT user_id FROM parsed").await[0][0], pseudonym);
    let file = std::fs::read(&fixture.lake_files("snapshots/kept/copies")[0]).unwrap();
    fixture.import("kept", file, &Options::default()).await.unwrap();
    assert_eq!(
        fixture.sql("SELECT user_id, member, lowered, either, who FROM kept").await,
        json!([vec![&pseudonym; 5]])
    );
    let within = format!("u:{}:x", pseudonym.as_str().unwrap());
    assert_eq!(fixture.sql("SELECT within, listed FROM kept").await, json!([[within, ["x", pseudonym]]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_table_is_named_and_holds_up_no_other_and_a_killed_import_keeps_no_name() {
    let (fixture, options) = (Fixture::new().await, Options::default());
    for table in ["damaged", "killed", "whole", "unnamed"] {
        fixture
            .import(table, if table == "unnamed" { "user_id\nbob\n" } else { "user_id\nzz-ada\n" }, &options)
            .await
            .unwrap();
    }
    let lake = fixture.folder.path().join("data/lake");
    std::fs::write(lake.join("damaged/_delta_log/00000000000000000000.json"), "{").unwrap();
    std::fs::remove_dir_all(lake.join("killed/_delta_log")).unwrap();
    std::fs::write(lake.join("unnamed/.draft-being-written"), "PAR1").unwrap();
    forget_user_id(&fixture.pipeline.stores, "zz-ada").await.unwrap();

    assert!(fixture.pipeline.upkeep().run_once().await.unwrap_err().to_string().contains("`damaged`"));
    assert!(fixture.files_naming("zz-ada").iter().all(|file| file.starts_with(lake.join("damaged"))));
    assert_eq!(fixture.lake_files("unnamed/_delta_log").len(), 1, "its history is as it was");
    FlowManager(&fixture.pipeline.stores).drop_table(&fixture.pipeline.lake, &name("damaged")).await.unwrap();
    fixture.pipeline.upkeep().run_once().await.unwrap();
    assert_eq!(fixture.pipeline.monitor().status().await.unwrap().users_to_forget, Some(0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_name_that_only_the_statistics_of_a_vacuumed_file_hold_goes_too() {
    let (fixture, replace) = (Fixture::new().await, Options { mode: Mode::Replace, ..Options::default() });
    fixture.import("t", "user_id\nzz-ada\n", &replace).await.unwrap();
    fixture.import("t", "user_id\nbob\n", &replace).await.unwrap();
    vacuum(&fixture.pipeline.lake, Period(Duration::from_nanos(1))).await.unwrap();
    assert_eq!(fixture.files_naming("zz-ada").len(), 1);
    fixture.forget("zz-ada").await;
    assert_eq!(fixture.files_naming("zz-ada").len(), 0);

    fixture.import("t", "user_id\neve\n", &Options { mode: Mode::Append, ..Options::default() }).await.unwrap();
    vacuum(&fixture.pipeline.lake, Period(Duration::from_nanos(1))).await.unwrap();
    assert_eq!(fixture.sql("SELECT * FROM t ORDER BY 1").await, json!([["bob"], ["eve"]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_named_read_that_the_last_release_logged_lands_unlinked_from_its_browser() {
    let (fixture, visitor) = (Fixture::new().await, "0123456789abcdef".repeat(2));
    let read = |(id, user_id)| {
        let read = EventRecord::new(id, EventKind::Read, time::now().as_microsecond());
        EventRecord { user_id, visitor: Some(&visitor), agent: Some("rare"), referrer_host: Some("a.example"), ..read }
            .encode()
    };
    fixture.post([("1", None), ("2", Some("ada")), ("3", Some("ada"))].map(read)).await;
    fixture.pipeline.maintain().await.unwrap();

    let query = "SELECT user_id, count(DISTINCT visitor), min(left(visitor, 1)), count(agent), count(referrer_host) \
                 FROM events GROUP BY 1 ORDER BY 1";
    assert_eq!(fixture.sql(query).await, json!([["ada", 1, "u", 0, 0], [null, 1, "0", 1, 1]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_leads_from_a_forgotten_user_to_their_traits_or_their_other_ids() {
    let fixture = Fixture::new().await;
    let event = |(id, kind, user_id, target)| {
        let (anonymous_id, context) = (Some("cookie"), Some(r#"{"traits": 1}"#));
        let blank = EventRecord::new(id, kind, time::now().as_microsecond());
        EventRecord { user_id: Some(user_id), target, anonymous_id, context, ..blank }.encode()
    };
    let events = [
        ("1", EventKind::Track, "ann", None),
        ("2", EventKind::Alias, "ann", Some("cookie")),
        ("3", EventKind::Alias, "bo", Some("ann")),
        ("4", EventKind::Follow, "bo", Some("ann")),
    ];
    fixture.post(events.map(event)).await;
    fixture.pipeline.maintain().await.unwrap();
    fixture.forget("ann").await;

    let left = "SELECT anonymous_id, left(target, 9), context IS NOT NULL FROM events ORDER BY event_id";
    let expected = json!([
        [null, null, false],
        [null, null, false],
        ["cookie", "forgotten", false],
        ["cookie", "forgotten", true]
    ]);
    assert_eq!(fixture.sql(left).await, expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lake_that_is_put_back_is_rewritten_again() {
    let fixture = Fixture::new().await;
    fixture.post([by("zz-ada")]).await;
    fixture.pipeline.maintain().await.unwrap();
    let shell =
        |line| std::process::Command::new("sh").args(["-c", line]).current_dir(&fixture.folder).status().unwrap();
    assert!(shell("cp -a data/lake saved").success());
    fixture.forget("zz-ada").await;
    assert!(shell("rm -r data/lake && mv saved data/lake").success());

    assert_eq!(fixture.pipeline.monitor().status().await.unwrap().users_to_forget, Some(1));
    fixture.pipeline.upkeep().run_once().await.unwrap();
    assert_eq!(fixture.files_naming("zz-ada").len(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_leaves_the_list_once_it_is_done_and_the_log_is_a_day_past_it() {
    let fixture = Fixture::new().await;
    let (stores, index) = (&fixture.pipeline.stores, &fixture.pipeline.stores.index);
    fixture.forget("old").await;
    let (entry, document) = index.all(Collection::Forgotten).await.unwrap().pop().unwrap();
    let mut older: serde_json::Value = serde_json::from_str(&document).unwrap();
    older["requests"][0]["until"] = json!(Period::seconds(25 * 3600).before(time::now()));
    assert!(index.swap(Collection::Forgotten, &entry, Some(&document), &older.to_string(), None).await.unwrap());
    fixture.forget("new").await;
    fixture.pipeline.upkeep().run_once().await.unwrap();

    let list = Forgotten::load(stores).await.unwrap();
    assert_eq!(["old", "new"].map(|name| list.requests_for(name).len()), [0, 1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paste_whose_upload_crashed_does_not_outlive_its_erased_owner() {
    let fixture = Fixture::new().await;
    let (stores, ada) = (&fixture.pipeline.stores, "ada".parse().unwrap());
    add_user(&*stores.index, Clone::clone(&ada), Role::User, TableAccess::All).await.unwrap();
    let anonymous = fixture.append_paste(1, b"text", None).await.paste;
    let owned = Paste { id: 2, key: "Own3dK3".parse().unwrap(), owner: Some(Clone::clone(&ada)), ..anonymous.clone() };
    stores.log.append(Topic::Pastes, owned.encode(Bytes::from_static(b"text"))).await.unwrap();
    erase_users(&fixture.pipeline.stores, &[find_user(&*stores.index, &ada).await.unwrap().unwrap()]).await.unwrap();
    fixture.pipeline.maintain().await.unwrap();

    assert_eq!(stores.index.find(owned.key).await.unwrap(), PasteState::Removed);
    assert!(matches!(stores.index.find(anonymous.key).await.unwrap(), PasteState::Stored(_)));
    assert_eq!(
        fixture.sql("SELECT left(owner, 10) FROM pastes ORDER BY paste_id").await,
        json!([[null], ["forgotten-"]])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_is_dropped_with_its_history_unless_a_flow_needs_it() {
    let fixture = Fixture::new().await;
    fixture.import("regions", "user_id,region\nada,north\n", &Options::default()).await.unwrap();
    fixture.apply(&flow("joined", "SELECT region FROM events JOIN regions USING (user_id)")).await;
    let drop = async |table| {
        FlowManager(&fixture.pipeline.stores)
            .drop_table(&fixture.pipeline.lake, &name(table))
            .await
            .map_err(|error| error.to_string())
    };
    for (table, cause) in [("events", "own tables"), ("joined", "writes"), ("regions", "joins"), ("region", "no table")]
    {
        assert!(drop(table).await.unwrap_err().contains(cause), "{table}");
    }
    FlowManager(&fixture.pipeline.stores).remove(&name("joined")).await.unwrap();
    for table in ["joined", "regions"] {
        drop(table).await.unwrap();
        assert!(!fixture.folder.path().join("data/lake").join(table).exists());
    }
    fixture.import("joined", "n\n1\n", &Options::default()).await.unwrap();
}
