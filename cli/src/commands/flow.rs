//! `flow`.

use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::Context;
use arrow::compute::concat_batches;
use arrow::util::pretty::pretty_format_batches;
use bytesize::ByteSize;
use serde_json::json;
use spillway_analytics::TableName;
use spillway_domain::settings::Settings;
use spillway_stream_workers::Pipeline;
use spillway_stream_workers::control::apply_flows::{Change, FlowApplier, PlannedFlow};
use spillway_stream_workers::control::flows_file::FlowsFile;
use spillway_stream_workers::control::manage_flows::FlowManager;
use spillway_stream_workers::flow_catalog::{Catalog, Flow, FlowState};

use super::output::print_columns;
use super::progress;
use crate::settings::{key_and_value, read_text};

const SAMPLE_ROWS: usize = 10;

#[derive(clap::Subcommand)]
pub enum FlowCommand {
    /// Create or change the flows, sources and contexts in a TOML file: all of them, or none
    Apply {
        file: PathBuf,
        /// Change nothing, and show what each flow makes of its topic's newest records
        #[arg(long)]
        dry_run: bool,
    },
    /// Show every flow with its state and tuning
    List {
        /// Also gives each query and its parameters
        #[arg(long)]
        json: bool,
    },
    /// Stop a flow; its records wait in the log
    Pause { name: TableName },
    /// Start a paused or failed flow again
    Resume { name: TableName },
    /// Make anew the rows for all that the log still holds, with today's query and lookups
    Replay { name: TableName },
    /// Remove a flow; its table stays
    Rm { name: TableName },
    /// Retune a flow: queue_bytes, queue_records, concurrency, file_size, commit_every, max_rejects
    Set {
        name: TableName,
        /// The value `default` goes back to the settings
        #[arg(required = true, value_name = "KEY=VALUE", value_parser = key_and_value)]
        values: Vec<(String, String)>,
    },
}

impl FlowCommand {
    pub async fn run(self, pipeline: &Pipeline) -> anyhow::Result<()> {
        match self {
            Self::Apply { file, dry_run } => apply(&pipeline.applier(), &file, dry_run).await?,
            Self::List { json } => list(pipeline, json).await?,
            Self::Pause { name } => FlowManager(&pipeline.stores).pause(&name).await?,
            Self::Resume { name } => FlowManager(&pipeline.stores).resume(&name).await?,
            Self::Replay { name } => progress::during("Replaying", pipeline.repairer().replay_flow(&name)).await?,
            Self::Rm { name } => FlowManager(&pipeline.stores).remove(&name).await?,
            Self::Set { name, values } => FlowManager(&pipeline.stores).tune(&name, &values).await?,
        }
        Ok(())
    }
}

async fn apply(applier: &FlowApplier, path: &Path, dry_run: bool) -> anyhow::Result<()> {
    let name_the_file = || path.display().to_string();
    let file: FlowsFile = read_text(path)?.parse().with_context(name_the_file)?;
    let planned = if dry_run { applier.plan(&file).await } else { applier.apply(&file).await };
    let planned = planned.with_context(name_the_file)?;
    for source in &planned.changed_sources {
        let columns = source.columns.iter().map(|column| format!("{} {}", column.name, column.field.r#type));
        let columns = Some(columns.collect::<Vec<_>>().join(", ")).filter(|columns| !columns.is_empty());
        writeln!(stdout(), "source {}: {}", source.name, columns.as_deref().unwrap_or("no fields yet"))?;
    }
    for flow in planned.flows {
        let change = match flow.change {
            Change::Created => "created",
            Change::Changed => "changed",
            Change::Unchanged => "unchanged",
        };
        writeln!(stdout(), "{}: {}{change}", flow.name, if dry_run { "would be " } else { "" })?;
        if dry_run {
            show_sample(applier, &flow).await?;
        }
    }
    Ok(())
}

async fn show_sample(applier: &FlowApplier, flow: &PlannedFlow) -> anyhow::Result<()> {
    let sample = applier.sample(flow).await?;
    let rows = concat_batches(flow.query.schema(), &sample.rows)?;
    let (records, topic, made, rejected) = (sample.records, flow.query.topic(), rows.num_rows(), sample.rejects.len());
    writeln!(stdout(), "From the newest {records} records of `{topic}`: {made} rows, {rejected} rejected")?;
    writeln!(stdout(), "{}", pretty_format_batches(&[rows.slice(0, made.min(SAMPLE_ROWS))])?)?;
    if let Some(reject) = sample.rejects.first() {
        writeln!(stdout(), "The first reject: {}", reject.cause)?;
    }
    Ok(())
}

async fn list(pipeline: &Pipeline, as_json: bool) -> anyhow::Result<()> {
    let flows: Vec<_> = Catalog::load(&pipeline.stores).await?.flows().collect();
    if as_json {
        let flows: Vec<_> = flows.iter().map(|flow| describe(&pipeline.settings, flow)).collect();
        return Ok(writeln!(stdout(), "{:#}", json!({ "flows": flows }))?);
    }
    let row = |flow: &Flow| {
        let tuning = flow.tuning(&pipeline.settings);
        [
            flow.name.to_string(),
            flow.topic.to_string(),
            flow.state.name().into(),
            flow.context.clone().unwrap_or_else(|| "-".into()),
            format!("{} or {} records", ByteSize(tuning.queue_bytes), tuning.queue_records),
            tuning.concurrency.to_string(),
            ByteSize(tuning.file_size).to_string(),
            tuning.commit_every.to_string(),
        ]
    };
    let header = ["FLOW", "TOPIC", "STATE", "CONTEXT", "QUEUE", "CONCURRENCY", "FILE SIZE", "COMMIT EVERY"];
    Ok(print_columns(header, flows.iter().map(row).collect())?)
}

fn describe(settings: &Settings, flow: &Flow) -> serde_json::Value {
    json!({
        "name": flow.name,
        "topic": flow.topic,
        "source": flow.source,
        "state": flow.state.name(),
        "cause": if let FlowState::Failed { cause } = &flow.state { Some(cause) } else { None },
        "context": flow.context,
        "parameters": flow.parameters,
        "query": flow.query,
        "tuning": flow.tuning(settings),
    })
}
