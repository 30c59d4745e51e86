//! `up`, `api` and `worker`: the commands that run until SIGTERM, Ctrl-C or a fence, and then drain.

use std::convert::Infallible;
use std::net::TcpListener;
use std::pin::pin;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use nix::sys::resource::Resource::RLIMIT_NOFILE;
use nix::sys::resource::{getrlimit, setrlimit};
use spillway_domain::pause::{FENCED, Mode, ModeWatch, PAUSED};
use spillway_domain::settings::{Profile, Settings};
use spillway_ingest_api::NodeRole;
use spillway_stream_workers::Pipeline;
use spillway_stream_workers::coordination::Role;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::ops::Ops;
use crate::settings::without_passwords;
use crate::{background, idle, wiring};

#[derive(clap::Args)]
pub struct Up {
    /// Port 0 takes any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
}

#[derive(clap::Args)]
pub struct Api {
    /// Which requests this node takes
    #[arg(long, default_value = "all", value_parser = PossibleValuesParser::new(["read", "write", "all"]).map(node_role))]
    role: NodeRole,
    #[command(flatten)]
    node: Up,
}

impl Up {
    pub async fn run(self, settings: Settings) -> Result<()> {
        let listener = bind(&self.listen)?;
        until_signal(Role::Up, &settings, async |pipeline, stop, ops, mode| {
            // The workers stop after the API, so that they store its last events too.
            let api_stopped = CancellationToken::new();
            let api = async {
                let _then_workers = api_stopped.drop_guard_ref();
                run_api(listener, NodeRole::All, pipeline, stop.clone()).await
            };
            let workers = async {
                let _then_api = stop.drop_guard_ref();
                background::run(run_workers(pipeline, &[], ops, mode, api_stopped.clone())).await?
            };
            let (served, worked) = tokio::join!(api, workers);
            served.and(worked)
        })
        .await
    }
}

impl Api {
    pub async fn run(self, settings: Settings) -> Result<()> {
        let (listener, role) = (bind(&self.node.listen)?, self.role);
        until_signal(Role::Api, &settings, async |it, stop, _, _| run_api(listener, role, it, stop).await).await
    }
}

pub async fn worker(settings: Settings, only: &[String]) -> Result<()> {
    until_signal(Role::Worker, &settings, async |pipeline, stop, ops, mode| {
        tracing::info!("the worker is starting");
        run_workers(pipeline, only, ops, mode, stop).await
    })
    .await
}

async fn run_api(listener: TcpListener, role: NodeRole, pipeline: &Pipeline, stop: CancellationToken) -> Result<()> {
    let services = wiring::services(pipeline)?;
    let url = format!("http://{}", spillway_ingest_api::reachable(listener.local_addr()?));
    println!("Spillway is listening on {url}");
    if role != NodeRole::Read {
        println!("Try: echo 'Hello, Spillway' | curl --data-binary @- {url}");
    }
    Ok(spillway_ingest_api::serve(listener, role, pipeline.stores.clone(), services, &pipeline.settings, stop).await?)
}

async fn run_workers(
    pipeline: &Pipeline,
    only: &[String],
    ops: &Ops,
    mode: &ModeWatch,
    stop: CancellationToken,
) -> Result<()> {
    let (supervisor, monitor) = (pipeline.supervisor(), pipeline.monitor());
    let work_unless_paused = async {
        while stop.run_until_cancelled(mode.until(|it| it == Mode::Open)).await.is_some() {
            let rest = stop.child_token();
            let paused = async {
                mode.until(|it| it != Mode::Open).await;
                tracing::info!("the workers rest, since {PAUSED}");
                rest.cancel();
                std::future::pending().await
            };
            tokio::select! {
                outcome = supervisor.run(only, rest.clone()) => outcome?,
                () = paused => {}
            }
        }
        Ok(())
    };
    tokio::select! {
        outcome = work_unless_paused => outcome,
        never = ops.watch(&monitor) => match never {},
    }
}

