use serde_json::json;

use crate::support::Deployment;

on_both_profiles!(a_replaced_table_can_be_read_as_it_was);

async fn a_replaced_table_can_be_read_as_it_was(deployment: Deployment) {
    let before_any = jiff::Timestamp::now();
    let file = deployment.write("regions.csv", "User ID;Zip;Spend\r\nu1;01234;12,5\r\n");
    let report = deployment.run(["import", &file, "--table", "regions"]).await;
    assert_eq!(report, "Imported 1 row into regions\nCOLUMN   TYPE\nuser_id  TEXT\nzip      TEXT\nspend    DOUBLE\n");

    let between = jiff::Timestamp::now();
    deployment
        .command(["import", "-", "--table", "regions", "--replace"])
        .stdin("{\"country\": \"NO\"}\n")
        .succeeds()
        .await;

    let query = ["sql", "SELECT * FROM regions", "--format", "csv", "--as-of"];
    let as_of = |time: &str| deployment.command(query).args([time]);
    assert_eq!(deployment.sql("SELECT * FROM regions").await, json!([{"country": "NO"}]));
    assert_eq!(as_of(&between.to_string()).succeeds().await, "user_id,zip,spend\nu1,01234,12.5\n");
    assert!(as_of(&before_any.to_string()).fails().await.contains("`regions` has no version as old as"));
    assert!(as_of("8 days ago").fails().await.contains("the 7d of `lake.history`"));

    if !deployment.is_cluster() {
        deployment
            .program("cp")
            .args(["-r".as_ref(), deployment.settings().data_dir.as_os_str(), "copy".as_ref()])
            .succeeds()
            .await;
        let in_copy = deployment.with("data_dir", deployment.path("copy")).command(query).args([between.to_string()]);
        assert_eq!(in_copy.succeeds().await, "user_id,zip,spend\nu1,01234,12.5\n");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_script_runs_until_a_statement_fails() {
    let script = "-- one; two\nSELECT ';' AS a;;\nSELECT 2 AS b; SELECT * FROM nowhere; SELECT 3 AS c";
    let outcome = Deployment::empty().await.command(["sql", "--format", "csv"]).stdin(script).finish().await;

    assert_eq!((outcome.status.code(), &outcome.stdout[..]), (Some(1), &b"a\n;\nb\n2\n"[..]));
    assert!(outcome.stderr.contains("there is no table `nowhere`: the lake has events, logs,"), "{}", outcome.stderr);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_endless_result_streams_until_its_reader_has_had_enough() {
    let head = ["bash", "-o", "pipefail", "-c", "\"$@\" | head -n 3", "bash"];
    let endless = Deployment::empty().await.command(["sql", "SELECT * FROM range(1000000000000)", "--format", "csv"]);

    assert_eq!(endless.behind(&head).succeeds().await.lines().count(), 3);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python packages"]
async fn the_prompt_outlives_an_error_and_recalls_an_earlier_session() {
    let deployment = Deployment::empty().await;
    let settings = ["--data-dir", "data"];
    let converse = async |lines: &[&str]| {
        let command = serde_json::to_string(&[&[env!("CARGO_BIN_EXE_spillway"), "sql"], &settings[..]].concat());
        deployment
            .python("terminal.py", &[&[command.unwrap().as_str()], lines].concat())
            .await
            .as_str()
            .unwrap()
            .to_owned()
    };

    let first = converse(&["SELECT nothing;", "SELECT 6 *", "7 AS answer;"]).await;
    assert!(first.contains("error: ") && first.contains("| 42 "), "{first}");
    let arrow_up = "\x1b[A";
    assert!(converse(&[arrow_up]).await.contains("| 42 "));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python packages"]
async fn the_parquet_of_other_writers_is_imported_exactly_or_refused() {
    let deployment = Deployment::embedded();
    let expected = deployment.python("write_parquet.py", &[]).await;

    for (writer, rows) in expected.as_object().unwrap() {
        deployment.run(["import", &format!("{writer}.parquet"), "--table", writer]).await;
        assert_eq!(deployment.sql(&format!("SELECT * FROM {writer}")).await, *rows, "{writer}");
    }
    assert!(
        deployment.refuses(["import", "int128.parquet", "--table", "t"]).await.contains("a type that is not Arrow's")
    );
}
