//! `sql`.

use std::io::BufWriter;

use spillway_analytics::sql::{self, write_results};
use spillway_stream_workers::Pipeline;

#[derive(clap::Args)]
pub struct Sql {
    query: String,
    #[arg(long, default_value = "table")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
    Parquet,
}

impl Sql {
    pub async fn run(self, pipeline: &Pipeline) -> anyhow::Result<()> {
        let format = match self.format {
            Format::Table => sql::Format::Table,
            Format::Csv => sql::Format::Csv,
            Format::Json => sql::Format::Json,
            Format::Parquet => sql::Format::Parquet,
        };
        Ok(write_results(pipeline.lake.query(&self.query).await?, format, BufWriter::new(std::io::stdout())).await?)
    }
}
