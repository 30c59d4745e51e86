//! What someone must act on. One fault makes one line, however many consumers it holds up.

use spillway_analytics::TableName;
use spillway_domain::services::pipeline::{ConsumerState, ConsumerStatus, Status, StoreStatus};

use super::consumers::NO_WORKER;

/// As in the alert `SpillwayBacklogLarge`.
const LARGE_BACKLOG: f64 = 0.5;

/// `are_overdue` says of each consumer whether it should have stored something by now.
pub fn of(status: &Status, are_overdue: &[bool]) -> Vec<String> {
    let mut problems: Vec<String> = status.stores.iter().filter_map(of_store).collect();
    let has_store_trouble = !problems.is_empty();
    let mut unstaffed = Vec::new();
    for (consumer, &is_overdue) in status.consumers.iter().zip(are_overdue) {
        let (name, cause) = (&consumer.name, consumer.cause.as_deref().unwrap_or_default());
        match consumer.state {
            _ if cause == NO_WORKER => unstaffed.push(format!("`{name}`")),
            _ if !cause.is_empty() && problems.iter().any(|problem| problem.contains(cause)) => {}
            ConsumerState::Failed => problems.push(format!("`{name}` has failed: {cause}")),
            ConsumerState::Stalled => problems.push(format!("`{name}` is stalled: {cause}")),
            ConsumerState::Waiting if is_overdue && !has_store_trouble => {
                problems.push(format!("`{name}` is still waiting: {cause}"))
            }
            ConsumerState::Unknown if !has_store_trouble => {
                problems.push(format!("`{name}` cannot be measured: {cause}"))
            }
            _ => {}
        }
    }
    if !unstaffed.is_empty() {
        let which = if status.workers == 0 { "is running".into() } else { format!("runs {}", unstaffed.join(", ")) };
        problems
            .push(format!("no worker {which}, so records wait in the log: start `spillway worker` or `spillway up`"));
    }
    problems.extend(status.consumers.iter().filter_map(of_backlog));
    if status.overdue_erasures > 0 {
        problems.push(format!("erasures are overdue, past `pastes.erase_within`: {}", status.overdue_erasures));
    }
    problems
}

fn of_store(store: &StoreStatus) -> Option<String> {
    let since = store.since.map(|since| format!(" (since {since:.0})")).unwrap_or_default();
    Some(format!("{}{since}", store.cause.as_ref()?))
}

fn of_backlog(consumer: &ConsumerStatus) -> Option<String> {
    let percent = consumer.unread_fill.filter(|&fill| fill >= LARGE_BACKLOG)? * 100.0;
    let past_it = match consumer.name.parse::<TableName>() {
        Ok(flow) if !flow.is_built_in() => "it fails, and loses what is older than `log.retention`".into(),
        _ => format!("producers of `{}` get 503", consumer.topic),
    };
    Some(format!("`{}`: its backlog is about {percent:.0}% of `log.max_unread`, past which {past_it}", consumer.name))
}
