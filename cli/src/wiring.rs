//! Joins the backends and the lake into one pipeline.

use std::sync::Arc;
use std::time::Duration;

use spillway_analytics::sql::desk::Desk;
use spillway_analytics::{LakeError, LakeResult};
use spillway_domain::StoreError;
use spillway_domain::lakeside::Lakeside;
use spillway_domain::settings::{Profile, Settings};
use spillway_stream_workers::Pipeline;

/// Creates whatever is missing.
pub async fn init(settings: &Settings) -> LakeResult<Pipeline> {
    let pipeline = Pipeline::new(spillway_backends::init(settings).await?, settings.clone())?;
    pipeline.init_lake().await?;
    pipeline.recover_serials().await?;
    Ok(pipeline)
}

/// For a command that only reads or tidies. There must be an install; of a cluster, only the index needs to be up.
pub async fn open(settings: &Settings) -> LakeResult<Pipeline> {
    let pipeline = Pipeline::new(spillway_backends::open(settings).await?, settings.clone())?;
    if settings.profile == Profile::Embedded {
        // The process that is making the folder may not have come this far.
        pipeline.init_lake().await?;
    }
    Ok(pipeline)
}

/// For a command that stores something. A cluster must have been through `init`; the embedded profile sets itself up.
pub async fn open_or_create(settings: &Settings) -> LakeResult<Pipeline> {
    if settings.profile == Profile::Cluster {
        return open(settings).await;
    }
    if !settings.data_dir.exists() {
        tracing::info!("making a new, empty data folder: {}", settings.data_dir.display());
    }
    init(settings).await
}

/// For `up`, which sets a cluster up but must also restart while Kafka or S3 is down.
pub async fn init_or_open(settings: &Settings) -> LakeResult<Pipeline> {
    match init(settings).await {
        Err(outage @ LakeError::Store(StoreError::Unavailable { .. })) if settings.profile == Profile::Cluster => {
            let pipeline = open(settings).await.map_err(|_| outage.clone())?;
            tracing::warn!("starting although {outage}");
            Ok(pipeline)
        }
        outcome => outcome,
    }
}

/// For a cluster's node, which may follow a restore without `init`, but must also start while Kafka or S3 is down. Each
/// lease is checked against the log's own mark in any case.
pub async fn recover_serials_if_reachable(pipeline: &Pipeline) {
    const PATIENCE: Duration = Duration::from_secs(3);
    if pipeline.settings.profile == Profile::Cluster
        && !matches!(tokio::time::timeout(PATIENCE, pipeline.recover_serials()).await, Ok(Ok(())))
    {
        tracing::warn!("starting without having checked the serial numbers against S3");
    }
}

pub fn lakeside(pipeline: &Pipeline) -> LakeResult<Lakeside> {
    Ok(Lakeside {
        statistics: pipeline.statistics(),
        analyst: Arc::new(Desk::new(&pipeline.settings, &pipeline.stores.install)?),
        console: Arc::new(pipeline.clone()),
    })
}
