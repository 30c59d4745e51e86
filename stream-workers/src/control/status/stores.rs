//! Each store's state, from this process's probes and those of the nodes and workers.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, future, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use spillway_analytics::lake::{CheckDepth, Damage, check_table};
use spillway_analytics::{LakeError, LakeResult, forget};
use spillway_domain::services::pipeline::{Store, StoreState, StoreStatus};
use tokio::time::Instant;

use super::facts::Facts;
use crate::coordination::Fault;

/// How long `status` looks for damage. The rest of a large lake is left to upkeep and `spillway check`.
const EXAMINE_FOR: Duration = Duration::from_secs(3);
const TABLES_AT_ONCE: usize = 8;
/// The pipeline page polls each second, so a damage check is cached for this many times as long as it took.
const EXAMINATION_STANDS: u32 = 10;

/// The last damage check of the lake's tables, and when that result expires.
#[derive(Default)]
pub struct DamageCache(Mutex<Option<(Vec<String>, Instant)>>);

impl DamageCache {
    /// A line for each damaged table. If time runs out with no damage found, upkeep's last finding is used.
    pub(crate) async fn damage(&self, facts: &Facts<'_>) -> LakeResult<Vec<String>> {
        let begun = Instant::now();
        if let Some((lines, _)) = self.0.lock().as_ref().filter(|(_, until)| begun < *until) {
            return Ok(lines.clone());
        }
        let examine = |name| async move {
            let checked = check_table(&facts.probe.lake, &name, CheckDepth::Sizes, Some(begun + EXAMINE_FOR)).await;
            match checked.and_then(Damage::into_result) {
                Err(LakeError::Damaged(line)) => Ok(Some(line.to_string())),
                outcome => outcome.map(|()| None),
            }
        };
        let each = stream::iter(facts.probe.lake.table_names().await?).map(examine).buffered(TABLES_AT_ONCE);
        let mut lines: Vec<String> = each.try_filter_map(future::ok).try_collect().await?;
        if lines.is_empty() && begun.elapsed() >= EXAMINE_FOR {
            lines.extend(found_by_upkeep(facts).map(|damage| damage.cause.clone()));
        }
        match forget::rewrites(&facts.probe.lake).await {
            Err(LakeError::Damaged(line)) => lines.push(line.to_string()),
            outcome => drop(outcome?),
        }
        *self.0.lock() = Some((lines.clone(), begun + begun.elapsed() * EXAMINATION_STANDS));
        Ok(lines)
    }
}

pub(crate) fn judge(facts: &Facts, damage: LakeResult<Vec<String>>) -> Vec<StoreStatus> {
    let partly = |fault: Fault| Fault { state: StoreState::Degraded, ..fault };
    let judge_one = |store| {
        let theirs = facts.members.alive.iter().filter_map(|process| Some((process, process.faults.get(&store)?)));
        let first = theirs.min_by_key(|(_, fault)| fault.since);
        let ours = facts.faults.get(&store).cloned().or_else(|| match (store, &damage) {
            (Store::Log, _) => facts.topics.values().find_map(|topic| topic.clone().err()).map(|it| partly(it.into())),
            (Store::Lake, Ok(lines)) if !lines.is_empty() => Some(LakeError::damaged(lines.join("; ")).into()),
            (Store::Lake, Err(error)) => Some(partly(error.clone().into())),
            _ => None,
        });
        let elsewhere =
            first.map(|(process, it)| partly(Fault { cause: format!("for {process}, {}", it.cause), ..it.clone() }));
        let is_damaged = ours.as_ref().is_some_and(|fault| fault.state == StoreState::Damaged);
        let earliest = first.map(|(_, fault)| fault).or(found_by_upkeep(facts).filter(|_| is_damaged));
        status_of(store, ours.or(elsewhere), earliest.map(|fault| fault.since))
    };
    Store::ALL.map(judge_one).into()
}

fn found_by_upkeep<'a>(facts: &'a Facts) -> Option<&'a Fault> {
    facts.members.alive.iter().find_map(|process| process.damage.as_ref())
}

pub(crate) fn status_of(name: Store, fault: Option<Fault>, since: Option<Timestamp>) -> StoreStatus {
    let (state, cause) = fault.map_or((StoreState::Up, None), |fault| (fault.state, Some(fault.cause)));
    StoreStatus { name, state, since, cause }
}
