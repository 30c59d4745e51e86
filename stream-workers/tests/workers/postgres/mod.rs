//! Our SQL beside a real PostgreSQL, on the same rows.

mod corrections;
mod differential;
mod grammar;
mod server;
mod tables;
mod verdict;

use std::num::NonZeroUsize;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use spillway_analytics::sql::{JoinMethod, QueryResources, QueryThreads, run_analyst_query};
use spillway_domain::services::sql::Query;

use self::server::Postgres;
use self::verdict::Verdict;
use crate::fixture::Fixture;

/// More than one, so that a query is planned in parts.
const THREADS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

/// The two engines, each with the tables of `tables`.
struct Pair {
    fixture: Fixture,
    threads: QueryThreads,
    postgres: Postgres,
}

impl Pair {
    async fn new(seed: u64) -> Self {
        let (fixture, postgres) = tokio::join!(Fixture::new(), Postgres::start());
        tables::fill(&fixture, &postgres, seed).await;
        Self { fixture, threads: QueryThreads::new(THREADS).unwrap(), postgres }
    }

    async fn ours(&self, query: &str, joins: JoinMethod) -> Result<Vec<RecordBatch>, String> {
        let scope = QueryResources { limits: self.fixture.pipeline.settings.sql.clone(), threads: THREADS, joins };
        let (lake, query) = (self.fixture.pipeline.lake.clone(), query.to_owned());
        let work = async move {
            let results =
                run_analyst_query(&lake, &Query { sql: query, ..Query::default() }, &Default::default(), &scope)
                    .await
                    .map_err(|error| error.to_string())?;
            results.try_collect().await.map_err(|error| error.to_string())
        };
        self.threads.spawn(work).await.unwrap_or_else(|panic| Err(panic.to_string()))
    }

    async fn judge(&self, query: &str) -> Verdict {
        let theirs = self.postgres.rows(query).await;
        for joins in join_methods(query) {
            match Verdict::of(query, self.ours(query, joins).await, theirs.clone()) {
                Verdict::Right => {}
                other => return other,
            }
        }
        Verdict::Right
    }
}

/// A query that may have a join must be right by either method.
fn join_methods(query: &str) -> impl Iterator<Item = JoinMethod> + use<> {
    let may_join = query.contains("JOIN") || query.matches("SELECT").count() > 1;
    [JoinMethod::HashIfItFits].into_iter().chain(may_join.then_some(JoinMethod::SortMerge))
}

/// The file beside this one, as its titled blocks of lines.
fn blocks(file: &str) -> Vec<(String, Vec<String>)> {
    let text =
        std::fs::read_to_string(format!("{}/tests/workers/postgres/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let block = |block: &str| {
        let (title, lines) = block.split_once('\n').unwrap();
        (title.trim_start_matches("-- ").to_owned(), lines.lines().map(String::from).collect())
    };
    // The first is the file's own comment.
    text.split("\n\n").skip(1).map(block).collect()
}
