//! `up`, `api` and `worker`: the commands that run until SIGTERM or Ctrl-C, and then drain.

use std::net::TcpListener;

use anyhow::Context;
use nix::sys::resource::Resource::RLIMIT_NOFILE;
use nix::sys::resource::{getrlimit, setrlimit};
use spillway_domain::settings::{Profile, Settings};
use spillway_ingest_api::NodeRole;
use spillway_stream_workers::{Pipeline, Presence, Role as Service};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::layers::without_passwords;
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
        until_signal(Service::Up, &settings, async |pipeline, stop, ops| {
            // The workers stop after the API, so that they store its last events too.
            let api_stopped = CancellationToken::new();
            let api = async {
                let _then_workers = api_stopped.drop_guard_ref();
                serve_api(listener, NodeRole::All, pipeline, stop.clone()).await
            };
            let workers = async {
                let _then_api = stop.drop_guard_ref();
                background::run(run_workers(pipeline, &[], ops, api_stopped.clone())).await?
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
        until_signal(Service::Api, &settings, async |pipeline, stop, _| serve_api(listener, role, pipeline, stop).await)
            .await
    }
}

impl Worker {
    pub async fn run(self, settings: Settings) -> anyhow::Result<()> {
        until_signal(Service::Worker, &settings, async |pipeline, stop, ops| {
            tracing::info!("the worker is starting");
            run_workers(pipeline, &self.only, ops, stop).await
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
    let services = wiring::services(pipeline)?;
    let url = format!("http://{}", spillway_ingest_api::reachable(listener.local_addr()?));
    println!("Spillway is listening on {url}");
    if role != NodeRole::Read {
        println!("Try: echo 'Hello, Spillway' | curl --data-binary @- {url}");
    }
    Ok(spillway_ingest_api::serve(listener, role, pipeline.stores.clone(), services, &pipeline.settings, stop).await?)
}

async fn run_workers(pipeline: &Pipeline, only: &[String], ops: &Ops, stop: CancellationToken) -> anyhow::Result<()> {
    tokio::select! {
        outcome = pipeline.run_workers(only, stop) => Ok(outcome?),
        never = ops.watch(pipeline) => match never {},
    }
}

/// Runs a service, with its metrics, its agent check and its presence beside it, and tells it when to stop.
async fn until_signal(
    role: Service,
    settings: &Settings,
    service: impl AsyncFnOnce(&Pipeline, CancellationToken, &Ops) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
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
        let presence = Presence::announce(&pipeline, role).await;
        let (unreadiness, draining) = (presence.unreadiness(), stop.clone());
        ops.set_readiness(move || {
            if draining.is_cancelled() { Some("this process is draining".into()) } else { unreadiness() }
        });
        let outcome = tokio::select! {
            outcome = service(&pipeline, stop.clone(), &ops) => outcome,
            never = presence.keep_up() => match never {},
        };
        presence.withdraw().await;
        outcome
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

fn describe_stores(settings: &Settings) -> String {
    let Settings { kafka, s3, cassandra, memcached, .. } = settings;
    if settings.profile == Profile::Embedded {
        return std::path::absolute(&settings.data_dir).as_ref().unwrap_or(&settings.data_dir).display().to_string();
    }
    let at = |addresses: &[String]| without_passwords(&addresses.join(","));
    let server = s3.endpoint.as_deref().map_or_else(|| format!("AWS {}", s3.region), without_passwords);
    let cache = if memcached.nodes.is_empty() {
        "no memcached".into()
    } else {
        format!("memcached at {}", at(&memcached.nodes))
    };
    format!(
        "Kafka at {}; the buckets {} and {} at {server}; the keyspace {} at {}; {cache}",
        at(&kafka.brokers),
        s3.pastes_bucket,
        s3.lake_bucket,
        cassandra.keyspace,
        at(&cassandra.nodes),
    )
}

fn bind(address: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))
}
