//! A SQL reader that runs throughout a trial. It must never see a duplicate, or a count go down.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::Board;
use super::history::Finding;
use crate::support::Deployment;

const QUERY: &str = "
    SELECT 'pastes' AS name, count(*) AS total, count(DISTINCT paste_id) AS unlike FROM pastes
    UNION ALL SELECT 'events', count(*), count(DISTINCT event_id) FROM events
    UNION ALL SELECT 'visits', count(*), count(DISTINCT target) FROM visits";

/// It rests this many times as long as a query took, to leave the cores to the deployment.
const REST: u32 = 3;
const LONGEST_REST: Duration = Duration::from_secs(5);

#[derive(Debug, Deserialize)]
struct Counts {
    name: String,
    total: u64,
    unlike: u64,
}

pub async fn run(deployment: Deployment, board: Board) {
    let (mut last_seen, sql_turn) = (HashMap::new(), board.borrow().sql_turn.clone());
    loop {
        let turn = sql_turn.lock().await;
        let begun = Instant::now();
        let outcome = deployment.command(["sql", QUERY, "--format", "json"]).finish().await;
        drop(turn);
        board.send_modify(|state| {
            let history = &mut state.history;
            if outcome.status.success() {
                history.looks += 1;
                let tables: Vec<Counts> = serde_json::from_slice(&outcome.stdout).unwrap();
                history.findings.extend(tables.iter().filter_map(|counts| judge(counts, &mut last_seen)));
            } else if !(deployment.is_cluster() && outcome.stderr.contains("unavailable")) {
                history.findings.push(Finding::WrongAnswer(format!("SQL failed: {}", outcome.stderr)));
            }
        });
        sleep((begun.elapsed() * REST).min(LONGEST_REST)).await;
    }
}

fn judge(counts: &Counts, last_seen: &mut HashMap<String, u64>) -> Option<Finding> {
    let before = last_seen.insert(counts.name.clone(), counts.total).unwrap_or(0);
    if counts.unlike < counts.total {
        return Some(Finding::Duplicated(format!("SQL saw {counts:?}")));
    }
    (counts.total < before).then(|| Finding::Lost(format!("SQL saw {counts:?} after {before} rows")))
}
