//! Pastes' read statistics, from the lake. The lake does not know who may see a paste, so the index decides that.

use std::sync::Arc;

use spillway_domain::StoreResult;
use spillway_domain::paste::PasteId;
use spillway_domain::services::statistics::{PasteStats, Statistics};
use spillway_domain::stores::index::Index;

use crate::http::UntrustedProxy;

pub struct StatsReader {
    pub lake: Arc<dyn Statistics>,
    pub index: Arc<dyn Index>,
    pub untrusted_proxy: Arc<UntrustedProxy>,
}

impl StatsReader {
    /// The statistics of a paste that the caller may read; burns nothing and counts no read. The warning says why
    /// `visitors` is too low, if that is known. It names no address, since anyone may read it.
    pub async fn of_paste(&self, id: PasteId) -> StoreResult<(PasteStats, Option<&'static str>)> {
        let warning = "`visitors` is too low: this server is behind a proxy that is not in its `trusted_proxies`";
        Ok((self.lake.paste(id).await?, self.untrusted_proxy.find(&*self.index).await?.map(|_| warning)))
    }
}
