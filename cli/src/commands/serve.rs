//! `up`, `api` and `worker`: the commands that run until SIGTERM or Ctrl-C, and then drain.

use std::net::TcpListener;

use anyhow::Context;
use spillway_domain::settings::Settings;
use spillway_ingest_api::NodeRole;
use spillway_stream_workers::Pipeline;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::ops::Ops;
use crate::{background, wiring};

#[derive(clap::Args)]
pub struct Up {
    /// Port 0 takes any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
}

#[derive(clap::Args)]
pub struct Api {
    /// Which requests this node takes
    #[arg(long, default_value = "all")]
    role: Role,
    #[command(flatten)]
    node: Up,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Role {
    Read,
    Write,
    All,
}

#[derive(clap::Args)]
pub struct Worker {
    /// Run only these: paste-writer, sweeper, upkeep, or a flow's name
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    only: Vec<String>,
}

impl Up {
    pub async fn run(self, settings: Settings) -> anyhow::Result<()> {
        let listener = bind(&self.listen)?;
        until_signal(&settings, async |stop, ops| {
            let Some(pipeline) = stop.run_until_cancelled(wiring::init_or_open(&settings)).await else { return Ok(()) };
            let pipeline = pipeline?;
            // The workers stop after the API, so that they store its last events too.
            let api_stopped = CancellationToken::new();
            let api = async {
                let _then_workers = api_stopped.drop_guard_ref();
                serve_api(listener, NodeRole::All, &pipeline, stop.clone()).await
            };
            let workers = async {
                let _then_api = stop.drop_guard_ref();
                background::run(run_workers(&pipeline, &[], ops, api_stopped.clone())).await?
            };
            let (served, worked) = tokio::join!(api, workers);
            served.and(worked)
        })
        .await
    }
}

impl Api {
    pub async fn run(self, settings: Settings) -> anyhow::Result<()> {
        let listener = bind(&self.node.listen)?;
        let role = match self.role {
            Role::Read => NodeRole::Read,
            Role::Write => NodeRole::Write,
            Role::All => NodeRole::All,
        };
        until_signal(&settings, async |stop, _| {
            let Some(pipeline) = stop.run_until_cancelled(wiring::open_or_create(&settings)).await else {
                return Ok(());
            };
            let pipeline = pipeline?;
            if role != NodeRole::Read {
                stop.run_until_cancelled(wiring::recover_serials_if_reachable(&pipeline)).await;
            }
            serve_api(listener, role, &pipeline, stop).await
        })
        .await
    }
}

impl Worker {
    pub async fn run(self, settings: Settings) -> anyhow::Result<()> {
        until_signal(&settings, async |stop, ops| {
            let Some(pipeline) = stop.run_until_cancelled(wiring::open_or_create(&settings)).await else {
                return Ok(());
            };
            let pipeline = pipeline?;
            tracing::info!("the worker is starting");
            run_workers(&pipeline, &self.only, ops, stop).await
        })
        .await
    }
}

async fn serve_api(
    listener: TcpListener,
    role: NodeRole,
    pipeline: &Pipeline,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let lakeside = wiring::lakeside(pipeline)?;
    let url = format!("http://{}", spillway_ingest_api::reachable(listener.local_addr()?));
    println!("Spillway is listening on {url}");
    if role != NodeRole::Read {
        println!("Try: echo 'Hello, Spillway' | curl --data-binary @- {url}");
    }
    Ok(spillway_ingest_api::serve(listener, role, pipeline.stores.clone(), lakeside, &pipeline.settings, stop).await?)
}

async fn run_workers(pipeline: &Pipeline, only: &[String], ops: &Ops, stop: CancellationToken) -> anyhow::Result<()> {
    tokio::select! {
        outcome = pipeline.run_workers(only, stop) => Ok(outcome?),
        never = ops.watch(pipeline) => match never {},
    }
}

/// Runs a service, with its metrics and agent check beside it, and tells it when to stop.
async fn until_signal(
    settings: &Settings,
    service: impl AsyncFnOnce(CancellationToken, &Ops) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    // A service's many threads each touch a little of a huge page, which costs a third more memory and gains no speed.
    if let Err(error) = nix::sys::prctl::set_thp_disable(true) {
        tracing::debug!("huge pages stay on: {error}");
    }
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let ops = Ops::new(&settings.ops)?;
    let (stop, stopped) = (CancellationToken::new(), CancellationToken::new());
    let serve = async {
        let _then_the_rest = stopped.drop_guard_ref();
        service(stop.clone(), &ops).await
    };
    let signalled = stopped.run_until_cancelled(async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("draining");
        stop.cancel();
    });
    let (served, watched, _) = tokio::join!(serve, ops.serve(&stopped), signalled);
    served.and(watched)
}

fn bind(address: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))
}
