//! Each correction in `analytics/src/sql/postgres`: that it gives PostgreSQL's answer, and that DataFusion alone does not.

use datafusion::prelude::{SessionConfig, SessionContext};

use super::verdict::Verdict;
use super::{Pair, THREADS, blocks, join_methods};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run compose/stack test"]
async fn each_correction_gives_the_answer_of_postgresql_and_is_still_needed() {
    let pair = Pair::new(1).await;
    let (plain, mut faults) = (plain_datafusion(&pair).await, Vec::new());
    for (correction, lines) in blocks("corrections.sql") {
        let mut is_needed = false;
        for line in lines {
            let (query, note) = line.split_once(" -- ").unwrap_or((&line, ""));
            let (same_query, refusal) = (note.strip_prefix("as ").unwrap_or(query), note.strip_prefix("refused: "));
            let theirs = pair.postgres.rows(same_query).await;
            for joins in join_methods(query) {
                let ours = pair.ours(query, joins).await;
                let is_refused_so = refusal.map(|words| ours.as_ref().is_err_and(|cause| cause.contains(words)));
                let verdict = Verdict::of(query, ours, theirs.clone());
                if !is_refused_so.unwrap_or(verdict == Verdict::Right) {
                    faults.push(format!(
                        "{line}\n    {joins:?}: {verdict:?}; PostgreSQL's error: {:?}",
                        theirs.as_ref().err()
                    ));
                }
            }
            if !is_needed {
                let (plain, sql) = (plain.clone(), query.to_owned());
                let alone = pair.threads.spawn(async move { plain.sql(&sql).await?.collect().await }).await;
                let alone =
                    alone.map_err(|panic| panic.to_string()).and_then(|it| it.map_err(|error| error.to_string()));
                is_needed = !matches!(Verdict::of(query, alone, theirs), Verdict::Right | Verdict::BothFail);
            }
        }
        if !is_needed {
            faults.push(format!("DataFusion no longer needs this correction, so delete it: {correction}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run compose/stack test"]
async fn a_sort_merge_join_obeys_a_constant_condition_and_compares_times_with_a_zone() {
    let pair = Pair::new(1).await;
    for query in [
        "SELECT x.id, y.id FROM a x FULL JOIN b y ON x.g = y.g AND x.ok <> NULL::boolean",
        "SELECT x.id, y.id FROM a x FULL JOIN b y ON x.g = y.g AND (SELECT count(*) FROM b) = 0",
        "SELECT id FROM a x WHERE EXISTS (SELECT 1 FROM b y WHERE y.t = x.t)",
        "SELECT t FROM a INTERSECT SELECT t FROM b",
    ] {
        assert_eq!(pair.judge(query).await, Verdict::Right, "{query}");
    }
}

/// With the same tables and the same dialect.
async fn plain_datafusion(pair: &Pair) -> SessionContext {
    let config = SessionConfig::new().set_str("datafusion.sql_parser.dialect", "postgresql");
    let config = config.set_str("datafusion.execution.time_zone", "UTC").with_target_partitions(THREADS.get());
    let mut context = SessionContext::new_with_config(config);
    datafusion_functions_json::register_all(&mut context).unwrap();
    for name in ["a", "b", "one_each", "events"] {
        let folder = pair.fixture.pipeline.settings.data_dir.join("lake").join(name);
        let table = deltalake::open_table(format!("file://{}", folder.display()).parse().unwrap()).await.unwrap();
        context.register_table(name, table.table_provider().await.unwrap()).unwrap();
    }
    context
}
