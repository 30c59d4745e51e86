//! `status`.

use std::io::{self, Write, stdout};

use anyhow::ensure;
use bytesize::ByteSize;
use spillway_analytics::LakeError;
use spillway_domain::StoreError;
use spillway_domain::services::pipeline::{self, ConsumerState, ConsumerStatus, HotPaste, StoreState, StoreStatus};
use spillway_domain::settings::Settings;
use spillway_stream_workers::control::status::StatusMonitor;

use super::output::{age, print_columns};
use crate::wiring;

pub async fn run(settings: Settings, json: bool) -> anyhow::Result<()> {
    let status = match async { wiring::open(&settings).await?.monitor().status().await }.await {
        Err(outage @ LakeError::Store(StoreError::Unavailable { .. })) => StatusMonitor::status_without_index(outage),
        status => status?,
    };
    if json {
        writeln!(stdout(), "{}", serde_json::to_string_pretty(&status)?)?;
    } else {
        print(&status)?;
    }
    ensure!(status.problems.is_empty(), "someone must act:\n- {}", status.problems.join("\n- "));
    Ok(())
}

fn print(status: &pipeline::Status) -> io::Result<()> {
    if !status.consumers.is_empty() {
        let header = ["CONSUMER", "TOPIC", "STATE", "WORKERS", "LAG", "BEHIND", "QUEUE", "PAUSES", "REJECTS", "SINCE"];
        print_columns(header, status.consumers.iter().map(consumer_row).collect())?;
        writeln!(stdout())?;
    }
    print_columns(["STORE", "STATE", "SINCE"], status.stores.iter().map(store_row).collect())?;
    if !status.hottest.is_empty() {
        writeln!(stdout())?;
        let header = ["HOT PASTE", "KEY", "READS/S", "SIZE", "CREATED", "OWNER"];
        print_columns(header, status.hottest.iter().map(paste_row).collect())?;
    }
    // The causes of the other consumers' states, and a store's outage, are among the problems.
    let stores_are_up = status.stores.iter().all(|store| store.state == StoreState::Up);
    let waiting = status.consumers.iter().filter(|it| it.state == ConsumerState::Waiting && stores_are_up);
    let to_forget = status.users_to_forget.filter(|&it| it > 0);
    let notes = (waiting.filter_map(|it| Some(format!("{}: {}", it.name, it.cause.as_ref()?))))
        .chain(status.disagreements.iter().map(|line| format!("Retention: {line}")))
        .chain(status.warnings.iter().map(|line| format!("Warning: {line}")))
        .chain(to_forget.map(|it| format!("Users whom the lake has yet to forget: {it}")));
    notes.into_iter().try_for_each(|note| writeln!(stdout(), "\n{note}"))
}

fn consumer_row(consumer: &ConsumerStatus) -> [String; 10] {
    let known = |figure: Option<String>| figure.unwrap_or_else(|| "?".into());
    [
        consumer.name.clone(),
        consumer.topic.to_string(),
        consumer.state.name().into(),
        consumer.workers.to_string(),
        known(consumer.lag.map(|records| records.to_string())),
        known(consumer.lag_seconds.map(|seconds| format!("{seconds:.0}s"))),
        format!("{:.0}%", consumer.queue_fill * 100.0),
        consumer.pauses.to_string(),
        if consumer.is_flooded { "flood".into() } else { known(consumer.rejects.map(|rejects| rejects.to_string())) },
        consumer.since.map(age).unwrap_or_default(),
    ]
}

fn store_row(store: &StoreStatus) -> [String; 3] {
    [store.name.name().into(), store.state.name().into(), store.since.map(age).unwrap_or_default()]
}

fn paste_row(paste: &HotPaste) -> [String; 6] {
    [
        paste.paste_id.to_string(),
        paste.key.clone().unwrap_or_else(|| "-".into()),
        format!("{:.1}", paste.reads_per_second),
        ByteSize(paste.size.into()).to_string(),
        age(paste.created_at),
        paste.owner.clone().unwrap_or_else(|| "-".into()),
    ]
}
