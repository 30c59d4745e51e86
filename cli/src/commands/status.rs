//! `status`.

use std::io::{Write, stdout};

use spillway_analytics::TableName;
use spillway_stream_workers::{ConsumerStatus, Pipeline};

use super::print_columns;

/// As in the alert `SpillwayBacklogLarge`.
const WORTH_A_WARNING: f64 = 0.5;

#[derive(clap::Args)]
pub struct Status {
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn run(self, pipeline: &Pipeline) -> anyhow::Result<()> {
        let status = pipeline.status().await?;
        if self.json {
            return Ok(writeln!(stdout(), "{}", serde_json::to_string_pretty(&status)?)?);
        }
        let header = ["CONSUMER", "TOPIC", "STATE", "WORKERS", "LAG", "BEHIND", "QUEUE", "PAUSES", "REJECTS"];
        print_columns(header, status.consumers.iter().map(row).collect())?;
        for consumer in &status.consumers {
            if let Some(cause) = &consumer.cause {
                writeln!(stdout(), "\n{}: {cause}", consumer.name)?;
            }
        }
        for consumer in &status.consumers {
            if let Some(fill) = consumer.unread_fill.filter(|&fill| fill >= WORTH_A_WARNING) {
                let (name, topic, percent) = (&consumer.name, consumer.topic, fill * 100.0);
                let past_it = match name.parse::<TableName>() {
                    Ok(flow) if !flow.is_built_in() => "it fails, and loses what is older than `log.retention`".into(),
                    _ => format!("producers of `{topic}` get 503"),
                };
                writeln!(
                    stdout(),
                    "\n{name}: its backlog is about {percent:.0}% of `log.max_unread`, past which {past_it}"
                )?;
            }
        }
        for line in &status.disagreements {
            writeln!(stdout(), "\nRetention: {line}")?;
        }
        for line in &status.warnings {
            writeln!(stdout(), "\nWarning: {line}")?;
        }
        if let Some(waiting @ 1..) = status.users_to_forget {
            writeln!(stdout(), "\nUsers whom the lake has yet to forget: {waiting}")?;
        }
        if status.overdue_erasures > 0 {
            writeln!(stdout(), "\nErasures overdue: {}", status.overdue_erasures)?;
        }
        Ok(())
    }
}

fn row(consumer: &ConsumerStatus) -> [String; 9] {
    let known = |figure: Option<String>| figure.unwrap_or_else(|| "?".into());
    [
        consumer.name.clone(),
        consumer.topic.to_string(),
        consumer.state.into(),
        consumer.workers.to_string(),
        known(consumer.lag.map(|records| records.to_string())),
        known(consumer.lag_seconds.map(|seconds| format!("{seconds:.0}s"))),
        format!("{:.0}%", consumer.queue_fill * 100.0),
        consumer.pauses.to_string(),
        known(consumer.rejects.map(|rejects| rejects.to_string())),
    ]
}
