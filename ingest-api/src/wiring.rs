//! The one place that builds the use cases, and registers them for handlers to extract as `Data<T>`.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use actix_web::web::{Data, ServiceConfig};
use spillway_domain::Stores;
use spillway_domain::lifecycle::KeyService;
use spillway_domain::pause::ModeWatch;
use spillway_domain::services::Services;
use spillway_domain::settings::Settings;

use crate::abuse::{AbuseReports, Takedowns};
use crate::accounts::{Accounts, PasswordHasher, SignOn};
use crate::auth::Callers;
use crate::authors::Authors;
use crate::backpressure::{Backlogs, MemoryBudget, Offloads};
use crate::batch::{BatchWriter, PasteIds};
use crate::body::BodyReceiver;
use crate::events::EventBuffer;
use crate::highlight::Highlighter;
use crate::http::{Links, NodeRole, TrustedProxies, UntrustedProxy};
use crate::limits::RateLimits;
use crate::list::Lister;
use crate::pages::{FormClaims, Layout, PasteViewer};
use crate::pipeline_status::PipelineMonitor;
use crate::postgres::PostgresListener;
use crate::read::{BurnTickets, CacheControl, LivePastes, Reader, SingleFlight};
use crate::remove::Remover;
use crate::routes::Readiness;
use crate::sql::{QueryShares, SqlRunner};
use crate::statistics::StatsReader;
use crate::write::{Editor, PasteStore, UploadRules, Uploader};

type Registration = dyn Fn(&mut ServiceConfig) + Send + Sync;

/// Each request thread has an app of its own, and all of them get the same values.
#[derive(Clone, Default)]
pub struct AppData(Vec<Arc<Registration>>);

impl AppData {
    fn add<T: Send + Sync + 'static>(&mut self, value: T) -> Arc<T> {
        let data = Data::new(value);
        let shared = data.clone().into_inner();
        self.0.push(Arc::new(move |app| _ = app.app_data(data.clone())));
        shared
    }

    pub fn register<'a>(&self, app: &'a mut ServiceConfig) -> &'a mut ServiceConfig {
        self.0.iter().for_each(|register| register(app));
        app
    }
}

/// The components that the node's background tasks and its shutdown use.
pub struct Background {
    pub readiness: Arc<Readiness>,
    pub untrusted_proxy: Arc<UntrustedProxy>,
    pub events: Arc<EventBuffer>,
    pub pastes: Arc<LivePastes>,
    pub backlogs: Arc<Backlogs>,
    pub mode: Arc<ModeWatch>,
}

pub fn build(
    role: NodeRole,
    stores: &Stores,
    services: Services,
    settings: &Settings,
    address: SocketAddr,
) -> io::Result<(AppData, Background, Option<PostgresListener>)> {
    let mut app = AppData::default();
    let (index, install) = (|| stores.index.clone(), || stores.install.clone());
    let (budget, offloads) = (MemoryBudget::new(settings.api.inflight_bytes), app.add(Offloads::new()?));
    let links = app.add(Links::new(settings.public_url.as_deref(), address)?);
    let callers = app.add(Callers::new(stores, &links, settings.auth.require_login));
    let (limits, untrusted_proxy) = (Arc::new(RateLimits::new(&settings.limits)), app.add(UntrustedProxy::default()));
    let keys = KeyService::new(stores);
    let background = Background {
        readiness: app.add(Readiness::new(role, stores, keys.clone())),
        untrusted_proxy: untrusted_proxy.clone(),
        events: Arc::new(EventBuffer::new(settings.api.event_buffer_bytes)),
        pastes: Arc::new(LivePastes::new(stores, settings, budget.clone(), limits.clone())),
        backlogs: Arc::new(Backlogs::new(settings.log.max_unread)),
        mode: app.add(ModeWatch::new(index())),
    };
    // Each closure clones a handle to the same shared value.
    let (callers, limits, budget) = (|| callers.clone(), || limits.clone(), || budget.clone());
    let (pastes, events) = (|| background.pastes.clone(), || background.events.clone());
    let (backlogs, offloads) = (|| background.backlogs.clone(), || offloads.clone());

    app.add(budget());
    app.add(install());
    app.add(TrustedProxies(settings.trusted_proxies.clone()));
    app.add(BodyReceiver { budget: budget(), offloads: offloads(), settings: settings.api.clone() });

    let (rules, store) = (app.add(UploadRules::new(settings)), Arc::new(PasteStore::new(stores, keys, backlogs())));
    let authors = Arc::new(Authors {
        stores: stores.clone(),
        allows_anonymous: rules.allows_anonymous,
        callers: callers(),
        limits: limits(),
        pastes: pastes(),
    });
    app.add(Uploader {
        store: store.clone(),
        rules: rules.clone(),
        callers: callers(),
        limits: limits(),
        pastes: pastes(),
    });
    app.add(Editor {
        store,
        rules,
        authors: authors.clone(),
        limits: limits(),
        pastes: pastes(),
        turns: SingleFlight::new(),
    });
    let cache_control = CacheControl { in_proxies: settings.api.proxy_cache.filter(|_| !settings.auth.require_login) };
    let reader = app.add(Reader {
        mode: background.mode.clone(),
        callers: callers(),
        pastes: pastes(),
        events: events(),
        links: links.clone(),
        cache_control,
        budget: budget(),
        offloads: offloads(),
    });
    app.add(BurnTickets::new(&stores.install));
    let remover = app.add(Remover { stores: stores.clone(), authors, pastes: pastes() });
    app.add(Lister {
        statistics: services.statistics.clone(),
        stores: stores.clone(),
        callers: callers(),
        budget: budget(),
        pastes: pastes(),
        events: events(),
    });

    let (hasher, auth) = (PasswordHasher::on_this_runtime(), settings.auth.clone());
    let sign_on = SignOn::new(&settings.oidc, stores, links.clone())?;
    app.add(Accounts { index: index(), callers: callers(), limits: limits(), hasher, sign_on, settings: auth });
    let reports = app.add(AbuseReports { index: index(), callers: callers(), limits: limits(), pastes: pastes() });
    app.add(Takedowns { index: index(), callers: callers(), pastes: pastes(), remover, reports });

    app.add(PasteIds::new(stores));
    app.add(BatchWriter {
        log: stores.log.clone(),
        install: install(),
        callers: callers(),
        limits: limits(),
        backlogs: backlogs(),
        offloads: offloads(),
    });
    app.add(StatsReader { lake: services.statistics, index: index(), untrusted_proxy: untrusted_proxy.clone() });
    let shares = QueryShares::new(&settings.sql);
    let runner = app.add(SqlRunner { lake: services.sql, callers: callers(), limits: limits(), shares });
    let postgres = PostgresListener::bind(settings, runner, budget(), offloads())?;
    app.add(PipelineMonitor { control: services.pipeline, history: Default::default() });

    app.add(Layout { links, callers: callers(), budget: budget(), events: events() });
    app.add(FormClaims { index: index(), install: install(), callers: callers(), limits: limits() });
    app.add(PasteViewer { reader, highlighter: Highlighter::new(budget(), offloads()), install: install() });
    Ok((app, background, postgres))
}
