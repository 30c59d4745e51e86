//! What one node's request threads share.

use std::io;
use std::net::SocketAddr;

use spillway_domain::Stores;
use spillway_domain::key::PasteKey;
use spillway_domain::key_service::KeyService;
use spillway_domain::lakeside::Lakeside;
use spillway_domain::settings::Settings;
use url::Url;

use crate::NodeRole;
use crate::batch::LeaseMark;
use crate::budget::Budget;
use crate::callers::Callers;
use crate::events::EventBuffer;
use crate::offload::Offload;
use crate::pages::Pages;
use crate::read::Reader;

pub struct Node {
    pub role: NodeRole,
    pub settings: Settings,
    pub stores: Stores,
    pub lakeside: Lakeside,
    pub pages: Pages,
    pub links: Links,
    pub budget: Budget,
    pub offload: Offload,
    pub callers: Callers,
    pub keys: KeyService,
    pub lease_mark: LeaseMark,
    pub reader: Reader,
    pub events: EventBuffer,
}

impl Node {
    pub fn new(
        role: NodeRole,
        stores: Stores,
        lakeside: Lakeside,
        settings: &Settings,
        address: SocketAddr,
    ) -> io::Result<Self> {
        let budget = Budget::new(settings.api.inflight_bytes);
        Ok(Self {
            role,
            settings: settings.clone(),
            links: Links::new(settings.public_url.as_deref(), address)?,
            offload: Offload::on_this_runtime(),
            callers: Callers::new(stores.index.clone()),
            keys: KeyService::new(stores.index.clone(), &stores.install),
            lease_mark: LeaseMark::default(),
            reader: Reader::new(&stores, settings, budget.clone()),
            events: EventBuffer::new(settings.api.event_buffer_bytes),
            pages: Pages::new(settings),
            lakeside,
            budget,
            stores,
        })
    }
}

/// The URLs in replies. They never depend on a request's `Host`, which is the client's to choose.
pub struct Links {
    /// Without a final slash.
    pub base: String,
}

impl Links {
    fn new(public_url: Option<&str>, address: SocketAddr) -> io::Result<Self> {
        let Some(text) = public_url else { return Ok(Self { base: format!("http://{address}") }) };
        let fits = |url: &Url| matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none();
        let url = Url::parse(text).ok().filter(fits).ok_or_else(|| {
            let cause = format!("`public_url` is {text:?}, not a URL such as `https://example.org/paste`");
            io::Error::new(io::ErrorKind::InvalidInput, cause)
        })?;
        Ok(Self { base: url.as_str().trim_end_matches('/').to_owned() })
    }

    pub fn paste(&self, key: PasteKey) -> String {
        format!("{}/{key}", self.base)
    }

    pub fn raw(&self, key: PasteKey) -> String {
        format!("{}/raw/{key}", self.base)
    }
}
