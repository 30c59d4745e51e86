//! Spillway's HTTP API. A node keeps nothing that another needs, and knows the stores only by their traits: no backend,
//! no worker and no lake.
//!
//! `routes/`, `pages/` and `postgres/` are the handlers. Below them is a folder for each use case, such as `write/` and
//! `read/`, whose types `wiring` builds.
//! `auth/`, `backpressure/`, `body/`, `events/`, `http/` and `limits/` serve them all.

mod abuse;
mod accounts;
mod auth;
mod authors;
mod backpressure;
mod batch;
mod body;
mod events;
mod file_names;
mod highlight;
mod http;
mod limits;
mod list;
mod pages;
mod pipeline_status;
mod postgres;
mod read;
mod remove;
mod routes;
mod server;
mod sql;
mod statistics;
mod wiring;
mod write;

use std::io;
use std::net::TcpListener;
use std::sync::atomic::Ordering;

use actix_web::web::ServiceConfig;
use futures::future::{BoxFuture, FutureExt, OptionFuture, join, join4};
use spillway_domain::Stores;
use spillway_domain::services::Services;
use spillway_domain::settings::Settings;
use tokio_util::sync::CancellationToken;

pub use crate::backpressure::Class;
pub use crate::highlight::grammar_licences;
pub use crate::http::{NodeRole, reachable};
use crate::wiring::Background;

/// Serves until `stop`, and for `api.drain_notice` more while `/readyz` fails. Then it finishes the requests in flight
/// and appends its buffered events, all within `drain_within`. It needs a multi-threaded tokio runtime, and handles no
/// signals.
pub fn serve(
    listener: TcpListener,
    role: NodeRole,
    stores: Stores,
    services: Services,
    settings: &Settings,
    stop: CancellationToken,
) -> BoxFuture<'_, io::Result<()>> {
    // Boxed, so that the server's code is generated, and optimised, in this crate and not in its caller's.
    Box::pin(async move {
        let (app_data, background, postgres) =
            wiring::build(role, &stores, services, settings, listener.local_addr()?)?;
        let Background { readiness, untrusted_proxy, events, pastes, backlogs, mode } = background;
        let (closing, served) = (CancellationToken::new(), CancellationToken::new());
        let app = move |app: &mut ServiceConfig| routes::register(app_data.register(app), role);
        let server = server::start(listener, app, readiness.clone(), settings, closing.clone())?;

        let giving_notice = served.run_until_cancelled(async {
            stop.cancelled().await;
            readiness.is_draining.store(true, Ordering::Relaxed);
            if let Some(notice) = settings.api.drain_notice {
                tokio::time::sleep(notice.0).await;
            }
            closing.cancel();
        });
        let serving = server.inspect(|_| [&served, &closing].into_iter().for_each(CancellationToken::cancel));
        let sending = events::send(&events, &stores, settings, async {
            served.run_until_cancelled(closing.cancelled()).await;
            tokio::time::sleep(settings.drain_within.0).await;
        });
        let measuring = OptionFuture::from((role != NodeRole::Read).then(|| backlogs.keep_measuring(&*stores.log)));
        let index = &*stores.index;
        let publishing = join(untrusted_proxy.keep_publishing(index), events.traffic.keep_publishing(index));
        let upkeep = served
            .run_until_cancelled(join4(pastes.keep_evicting(), measuring, publishing, mode.run()))
            .map(|_| events.close());
        let querying = OptionFuture::from(postgres.map(|postgres| postgres.serve(closing.clone())));
        tokio::join!(serving, giving_notice, sending, upkeep, querying).0
    })
}
