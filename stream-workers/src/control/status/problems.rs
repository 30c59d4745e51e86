//! The problems that an operator must act on. One fault makes one line, however many consumers it blocks.

use spillway_analytics::TableName;
use spillway_domain::services::pipeline::{ConsumerState, ConsumerStatus, Status, StoreStatus};

use super::consumers::NO_WORKER;

/// As in the alert `SpillwayBacklogLarge`.
const LARGE_BACKLOG: f64 = 0.5;

/// `are_overdue` says of each consumer whether it should have stored something by now.
pub fn of(status: &Status, are_overdue: &[bool]) -> Vec<String> {
    let mut problems: Vec<String> = status.stores.iter().filter_map(of_store).collect();
    let has_store_fault = !problems.is_empty();
    let mut unassigned = Vec::new();
    for (consumer, &is_overdue) in status.consumers.iter().zip(are_overdue) {
        let (name, cause) = (&consumer.name, consumer.cause.as_deref().unwrap_or_default());
        match consumer.state {
            _ if cause == NO_WORKER => unassigned.push(format!("`{name}`")),
            _ if !cause.is_empty() && problems.iter().any(|problem| problem.contains(cause)) => {}
            ConsumerState::Failed => problems.push(format!("`{name}` has failed: {cause}")),
            ConsumerState::Stalled => problems.push(format!("`{name}` is stalled: {cause}")),
            ConsumerState::Waiting if is_overdue && !has_store_fault => {
                problems.push(format!("`{name}` is still waiting: {cause}"))
            }
            ConsumerState::Unknown if !has_store_fault => {
                problems.push(format!("`{name}` cannot be measured: {cause}"))
            }
            _ => {}
        }
    }
    if !unassigned.is_empty() {
        let which = if status.workers == 0 { "is running".into() } else { format!("runs {}", unassigned.join(", ")) };
        let advice = "start `spillway worker` or `spillway up`";
        problems.push(format!("no worker {which}, so records wait in the log: {advice}"));
    }
    problems.extend(status.consumers.iter().filter_map(of_backlog));
    if status.overdue_erasures > 0 {
        problems.push(format!("erasures are overdue, past `pastes.erase_within`: {}", status.overdue_erasures));
    }
    problems
}

/// For `cause`, no worker is meant to run, so no consumer is a problem.
pub fn while_resting(status: &Status, cause: &str) -> Vec<String> {
    [cause.into()].into_iter().chain(status.stores.iter().filter_map(of_store)).collect()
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

#[cfg(test)]
mod tests {
    use spillway_domain::stores::log::Topic;

    use super::*;

    fn consumer(name: &str, state: ConsumerState, cause: &str) -> ConsumerStatus {
        ConsumerStatus {
            name: name.into(),
            topic: Topic::Events,
            state,
            since: None,
            lag: None,
            lag_seconds: None,
            unread_fill: None,
            stored: None,
            landed: None,
            is_flooded: false,
            workers: 1,
            queue_bytes: 0,
            queue_records: 0,
            queue_fill: 0.0,
            is_held_back: false,
            pauses: 0,
            rejects: None,
            cause: Some(cause.into()),
            tuning: None,
        }
    }

    fn problems(consumers: &[ConsumerStatus], is_overdue: bool) -> Vec<String> {
        of(&Status { consumers: consumers.into(), workers: 1, ..Status::default() }, &vec![is_overdue; consumers.len()])
    }

    #[test]
    fn one_cause_makes_one_line_however_many_consumers_it_stops() {
        let failed = ["a", "b"].map(|name| consumer(name, ConsumerState::Failed, "no bucket"));
        assert_eq!(problems(&failed, false), ["`a` has failed: no bucket"]);
        let unassigned = problems(&["a", "b"].map(|name| consumer(name, ConsumerState::Stalled, NO_WORKER)), false);
        assert!(matches!(&unassigned[..], [line] if line.starts_with("no worker runs `a`, `b`")));
    }

    #[test]
    fn waiting_is_a_problem_only_once_overdue_and_a_pause_never_is() {
        let consumers = [consumer("a", ConsumerState::Waiting, "slow"), consumer("b", ConsumerState::Paused, "")];
        assert!(problems(&consumers, false).is_empty());
        assert_eq!(problems(&consumers, true), ["`a` is still waiting: slow"]);
    }
}
