//! `docs/analysts.md`, taken at its word.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::Deployment;

const MANUAL: &str = include_str!("../../../../docs/analysts.md");
const TABLES: [&str; 5] = ["events", "pastes", "paste_stats", "logs", "rejected"];
/// Spark's takes too long for every run.
const RECIPES: [&str; 5] = ["DuckDB", "pandas", "Polars", "A live table", "A remote node"];

fn section(heading: &str) -> &'static str {
    let (_, below) = MANUAL.split_once(&format!("# {heading}\n")).expect(heading);
    below.split("\n##").next().unwrap()
}

fn code(heading: &str) -> &'static str {
    section(heading).split("```").nth(1).unwrap().split_once('\n').unwrap().1
}

fn columns(heading: &str) -> impl Iterator<Item = Value> + use<> {
    let rows = section(heading).lines().filter(|line| line.starts_with("| `"));
    rows.map(|row| row.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect::<Vec<_>>())
        .map(|cells| json!({"column_name": cells[1], "data_type": cells[2]}))
}

async fn results(deployment: &Deployment, script: &str) -> Vec<Vec<Value>> {
    let output = deployment.command(["sql", "--format", "json"]).stdin(script).succeeds().await;
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_column_is_documented_with_its_type() {
    let script = TABLES.map(|table| format!("DESCRIBE {table};")).concat();

    for (table, described) in TABLES.into_iter().zip(results(&Deployment::empty().await, &script).await) {
        let place_in_log = columns("Tables").filter(|_| table != "paste_stats");
        let documented = columns(&format!("`{table}`")).chain(place_in_log).map(|column| column.to_string());
        let described: BTreeSet<_> = described.iter().map(Value::to_string).collect();
        assert_eq!(documented.collect::<BTreeSet<_>>(), described, "{table}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python packages"]
async fn after_a_demo_each_query_finds_rows_and_each_recipe_agrees_with_sql() {
    let deployment = Deployment::embedded();
    let deployment = deployment.with("data_dir", deployment.path("spillway-data"));
    deployment.run(["demo", "--pastes", "6"]).await;

    let answers = results(&deployment, code("Ten queries")).await;
    assert_eq!(answers.len(), 10);
    for rows in answers {
        assert!(rows[0].as_object().unwrap().values().all(|value| !value.is_null()), "{rows:?}");
    }

    deployment.run(["snapshot", "create", "first"]).await;
    let (key, node) = (deployment.add_user("ana", "analyst").await, deployment.start(["api"]).await);
    let rows = deployment.sql("SELECT kind, count(*) AS n FROM events GROUP BY kind").await;
    let counts: Value =
        rows.as_array().unwrap().iter().map(|row| (row["kind"].as_str().unwrap(), row["n"].clone())).collect();
    assert_eq!(counts["read"], 600);
    for recipe in RECIPES {
        assert_eq!(deployment.python("recipe.py", &[&node.url, &key, code(recipe)]).await, counts, "{recipe}");
    }
}
