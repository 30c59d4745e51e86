use std::fs;
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use object_store::{ObjectStore, ObjectStoreExt};
use serde_json::{Value, json};
use spillway_domain::stores::log::Topic;

use super::{apply, post_logs, start_with_producer};
use crate::support::{Client, Contents, Deployment, Process, bucket, lock_database, until};

const COMMITS: u64 = 3;
const LINES: u64 = 10 * COMMITS;

async fn post_ten(producer: &Client) {
    post_logs(producer, (0..10).map(|number| json!({ "message": format!("line {number}") }))).await;
}

/// `logs` and its flow `copy` have a file from each of a few commits, and a paste has been read. Nothing runs.
async fn filled(deployment: Deployment) -> (Deployment, String) {
    apply(&deployment, [("copy", "SELECT date, message FROM logs")]).await;
    let (node, producer) = start_with_producer(&deployment, "api").await;
    let key = node.upload("kept").await.key;
    node.read(&key).await;
    let worker = deployment.start(["worker", "--only", "paste-writer,pastes,events,logs,copy"]).await;
    for _ in 0..COMMITS {
        post_ten(&producer).await;
        deployment.drained().await;
    }
    tokio::join!(node.stop(), worker.stop());
    (deployment, key)
}

/// In order of their names.
fn files(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut found: Vec<PathBuf> =
        entries.flat_map(|path| if path.is_dir() { files(&path, ending) } else { vec![path] }).collect();
    found.retain(|path| path.to_str().unwrap().ends_with(ending));
    found.sort();
    found
}

fn commits(deployment: &Deployment, table: &str) -> Vec<PathBuf> {
    files(&deployment.path("data/lake").join(table).join("_delta_log"), ".json")
}

fn data_files(deployment: &Deployment, table: &str) -> Vec<PathBuf> {
    let mut found = files(&deployment.path("data/lake").join(table), ".parquet");
    found.retain(|path| !path.parent().unwrap().ends_with("_delta_log"));
    found
}

#[derive(Debug, Clone, Copy)]
enum Harm {
    Truncated,
    Emptied,
    Deleted,
    Scrambled,
}

impl Harm {
    /// Returns the file's name.
    fn to(self, file: &Path) -> String {
        let mut bytes = fs::read(file).unwrap();
        // A snapshot or a backup may have a link to the same file.
        fs::remove_file(file).unwrap();
        match self {
            Self::Truncated => bytes.truncate(bytes.len() - 20),
            Self::Emptied => bytes.clear(),
            Self::Scrambled => bytes[4..200].fill(0xff),
            Self::Deleted => {}
        }
        if !matches!(self, Self::Deleted) {
            fs::write(file, bytes).unwrap();
        }
        file.file_name().unwrap().to_str().unwrap().to_owned()
    }
}

async fn assert_whole(deployment: &Deployment, table: &str, rows: u64) {
    let counts = deployment
        .sql(&format!("SELECT count(*) AS n, count(DISTINCT (log_partition, log_offset)) AS places FROM {table}"))
        .await;
    assert_eq!(counts, json!([{ "n": rows, "places": rows }]), "{table}");
}

/// The faults that `check` lists, which must be a reason for it to fail.
async fn faults(deployment: &Deployment, flags: &[&str]) -> String {
    let outcome = deployment.command(["check"]).args(flags).capped().finish().await;
    assert_eq!(outcome.status.code(), Some(1), "{}", outcome.stderr);
    String::from_utf8(outcome.stdout).unwrap()
}

async fn counted(deployment: &Deployment) -> u64 {
    deployment.sql("SELECT sum(reads) AS n FROM paste_stats").await[0]["n"].as_u64().unwrap_or(0)
}

