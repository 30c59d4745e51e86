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

use spillway_analytics::{Lake, LakeResult};

pub use self::apply::{Change, Planned, Sample};
pub use self::catalog::{Catalog, Flow, State};
pub use self::file::FlowsFile;
pub(crate) use self::job::{FlowJob, Orders};
pub use self::tuning::Tuning;

pub(crate) async fn create_built_in_tables(lake: &Lake) -> LakeResult<()> {
    for flow in Catalog::default().flows() {
        if lake.existing_flow_table(&flow.name).await?.is_none() {
            lake.flow_table(&flow.name, &flow.plan_built_in().await?, None).await?;
        }
    }
    Ok(())
}
