//! Prometheus `/metrics`, on an address of its own so that it need not face the public.

use std::net::TcpListener;

use actix_web::{App, HttpResponse, HttpServer, web};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio_util::sync::CancellationToken;

pub struct Ops {
    listener: TcpListener,
    metrics: PrometheusHandle,
}

impl Ops {
    /// Metrics are recorded from here on.
    pub fn new(listener: TcpListener) -> anyhow::Result<Self> {
        Ok(Self { listener, metrics: PrometheusBuilder::new().install_recorder()? })
    }

    pub async fn serve(self, stop: CancellationToken) -> std::io::Result<()> {
        let metrics = web::Data::new(self.metrics);
        let render = async |metrics: web::Data<PrometheusHandle>| {
            HttpResponse::Ok().content_type("text/plain; version=0.0.4").body(metrics.render())
        };
        HttpServer::new(move || App::new().app_data(metrics.clone()).route("/metrics", web::get().to(render)))
            .workers(1)
            .shutdown_signal(stop.cancelled_owned())
            .shutdown_timeout(0)
            .listen(self.listener)?
            .run()
            .await
    }
}