/// A fenced install's processes stop as they do on a signal.
async fn stop_when_fenced(mode: &ModeWatch, stop: &CancellationToken) -> Infallible {
    mode.until(|it| it == Mode::Fenced).await;
    tracing::warn!("draining, since {FENCED}");
    stop.cancel();
    std::future::pending().await
}

/// Runs a service, with its metrics, its agent check and its heartbeat beside it, and tells it when to stop.
async fn until_signal(
    role: Role,
    settings: &Settings,
    service: impl AsyncFnOnce(&Pipeline, CancellationToken, &Ops, &ModeWatch) -> Result<()>,
) -> Result<()> {
    let (version, stores) = (env!("CARGO_PKG_VERSION"), describe_stores(settings));
    let profile = if settings.profile == Profile::Cluster { "cluster" } else { "embedded" };
    tracing::info!(version, command = role.name(), profile, stores, "Spillway is starting");
    // The usual soft limit of 1,024 is for programs that use `select`.
    if let Err(error) = getrlimit(RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(RLIMIT_NOFILE, hard, hard)) {
        tracing::debug!("the limit on open files stays: {error}");
    }
    // A service's many threads each touch a little of a huge page, which costs a third more memory and gains no speed.
    if let Err(error) = nix::sys::prctl::set_thp_disable(true) {
        tracing::debug!("huge pages stay on: {error}");
    }
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let ops = Ops::new(&settings.ops)?;
    let (stop, stopped) = (CancellationToken::new(), CancellationToken::new());
    let serve = async {
        let _then_the_rest = stopped.drop_guard_ref();
        let Some(started) = stop.run_until_cancelled(wiring::start(role, settings)).await else { return Ok(()) };
        let pipeline = started?;
        let heartbeat = pipeline.heartbeat(role);
        heartbeat.announce().await;
        let (unreadiness, draining) = (heartbeat.unreadiness(), stop.clone());
        ops.set_readiness(move || {
            if draining.is_cancelled() { Some("this process is draining".into()) } else { unreadiness() }
        });
        let mode = ModeWatch::new(pipeline.stores.index.clone());
        let outcome = tokio::select! {
            outcome = service(&pipeline, stop.clone(), &ops, &mode) => outcome,
            never = mode.run() => match never {},
            never = stop_when_fenced(&mode, &stop) => match never {},
            never = heartbeat.run() => match never {},
            never = idle::unmap_code_when_idle() => match never {},
        };
        heartbeat.withdraw().await;
        outcome
    };
    let signalled = stopped.run_until_cancelled(async {
        futures::future::select(pin!(terminate.recv()), pin!(interrupt.recv())).await;
        tracing::info!("draining");
        stop.cancel();
    });
    let (served, watched, _) = tokio::join!(serve, ops.serve(&stopped), signalled);
    served.and(watched)
}

fn describe_stores(settings: &Settings) -> String {
    let Settings { kafka, s3, cassandra, memcached, .. } = settings;
    if settings.profile == Profile::Embedded {
        return std::path::absolute(&settings.data_dir).as_ref().unwrap_or(&settings.data_dir).display().to_string();
    }
    let at = |addresses: &[String]| without_passwords(&addresses.join(","));
    let server = s3.endpoint.as_deref().map_or_else(|| format!("AWS {}", s3.region), without_passwords);
    let nodes = Some(&memcached.nodes).filter(|nodes| !nodes.is_empty());
    let cache = nodes.map_or("no memcached".into(), |nodes| format!("memcached at {}", at(nodes)));
    let (brokers, nodes, keyspace) = (at(&kafka.brokers), at(&cassandra.nodes), &cassandra.keyspace);
    let buckets = format!("the buckets {} and {} at {server}", s3.pastes_bucket, s3.lake_bucket);
    format!("Kafka at {brokers}; {buckets}; the keyspace {keyspace} at {nodes}; {cache}")
}

fn bind(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))
}

fn node_role(name: String) -> NodeRole {
    match name.as_str() {
        "read" => NodeRole::Read,
        "write" => NodeRole::Write,
        _ => NodeRole::All,
    }
}