async fn start(deployment: &Deployment) -> (Process, Client) {
    start_with_producer(deployment, "up").await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_truncated_commit_stops_its_own_table_alone_and_is_repaired_beside_live_traffic() {
    let (deployment, key) = filled(Deployment::embedded()).await;
    let name = Harm::Truncated.to(commits(&deployment, "logs").last().unwrap());

    let (node, producer) = start(&deployment).await;
    assert_eq!(node.read(&key).await, "kept");
    post_ten(&producer).await;
    until("other tables go on", async || {
        deployment.count("events").await == 2 && deployment.count("copy").await == LINES + 10
    })
    .await;
    assert!(deployment.refuses(["sql", "SELECT count(*) FROM logs"]).await.contains(&name));
    let analyst = node.signed_in(&deployment.add_user("ana", "analyst").await);
    let reply = analyst.post_json("/api/v1/sql", &json!({ "query": "SELECT * FROM logs" })).await.expect(500);
    assert!(reply.text().contains("`logs` is damaged"), "{}", reply.text());
    assert_eq!(Deployment::store(&deployment.status_names(&name).await, "lake")["state"], "damaged");
    assert_eq!(deployment.consumer("logs").await["state"], "failed");
    assert!(faults(&deployment, &[]).await.contains(&format!("logs/_delta_log/{name} cannot be read")));

    assert!(deployment.run(["check", "--repair"]).await.contains("Repaired: 1."));
    deployment.drained().await;
    assert_whole(&deployment, "logs", LINES + 10).await;
    deployment.run(["check"]).await;
    until("`status` has no problem", async || deployment.status().await["problems"] == json!([])).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn any_harm_to_any_file_of_a_flows_table_is_found_and_repaired() {
    let (original, _) = filled(Deployment::embedded()).await;
    type Choice = fn(&Deployment, &str) -> PathBuf;
    let first_commit: Choice = |deployment, table| commits(deployment, table).remove(0);
    let middle_commit: Choice = |deployment, table| commits(deployment, table).into_iter().nth_back(1).unwrap();
    let last_commit: Choice = |deployment, table| commits(deployment, table).pop().unwrap();
    let data_file: Choice = |deployment, table| data_files(deployment, table).remove(1);
    for (table, harm, choose) in [
        ("logs", Harm::Truncated, first_commit),
        ("copy", Harm::Deleted, first_commit),
        ("copy", Harm::Truncated, middle_commit),
        ("logs", Harm::Deleted, middle_commit),
        ("logs", Harm::Emptied, last_commit),
        ("logs", Harm::Deleted, data_file),
        ("copy", Harm::Truncated, data_file),
        ("copy", Harm::Scrambled, data_file),
    ] {
        let deployment = Deployment::embedded();
        deployment
            .program("cp")
            .args(["--archive".into(), original.path("data"), deployment.path("data")])
            .succeeds()
            .await;
        let name = harm.to(&choose(&deployment, table));
        println!("{harm:?}: {name} of {table}");

        let query = format!("SELECT max(message) FROM {table}");
        assert!(deployment.refuses(["sql", &query]).await.contains(&name));
        assert!(faults(&deployment, &["--only", table]).await.contains(&name));
        deployment.run(["check", "--repair", "--only", table]).await;
        // The flow goes on from before a last commit that is lost.
        assert_whole(&deployment, table, if matches!(harm, Harm::Emptied) { LINES - 10 } else { LINES }).await;
        deployment.run(["maintain"]).await;
        assert_whole(&deployment, table, LINES).await;
    }
}

on_both_profiles!(a_missing_parquet_file_is_named_by_sql_and_status_and_rebuilt_by_a_replay);

async fn a_missing_parquet_file_is_named_by_sql_and_status_and_rebuilt_by_a_replay(deployment: Deployment) {
    let (deployment, _) = filled(deployment).await;
    let name = if deployment.is_cluster() {
        let lake = bucket(&deployment.settings().s3, &deployment.settings().s3.lake_bucket);
        let listed: Vec<_> = lake.list(Some(&"logs".into())).try_collect().await.unwrap();
        let file = listed.into_iter().rfind(|it| it.location.as_ref().contains("date=")).unwrap();
        lake.delete(&file.location).await.unwrap();
        file.location.filename().unwrap().to_owned()
    } else {
        Harm::Deleted.to(&data_files(&deployment, "logs")[0])
    };

    let refusal = deployment.refuses(["sql", "SELECT max(message) FROM logs"]).await;
    assert!(refusal.contains(&name) && refusal.contains("spillway check --repair"), "{refusal}");
    deployment.status_names(&name).await;
    deployment.run(["flow", "replay", "logs"]).await;
    assert_whole(&deployment, "logs", LINES).await;
    deployment.run(["check"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_that_the_log_no_longer_holds_are_given_up_only_on_request_and_with_a_note() {
    let (deployment, _) = filled(Deployment::embedded()).await;
    deployment.stores().await.log.trim(Topic::Logs, &[(0, LINES as i64)].into()).await.unwrap();
    let name = Harm::Deleted.to(&data_files(&deployment, "logs")[0]);

    assert!(faults(&deployment, &["--repair"]).await.contains("--accept-loss"));
    assert!(deployment.refuses(["sql", "SELECT max(message) FROM logs"]).await.contains(&name));

    deployment.run(["check", "--repair", "--accept-loss"]).await;
    assert_whole(&deployment, "logs", LINES - 10).await;
    assert_eq!(deployment.count(&format!("rejected WHERE flow = 'logs' AND cause LIKE '%{name}%'")).await, 1);
}

#[cfg(debug_assertions)]
#[tokio::test(flavor = "multi_thread")]
async fn a_repair_that_is_killed_leaves_no_short_answer_and_the_next_one_finishes() {
    use spillway_domain::runtime::failpoint::{Failpoint, VARIABLE};

    let (deployment, _) = filled(Deployment::embedded()).await;
    Harm::Truncated.to(commits(&deployment, "logs").iter().nth_back(1).unwrap());
    for point in [Failpoint::RepairBlanked, Failpoint::RepairCutOut, Failpoint::ReplayFilesWritten] {
        let repair = deployment.command(["check", "--repair"]).env(VARIABLE, format!("{}=crash", point.name()));
        assert_eq!(repair.finish().await.status.code(), None, "{point:?}");
        assert!(
            deployment.refuses(["sql", "SELECT count(*) FROM logs"]).await.contains("`logs` is damaged"),
            "{point:?}"
        );
    }
    deployment.run(["check", "--repair"]).await;
    assert_whole(&deployment, "logs", LINES).await;
    deployment.run(["check"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repair_gives_up_no_row_unasked_when_the_log_has_lost_its_tail() {
    let (deployment, _) = filled(Deployment::embedded()).await;
    lock_database(&deployment, "log/logs.db")
        .execute_batch("DELETE FROM chunks WHERE first_offset >= 10; UPDATE head SET next_offset = 10; COMMIT")
        .unwrap();
    let written_at = |file: &PathBuf| file.metadata().unwrap().modified().unwrap();
    Harm::Deleted.to(&data_files(&deployment, "logs").into_iter().max_by_key(written_at).unwrap());
    Harm::Truncated.to(commits(&deployment, "copy").iter().nth_back(1).unwrap());

    for table in ["logs", "copy"] {
        for _ in 0..2 {
            assert!(faults(&deployment, &["--repair", "--only", table]).await.contains("--accept-loss"), "{table}");
        }
        deployment.run(["check", "--repair", "--accept-loss", "--only", table]).await;
        assert_whole(&deployment, table, LINES - 10).await;
        assert_eq!(
            deployment.count(&format!("rejected WHERE flow = '{table}' AND cause LIKE 'lost:%damaged%'")).await,
            1
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_repair_brings_back_no_row_that_an_import_replaced() {
    let deployment = Deployment::embedded();
    for word in ["old", "middle", "new"] {
        deployment
            .run(["import", &deployment.write("a.csv", format!("word\n{word}\n")), "--table", "words", "--replace"])
            .await;
    }
    Harm::Truncated.to(&commits(&deployment, "words")[1]);
    assert!(faults(&deployment, &["--repair", "--accept-loss"]).await.contains("spillway tables drop words"));
    deployment.run(["tables", "drop", "words", "--yes"]).await;
    deployment.run(["check"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn damage_neither_blocks_forgetting_after_its_repair_nor_hides_from_status() {
    let (deployment, _) = filled(Deployment::embedded()).await;
    let file = data_files(&deployment, "logs").remove(0);
    let logged = deployment.sql("SELECT DISTINCT producer FROM logs").await;
    Harm::Truncated.to(&file);
    deployment.run(["check", "--repair"]).await;
    deployment.run(["user", "erase", logged[0]["producer"].as_str().unwrap(), "--yes"]).await;
    deployment.run(["maintain"]).await;
    assert!(!file.exists());

    let name = Harm::Emptied.to(&deployment.path("data/lake/_rewrites.json"));
    deployment.status_names(&name).await;
    assert!(faults(&deployment, &[]).await.contains(&name));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_whose_whole_log_is_lost_is_not_made_anew_and_keeps_no_other_from_upkeep() {
    let (deployment, _) = filled(Deployment::embedded()).await;
    let (node, producer) = start_with_producer(&deployment, "api").await;
    post_ten(&producer).await;
    node.stop().await;
    let log_of = |table: &str| deployment.path("data/lake").join(table).join("_delta_log");
    for table in ["pastes", "copy"] {
        fs::rename(log_of(table), deployment.path(table)).unwrap();
    }

    let found = faults(&deployment, &["--repair"]).await;
    assert!(found.contains("pastes/_delta_log is missing") && found.contains("copy/_delta_log is missing"), "{found}");
    assert!(deployment.refuses(["sql", "SELECT count(*) FROM pastes"]).await.contains("damaged"));
    assert!(deployment.run(["sql", "SHOW TABLES"]).await.contains("events"));
    fs::rename(deployment.path("copy"), log_of("copy")).unwrap();
    assert!(deployment.refuses(["maintain"]).await.contains("`pastes` is damaged"));
    assert_whole(&deployment, "logs", LINES + 10).await;

    fs::rename(deployment.path("pastes"), log_of("pastes")).unwrap();
    assert_whole(&deployment, "pastes", 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_statistics_are_counted_again_from_the_events() {
    let (deployment, _) = filled(Deployment::embedded()).await;
    deployment.run(["maintain"]).await;
    for file in data_files(&deployment, "paste_stats") {
        Harm::Truncated.to(&file);
    }
    deployment.run(["check", "--repair"]).await;
    assert_eq!(counted(&deployment).await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn events_that_a_repair_lands_again_are_in_the_statistics_once() {
    let (deployment, key) = filled(Deployment::embedded()).await;
    let mut reads = 1;
    type Choice = fn(&Deployment) -> PathBuf;
    let choices: [Choice; 3] = [
        |deployment| commits(deployment, "events").pop().unwrap(),
        |deployment| commits(deployment, "events").into_iter().nth_back(1).unwrap(),
        |deployment| {
            data_files(deployment, "events")
                .into_iter()
                .max_by_key(|it| it.metadata().unwrap().modified().unwrap())
                .unwrap()
        },
    ];
    for choose in choices {
        let worker = deployment.with("lake.rollup_every", "200ms").start(["worker"]).await;
        for _ in 0..2 {
            let node = deployment.start(["api"]).await;
            node.read(&key).await;
            node.stop().await;
            reads += 1;
            until("it is counted", async || counted(&deployment).await == reads).await;
        }
        worker.stop().await;
        Harm::Truncated.to(&choose(&deployment));
        deployment.run(["check", "--repair"]).await;

        let worker = deployment.with("lake.rollup_every", "200ms").start(["worker"]).await;
        deployment.drained().await;
        worker.stop().await;
        deployment.run(["maintain"]).await;
        assert_eq!((counted(&deployment).await, deployment.count("events").await), (reads, reads));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn pastes_are_served_and_stored_when_every_file_of_the_lake_is_damaged() {
    let (deployment, key) = filled(Deployment::embedded()).await;
    for file in files(&deployment.path("data/lake"), "") {
        Harm::Emptied.to(&file);
    }
    let (node, _) = start(&deployment).await;
    assert_eq!(node.read(&key).await, "kept");
    assert_eq!(node.read(&node.upload("new").await.key).await, "new");
    until("it is stored", async || deployment.consumer("paste-writer").await["lag"] == 0).await;
    deployment.status_names("damaged").await;
    node.get("/readyz").await.expect(200);
    node.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn lost_bodies_are_named_by_check_and_backup_and_stored_again_while_the_log_has_them() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    let body_of = |text: &str| {
        files(&deployment.path("data/blobs"), "")
            .into_iter()
            .find(|it| fs::read(it).unwrap().ends_with(text.as_bytes()))
            .unwrap()
    };
    let trimmed = node.upload("no longer in the log").await;
    deployment.run(["maintain"]).await;
    let id = deployment.sql("SELECT paste_id FROM pastes").await[0]["paste_id"].clone();
    let (missing, damaged) = ("missing, and in the log", "damaged, and still in the log");
    // One that expires goes into a pack of its own.
    let logged = [node.upload(missing).await, node.upload_with("expires=1y", damaged).await];
    let worker = deployment.start(["worker", "--only", "paste-writer"]).await;
    until("they are stored", async || deployment.consumer("paste-writer").await["lag"] == 0).await;
    worker.stop().await;
    let lost = Harm::Deleted.to(&body_of("no longer in the log"));
    Harm::Deleted.to(&body_of(missing));
    flip_byte(&body_of(damaged), |length| length - 1);

    let refusal = deployment.refuses(["backup", "copy"]).await;
    // The copy's paste writer starts over, and so stores again the two that are in its log.
    assert!(
        refusal.contains("1 in all") && refusal.contains(&format!("the body of paste {id} is missing")),
        "{refusal}"
    );
    assert!(refusal.contains(&lost), "{refusal}");
    node.get(&format!("/raw/{}", trimmed.key)).await.expect(500);
    let found: Value = serde_json::from_str(&faults(&deployment, &["--repair", "--json"]).await).unwrap();
    assert_eq!((&found["repaired"], &found["unrepaired"]), (&json!(2), &json!(1)), "{found}");

    deployment.run(["maintain"]).await;
    assert_eq!([node.read(&logged[0].key).await, node.read(&logged[1].key).await], [missing, damaged]);
    deployment.run(["check", "--repair", "--accept-loss"]).await;
    node.get(&format!("/raw/{}", trimmed.key)).await.expect(404);
    deployment.run(["backup", "second-copy"]).await;
}

fn flip_byte(file: &Path, at: impl Fn(usize) -> usize) {
    let mut bytes = fs::read(file).unwrap();
    let at = at(bytes.len());
    bytes[at] ^= 1;
    fs::write(file, bytes).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pack_with_a_damaged_table_of_contents_is_served_and_after_its_repair_erased() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    let (kept, deleted) = (node.upload("kept text").await, node.upload("secret text").await);
    deployment.run(["maintain"]).await;
    files(&deployment.path("data/blobs/packs"), "").iter().for_each(|pack| flip_byte(pack, |_| 20));
    node.delete(&deleted).await.expect(204);

    assert_eq!(node.read(&kept.key).await, "kept text");
    assert!(deployment.refuses(["maintain"]).await.contains("is damaged: run `spillway check --repair`"));
    assert!(faults(&deployment, &[]).await.contains("a pack's table of contents is damaged"));
    assert!(faults(&deployment, &["--repair"]).await.contains("empty it with `--accept-loss`"));
    deployment.run(["check", "--repair", "--accept-loss"]).await;
    deployment.run(["maintain"]).await;
    deployment.run(["check"]).await;
    assert_eq!(Contents::of(&deployment).await.holding("secret text"), [""; 0]);
    assert_eq!(deployment.start(["api"]).await.read(&kept.key).await, "kept text");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pack_that_is_put_back_serves_no_erased_paste_and_a_repair_erases_it_again() {
    let deployment = Deployment::embedded();
    let node = deployment.start(["api"]).await;
    let deleted = node.upload("secret text").await;
    deployment.run(["maintain"]).await;
    let packs = files(&deployment.path("data/blobs/packs"), "");
    let saved: Vec<_> = packs.iter().map(|pack| fs::read(pack).unwrap()).collect();
    node.delete(&deleted).await.expect(204);
    deployment.run(["maintain"]).await;

    packs.iter().zip(saved).for_each(|(pack, bytes)| fs::write(pack, bytes).unwrap());
    node.get(&format!("/raw/{}", deleted.key)).await.expect(404);
    assert!(faults(&deployment, &[]).await.contains("a pack has the text of 1 erased pastes"));
    deployment.run(["check", "--repair"]).await;
    assert_eq!(Contents::of(&deployment).await.holding("secret text"), [""; 0]);
}
