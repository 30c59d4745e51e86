//! Imports and a person's SQL, on the lake itself.

mod count_distinct;
mod importing;
mod reading_files;
mod reading_parquet;
mod sql_limits;
mod sql_results;
mod unique_events;

use std::num::NonZeroUsize;

use spillway_analytics::import::{Imported, Options, import_file};
use spillway_analytics::sql::{Format, QueryResources, QueryThreads, run_analyst_query, write_results};
use spillway_domain::services::sql::Query;

use crate::fixture::{Fixture, name};

/// More than one, so that a query with enough memory is planned in parts.
const THREADS: NonZeroUsize = NonZeroUsize::new(2).unwrap();

impl Fixture {
    pub async fn import(&self, table: &str, contents: impl AsRef<[u8]>, options: &Options) -> Result<Imported, String> {
        let file = self.folder.path().join("file");
        std::fs::write(&file, contents).unwrap();
        import_file(&self.pipeline.lake, &file, &name(table), options, &|_| {}).await.map_err(|error| error.to_string())
    }

    async fn answer(&self, query: &str, format: Format) -> Result<Vec<u8>, String> {
        let scope = QueryResources::new(self.pipeline.settings.sql.clone(), THREADS);
        let (lake, query, threads) = (self.pipeline.lake.clone(), query.to_owned(), QueryThreads::new(scope.threads));
        let work = async move {
            let mut bytes = Vec::new();
            write_results(
                run_analyst_query(&lake, &Query { sql: query, ..Query::default() }, &Default::default(), &scope)
                    .await?,
                format,
                &mut bytes,
            )
            .await
            .map(|()| bytes)
        };
        threads.as_ref().unwrap().spawn(work).await.unwrap().map_err(|error| error.to_string())
    }

    async fn csv(&self, query: &str) -> String {
        String::from_utf8(self.answer(query, Format::Csv).await.unwrap()).unwrap()
    }
}
