//! Flows: what they are, the file that declares them, the commands that change them, and the job that runs one.

mod apply;
mod catalog;
mod commit;
mod contexts;
mod control;
mod file;
mod job;
mod lineage;
mod replay;
mod tuning;

use spillway_analytics::sink::FlowTable;
use spillway_analytics::{Lake, LakeError, LakeResult};
use spillway_domain::stores::log::Topic;

pub use self::apply::{Change, Planned, Sample};
pub use self::catalog::{Catalog, Flow, State};
pub(crate) use self::commit::Turns;
pub use self::file::FlowsFile;
pub(crate) use self::job::{FlowJob, Orders};
pub(crate) use self::replay::replay;
pub use self::tuning::Tuning;

/// Also gives those of an earlier release their new columns.
pub(crate) async fn create_built_in_tables(lake: &Lake) -> LakeResult<()> {
    let mut outcome = Ok(());
    for flow in Catalog::default().flows() {
        match create_table(lake, &flow).await {
            Err(damage @ LakeError::Damaged(_)) => outcome = Err(damage),
            other => other?,
        }
    }
    outcome
}

async fn create_table(lake: &Lake, flow: &Flow) -> LakeResult<()> {
    // Planning is slow, and every command on the embedded profile comes through here.
    let is_current = match FlowTable::open(lake, &flow.name).await? {
        Some(table) => flow.topic == Topic::Pastes || table.has_all_columns_of(flow.topic)?,
        None => false,
    };
    if !is_current {
        let query = flow.plan_built_in().await?;
        FlowTable::open_or_create(lake, &flow.name, &query, None).await?.widen(&query).await?;
    }
    Ok(())
}
