//! What one node's request threads share.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use actix_web::HttpRequest;
use spillway_domain::lifecycle::KeyService;
use spillway_domain::paste::{KEY_SPACE, LinkCipher, LinkKey, PasteId, Permutation};
use spillway_domain::services::Services;
use spillway_domain::settings::Settings;
use spillway_domain::stores::index::PasteRow;
use spillway_domain::{Stores, UserName};

use crate::NodeRole;
use crate::accounts::Hasher;
use crate::backlog::Backlogs;
use crate::batch::LeaseMark;
use crate::budget::Budget;
use crate::callers::{Callers, UntrustedProxy};
use crate::events::EventBuffer;
use crate::limits::{Limits, QueryShares};
use crate::links::Links;
use crate::offload::Offloads;
use crate::pages::Pages;
use crate::problem::Problem;
use crate::read::Reader;

pub struct Node {
    pub role: NodeRole,
    pub settings: Settings,
    pub stores: Stores,
    pub services: Services,
    pub pages: Pages,
    pub links: Links,
    pub backlogs: Backlogs,
    pub budget: Budget,
    pub offloads: Offloads,
    pub callers: Callers,
    pub hasher: Hasher,
    pub limits: Limits,
    pub keys: KeyService,
    pub link_cipher: LinkCipher,
    pub untrusted_proxy: UntrustedProxy,
    pub lease_mark: LeaseMark,
    pub reader: Reader,
    pub events: EventBuffer,
    /// Set once the node has been told to stop.
    pub is_draining: AtomicBool,
    permutation: Permutation,
    pub queries: QueryShares,
}

impl Node {
    pub fn new(
        role: NodeRole,
        stores: Stores,
        services: Services,
        settings: &Settings,
        address: SocketAddr,
    ) -> io::Result<Self> {
        let budget = Budget::new(settings.api.inflight_bytes);
        let links = Links::new(settings.public_url.as_deref(), address)?;
        Ok(Self {
            role,
            settings: settings.clone(),
            offloads: Offloads::new()?,
            callers: Callers::new(&stores, &links),
            hasher: Hasher::on_this_runtime(),
            limits: Limits::new(&settings.limits),
            keys: KeyService::new(&stores),
            link_cipher: LinkCipher::new(&stores.install),
            untrusted_proxy: UntrustedProxy::default(),
            backlogs: Backlogs::new(settings.log.max_unread),
            lease_mark: LeaseMark::default(),
            reader: Reader::new(&stores, settings, budget.clone()),
            events: EventBuffer::new(settings.api.event_buffer_bytes),
            pages: Pages::new(),
            is_draining: AtomicBool::new(false),
            permutation: Permutation::new(&stores.install),
            queries: QueryShares::new(&settings.sql),
            links,
            services,
            budget,
            stores,
        })
    }

    /// The live paste that a client names, if `reader` may read it. Anything else counts as a miss.
    pub async fn find_readable(
        &self,
        request: &HttpRequest,
        key: LinkKey,
        reader: Option<&UserName>,
    ) -> Result<Arc<PasteRow>, Problem> {
        // Such as `favicon.ico`, which is no guess at anything.
        if matches!(key, LinkKey::Short(key) if !key.is_fit_to_issue()) {
            return Err(Problem::no_paste());
        }
        let readable = async || Ok(self.find_by_link(key).await?.filter(|row| row.paste.is_readable_by(reader)));
        self.limits.guess(request, reader, readable).await
    }

    /// The live paste with this link, whoever may read it. Its own key does not find a paste that has a long one.
    pub async fn find_by_link(&self, link: LinkKey) -> Result<Option<Arc<PasteRow>>, Problem> {
        let Some(key) = self.link_cipher.resolve(link) else { return Ok(None) };
        Ok(self.reader.find(key).await?.filter(|row| row.paste.link == link))
    }

    /// The live paste that the lake knows by `id`, whoever may read it.
    pub async fn find_by_id(&self, id: PasteId) -> Result<Option<Arc<PasteRow>>, Problem> {
        if !(1..KEY_SPACE).contains(&id) {
            return Ok(None);
        }
        self.reader.find(self.permutation.key(id)).await
    }
}
