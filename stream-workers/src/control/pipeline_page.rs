//! The status and the flow controls behind the pipeline's web page.

use async_trait::async_trait;
use spillway_analytics::LakeError;
use spillway_analytics::dead_letters::recent_rejects;
use spillway_domain::StoreError;
use spillway_domain::services::pipeline::{ControlError, PipelineControl, Rejected, Status};

use super::manage_flows::FlowManager;
use super::status::StatusMonitor;

pub struct PipelinePage(pub StatusMonitor);

#[async_trait]
impl PipelineControl for PipelinePage {
    async fn status(&self) -> Result<Status, ControlError> {
        self.0.status().await.map_err(control_error)
    }

    async fn recent_rejects(&self, most: usize) -> Result<Vec<Rejected>, ControlError> {
        recent_rejects(&self.0.probe.lake, most).await.map_err(control_error)
    }

    async fn pause(&self, flow: &str) -> Result<(), ControlError> {
        async { FlowManager(&self.0.probe.stores).pause(&flow.parse()?).await }.await.map_err(control_error)
    }

    async fn resume(&self, flow: &str) -> Result<(), ControlError> {
        async { FlowManager(&self.0.probe.stores).resume(&flow.parse()?).await }.await.map_err(control_error)
    }

    async fn retune(&self, flow: &str, values: &[(String, String)]) -> Result<(), ControlError> {
        async { FlowManager(&self.0.probe.stores).tune(&flow.parse()?, values).await }.await.map_err(control_error)
    }
}

fn control_error(error: LakeError) -> ControlError {
    match error {
        LakeError::Invalid(cause) => ControlError::Invalid(cause.to_string()),
        LakeError::Store(error) => error.into(),
        LakeError::Damaged(cause) => StoreError::refused(cause).into(),
        other => StoreError::unavailable("the lake", other).into(),
    }
}
