//! What operators and load balancers see: logs, `/metrics`, `/healthz`, `/readyz` and HAProxy's agent check.
//! The endpoints have addresses of their own, so that they need not face the public.

mod counter_reader;
mod haproxy_agent;
pub mod logs;
mod metric_descriptions;
mod status_gauges;

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use actix_web::{App, HttpResponse, HttpServer, web};
use anyhow::Context;
use metrics_exporter_prometheus::PrometheusHandle;
use spillway_domain::settings;
use spillway_stream_workers::control::status::StatusMonitor;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::counter_reader::CounterReader;

/// Samples wait in memory until they are counted into buckets, and there may be no scrape to do that.
const BUCKET_EVERY: Duration = Duration::from_secs(1);
const MAX_SCRAPERS: usize = 64;

/// Why the process is not ready, if it is not.
type Readiness = Box<dyn Fn() -> Option<String> + Send + Sync>;

pub struct Ops {
    settings: settings::Ops,
    scrapes: Option<TcpListener>,
    agent: Option<TcpListener>,
    recorded: PrometheusHandle,
    sent_bytes: Arc<AtomicU64>,
    /// The pipeline's figures, already rendered.
    measured: watch::Sender<String>,
    readiness: Arc<OnceLock<Readiness>>,
}

impl Ops {
    /// Metrics are recorded from here on, if anything is set to read them.
    pub fn new(settings: &settings::Ops) -> anyhow::Result<Self> {
        let scrapes = settings.listen.map(|address| bind("ops.listen", address)).transpose()?;
        let agent = settings.agent_listen.map(|address| bind("ops.agent_listen", address)).transpose()?;
        let recorder = metric_descriptions::recorder()?;
        let (recorded, sent_bytes) = (recorder.handle(), Arc::<AtomicU64>::default());
        if scrapes.is_some() || agent.is_some() {
            let (name, total) = (metric_descriptions::SENT_BYTES, sent_bytes.clone());
            metrics::set_global_recorder(CounterReader { inner: recorder, name, total })?;
            metric_descriptions::start_at_zero();
        }
        let (measured, readiness) = Default::default();
        Ok(Self { settings: settings.clone(), scrapes, agent, recorded, sent_bytes, measured, readiness })
    }

    /// Until this is called, the process is starting.
    pub fn set_readiness(&self, readiness: impl Fn() -> Option<String> + Send + Sync + 'static) {
        self.readiness.get_or_init(|| Box::new(readiness));
    }

    pub async fn serve(&self, stop: &CancellationToken) -> anyhow::Result<()> {
        let scrapes = async {
            let Some(listener) = &self.scrapes else { return Ok(()) };
            self.serve_scrapes(listener, stop.clone()).await.context("cannot serve metrics")
        };
        let agent = async {
            let Some(listener) = &self.agent else { return Ok(()) };
            let answering = haproxy_agent::serve(listener, &self.sent_bytes, self.settings.link_mbits);
            stop.run_until_cancelled(answering).await.transpose().map(drop).context("cannot answer agent checks")
        };
        let bucketing = stop.run_until_cancelled(async {
            loop {
                tokio::time::sleep(BUCKET_EVERY).await;
                self.recorded.run_upkeep();
            }
        });
        let (scrapes, agent, _) = tokio::join!(scrapes, agent, bucketing);
        scrapes.and(agent)
    }

    /// Keeps the pipeline's figures in `/metrics` fresh. A scrape never waits for a store.
    pub async fn watch(&self, monitor: &StatusMonitor) -> Infallible {
        if self.scrapes.is_none() {
            return std::future::pending().await;
        }
        loop {
            self.measured.send_replace(status_gauges::measure(monitor).await);
            tokio::time::sleep(self.settings.status_every.0).await;
        }
    }

    async fn serve_scrapes(&self, listener: &TcpListener, stop: CancellationToken) -> std::io::Result<()> {
        let (recorded, measured) = (self.recorded.clone(), self.measured.subscribe());
        let scrape = move || {
            let text = recorded.render() + measured.borrow().as_str();
            std::future::ready(HttpResponse::Ok().content_type("text/plain; version=0.0.4").body(text))
        };
        let readiness = self.readiness.clone();
        let ready = move || {
            std::future::ready(match readiness.get().map_or(Some("this process is starting".into()), |ask| ask()) {
                Some(cause) => HttpResponse::ServiceUnavailable().body(cause + "\n"),
                None => HttpResponse::Ok().body("ready\n"),
            })
        };
        let app = move || {
            App::new()
                .route("/metrics", web::get().to(scrape.clone()))
                .route("/healthz", web::route().to(async || "ok\n"))
                .route("/readyz", web::route().to(ready.clone()))
        };
        HttpServer::new(app)
            .workers(1)
            .max_connections(MAX_SCRAPERS)
            .shutdown_signal(stop.cancelled_owned())
            .shutdown_timeout(0)
            .listen(listener.try_clone()?)?
            .run()
            .await
    }
}

fn bind(setting: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).with_context(|| format!("`{setting}`: cannot listen on {address}"))?;
    tracing::info!("`{setting}` is {}", listener.local_addr()?);
    Ok(listener)
}
