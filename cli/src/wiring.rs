//! Joins the backends and the lake into one pipeline.

use std::sync::Arc;
use std::time::Duration;

use spillway_analytics::sql::analyst_process::AnalystProcessPool;
use spillway_analytics::{LakeError, LakeResult};
use spillway_domain::StoreError;
use spillway_domain::install::Stamp;
use spillway_domain::pause::Mode;
use spillway_domain::services::Services;
use spillway_domain::settings::{Profile, Settings};
use spillway_stream_workers::Pipeline;
use spillway_stream_workers::control::pipeline_page::PipelinePage;
use spillway_stream_workers::control::statistics::statistics_service;
use spillway_stream_workers::coordination::Role;
use tokio::time::timeout;

/// How long a store may hold up a start. Each lease of keys is checked against the log's own mark in any case.
const START_WITHIN: Duration = Duration::from_secs(4);

/// The modes in which a command or a service may run.
const IF_OPEN: &[Mode] = &[Mode::Open];
const UNLESS_FENCED: &[Mode] = &[Mode::Open, Mode::Paused];

/// A cluster is taken to have one.
pub fn has_install(settings: &Settings) -> bool {
    settings.profile == Profile::Cluster || settings.data_dir.join(Stamp::FILE).exists()
}

/// Creates whatever is missing.
pub async fn init(settings: &Settings) -> LakeResult<Pipeline> {
    let pipeline = taken_into_use(create(settings).await?, UNLESS_FENCED).await?;
    pipeline.init_lake().await.and(pipeline.recover_serials().await)?;
    Ok(pipeline)
}

/// For a command that only reads. There must be an install; of a cluster, only the index needs to be up.
pub async fn open(settings: &Settings) -> LakeResult<Pipeline> {
    let pipeline = Pipeline::new(spillway_backends::open(settings).await?, settings.clone())?.isolating_flows();
    if settings.profile == Profile::Embedded {
        // The process making the folder may not have set up the lake yet. Commands find the lake's faults themselves.
        unless_refused(pipeline.init_lake().await)?;
    }
    Ok(pipeline)
}

/// For a command that changes what is there.
pub async fn open_to_change(settings: &Settings) -> LakeResult<Pipeline> {
    taken_into_use(open(settings).await?, IF_OPEN).await
}

/// For a command that stores something. A cluster must have been through `init`; the embedded profile sets itself up.
pub async fn open_or_create(settings: &Settings) -> LakeResult<Pipeline> {
    match settings.profile {
        Profile::Cluster => open_to_change(settings).await,
        Profile::Embedded => init_despite_lake(settings, IF_OPEN).await,
    }
}

/// A service starts while Kafka or S3 is down, or the lake is damaged, but not if a store refuses its requests.
pub async fn start(role: Role, settings: &Settings) -> LakeResult<Pipeline> {
    let pipeline = match (role, settings.profile) {
        (_, Profile::Embedded) => return init_despite_lake(settings, UNLESS_FENCED).await,
        // `up` sets a cluster up.
        (Role::Up, _) => match init_despite_lake(settings, UNLESS_FENCED).await {
            Err(outage) if outage.is_outage() => open(settings).await.map_err(|_| outage)?,
            outcome => return outcome,
        },
        _ => open(settings).await?,
    };
    let pipeline = taken_into_use(pipeline, UNLESS_FENCED).await?;
    // The service may be starting after a restore, with no `init` in between.
    let recovering =
        async { role == Role::Worker || matches!(timeout(START_WITHIN, pipeline.recover_serials()).await, Ok(Ok(()))) };
    let probe = pipeline.probe();
    let (answers, has_recovered) = tokio::join!(probe.check_no_store_refuses(START_WITHIN), recovering);
    answers?;
    if !has_recovered {
        tracing::warn!("starting without having checked the serial numbers against every store");
    }
    Ok(pipeline)
}

/// Call this after a change too: a move that began meanwhile may have missed it.
pub async fn check_not_paused(pipeline: &Pipeline) -> LakeResult<()> {
    check_mode(pipeline, IF_OPEN).await
}

async fn check_mode(pipeline: &Pipeline, allowed: &[Mode]) -> LakeResult<()> {
    let mode = Mode::load(&*pipeline.stores.index).await?;
    mode.refusal().filter(|_| !allowed.contains(&mode)).map_or(Ok(()), |cause| Err(StoreError::refused(cause).into()))
}

async fn taken_into_use(pipeline: Pipeline, allowed: &[Mode]) -> LakeResult<Pipeline> {
    check_mode(&pipeline, allowed).await?;
    spillway_backends::take_into_use(&pipeline.stores, &pipeline.settings).await?;
    Ok(pipeline)
}

async fn create(settings: &Settings) -> LakeResult<Pipeline> {
    Ok(Pipeline::new(spillway_backends::init(settings).await?, settings.clone())?.isolating_flows())
}

async fn init_despite_lake(settings: &Settings, allowed: &[Mode]) -> LakeResult<Pipeline> {
    if settings.profile == Profile::Embedded && !settings.data_dir.exists() {
        tracing::info!("making a new, empty data folder: {}", settings.data_dir.display());
    }
    let pipeline = taken_into_use(create(settings).await?, allowed).await?;
    let made = unless_refused(pipeline.init_lake().await)?;
    let recovered = unless_refused(pipeline.recover_serials().await)?;
    if let Some(fault) = made.or(recovered) {
        tracing::warn!("going on although {fault}");
    }
    Ok(pipeline)
}

/// Hands back an outage or damage, and fails with anything else.
fn unless_refused(outcome: LakeResult<()>) -> LakeResult<Option<LakeError>> {
    match outcome {
        Err(fault) if fault.is_outage() || matches!(fault, LakeError::Damaged(_)) => Ok(Some(fault)),
        outcome => outcome.map(|()| None),
    }
}

pub fn services(pipeline: &Pipeline) -> LakeResult<Services> {
    Ok(Services {
        statistics: statistics_service(&pipeline.stores, &pipeline.lake),
        sql: Arc::new(AnalystProcessPool::new(&pipeline.settings, &pipeline.stores)?),
        pipeline: Arc::new(PipelinePage(pipeline.monitor())),
    })
}
