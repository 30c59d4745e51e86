//! `import` and `demo`.

mod demo;
mod import;

use spillway_analytics::sql::analyst_process;
use spillway_analytics::transform::process_pool;
use spillway_domain::settings::Settings;

use crate::wiring;

#[derive(clap::Subcommand)]
pub enum Analyst {
    /// Make a table from a file of CSV, TSV, JSON or Parquet
    Import(Box<import::Import>),
    /// Send synthetic traffic through the API, to have something to query
    Demo(demo::Demo),
    /// Answer one query for the node that started this process
    #[command(name = analyst_process::COMMAND, hide = true)]
    SqlJob,
    /// Run flows' queries for the worker that started this process
    #[command(name = process_pool::COMMAND, hide = true)]
    FlowRunner,
}

impl Analyst {
    pub async fn run(self, settings: Settings) -> anyhow::Result<()> {
        match self {
            Self::Import(command) => command.run(&wiring::open_or_create(&settings).await?).await,
            Self::Demo(command) => command.run(settings).await,
            Self::SqlJob => Ok(analyst_process::serve().await?),
            Self::FlowRunner => Ok(process_pool::serve().await?),
        }
    }
}
