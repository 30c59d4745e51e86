//! The inputs from which `status` computes its figures.

use std::collections::BTreeMap;
use std::time::Duration;

use spillway_analytics::LakeResult;
use spillway_domain::StoreError;
use spillway_domain::services::pipeline::Store;
use spillway_domain::settings::Settings;
use spillway_domain::stores::log::{Topic, TopicState};

use crate::coordination::{Faults, Members, StoreProbe};
use crate::flow_catalog::Catalog;

/// The timeout for a figure from a store that passed its probe. With the probes, `status` ends within half a minute.
pub const FIGURE_WITHIN: Duration = Duration::from_secs(20);

pub struct Facts<'a> {
    pub probe: &'a StoreProbe,
    pub settings: Settings,
    pub catalog: Catalog,
    pub members: Members,
    /// The stores' faults, as this process's probes find them.
    pub faults: Faults,
    pub topics: BTreeMap<Topic, LakeResult<TopicState>>,
}

impl Facts<'_> {
    /// A lake that failed its probe is not asked again.
    pub async fn ask_lake<T>(&self, figure: impl Future<Output = LakeResult<T>>) -> LakeResult<T> {
        match self.faults.get(&Store::Lake) {
            Some(fault) => Err(StoreError::refused(fault.cause.clone()).into()),
            None => self.probe.ask(Store::Lake, FIGURE_WITHIN, figure).await?,
        }
    }
}
