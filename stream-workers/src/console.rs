//! The pipeline as its page shows and steers it.

use async_trait::async_trait;
use spillway_analytics::dead_letters::recent_rejects;
use spillway_analytics::{LakeError, LakeResult, TableName};
use spillway_domain::StoreError;
use spillway_domain::services::pipeline::{ControlError, PipelineControl, Rejected, Status};

use crate::Pipeline;

#[async_trait]
impl PipelineControl for Pipeline {
    async fn status(&self) -> Result<Status, ControlError> {
        Pipeline::status(self).await.map_err(restate)
    }

    async fn recent_rejects(&self, most: usize) -> Result<Vec<Rejected>, ControlError> {
        recent_rejects(&self.lake, most).await.map_err(restate)
    }

    async fn pause(&self, flow: &str) -> Result<(), ControlError> {
        async { self.pause_flow(&name(flow)?).await }.await.map_err(restate)
    }

    async fn resume(&self, flow: &str) -> Result<(), ControlError> {
        async { self.resume_flow(&name(flow)?).await }.await.map_err(restate)
    }

    async fn retune(&self, flow: &str, values: &[(String, String)]) -> Result<(), ControlError> {
        async { self.tune_flow(&name(flow)?, values).await }.await.map_err(restate)
    }
}

fn name(flow: &str) -> LakeResult<TableName> {
    Ok(flow.parse()?)
}

fn restate(error: LakeError) -> ControlError {
    match error {
        LakeError::Invalid(cause) => ControlError::Invalid(cause.to_string()),
        LakeError::Store(error) => error.into(),
        LakeError::Damaged(cause) => StoreError::refused(cause).into(),
        other => StoreError::unavailable("the lake", other).into(),
    }
}
