//! The write path: take a key, append the paste to the log, write its row, and claim the `Idempotency-Key` last.

mod claim;
pub mod form;
pub mod options;
mod parts;

use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use actix_web::web::Payload;
use bytes::Bytes;
use futures::future::OptionFuture;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use spillway_domain::paste::{self, LinkKey, MAX_PASTE_BYTES, Paste, PasteId};
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::stores::index::{Erasure, PasteRow};
use spillway_domain::stores::log::Topic;
use spillway_domain::time::{self, Expiry};
use spillway_domain::{UserName, Visibility, accounts};

use self::claim::Claim;
use self::form::Form;
use self::options::Options;
use crate::body::{self, Body, Limit};
use crate::budget::Class;
use crate::limits::Action;
use crate::node::Node;
use crate::problem::Problem;

pub const PASTE_LIMIT: Limit =
    Limit { bytes: MAX_PASTE_BYTES, rule: "a paste is at most 1,048,576 bytes", class: Class::Uploads };

/// Room for the options and the framing around a paste in a form or in JSON.
pub const ENVELOPE_BYTES: usize = 64 << 10;

const OWNER_BELIEVED_FOR: Duration = Duration::from_secs(1);

/// All that the reply to an upload follows from. It is stored in claims.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Receipt {
    pub key: LinkKey,
    pub paste_id: PasteId,
    pub expires_at: Option<Timestamp>,
}

/// An upload that has passed the checks which need no body. Every upload route goes through one.
pub struct Upload<'a> {
    node: &'a Node,
    owner: Option<UserName>,
    owner_checked: Instant,
    claim: Option<Claim<'a>>,
    pub options: Options,
}

impl<'a> Upload<'a> {
    pub async fn begin(node: &'a Node, request: &HttpRequest) -> Result<Self, Problem> {
        Self::begin_as(node, request, node.callers.name(request).await?)
    }

    /// For a protocol that names the owner elsewhere than in the request's head.
    pub fn begin_as(node: &'a Node, request: &HttpRequest, owner: Option<UserName>) -> Result<Self, Problem> {
        if owner.is_none() && !node.settings.auth.anonymous_pastes {
            return Err(Problem::unauthorized("this server takes no anonymous pastes: send an API key"));
        }
        node.limits.admit(Action::Upload, request, owner.as_ref())?;
        let claim = Claim::of(&node.stores, request, owner.as_ref())?;
        Ok(Self { node, owner, owner_checked: Instant::now(), claim, options: Options::of(request)? })
    }

    /// The paste in a multipart form, whose other parts join the options; or else the body, whatever its type.
    pub async fn receive(&mut self, request: &HttpRequest, payload: Payload) -> Result<Body, Problem> {
        if !form::is_multipart(request) {
            return body::receive(self.node, request, payload, PASTE_LIMIT).await;
        }
        let form = Form::receive(self.node, request, payload, form::paste_limit(request)).await?;
        parts::sort(form, &mut self.options)
    }

    /// Returns once the paste is durable and readable on every node.
    pub async fn store(self, mut text: Body) -> Result<Receipt, Problem> {
        PASTE_LIMIT.check(text.bytes.len())?;
        if text.bytes.is_empty() {
            return Err(Problem::invalid("the paste is empty"));
        }
        if self.options.visibility == Visibility::Private && self.owner.is_none() {
            return Err(Problem::unauthorized("a private paste needs an owner: send an API key"));
        }
        // The log's record is a second copy.
        text.reservation.grow(text.bytes.len())?;

        let Some(claim) = &self.claim else { return Ok(Receipt::from(&self.write(text.bytes).await?)) };
        let digest = claim.digest(&self.options, &text.bytes);
        if let Some(standing) = claim.look().await? {
            return standing.receipt_for(&digest);
        }
        let row = self.write(text.bytes).await?;
        let standing = claim.stake(&digest, Receipt::from(&row)).await?;
        Failpoint::WriteClaimed.reach();
        if !standing.names(row.paste.link) {
            self.node.reader.remove(&row).await?;
        }
        standing.receipt_for(&digest)
    }

    /// A slow upload may outlast its owner's account.
    async fn check_owner(&self) -> Result<(), Problem> {
        let Some(owner) = self.owner.as_ref().filter(|_| self.owner_checked.elapsed() > OWNER_BELIEVED_FOR) else {
            return Ok(());
        };
        match accounts::find_user(&*self.node.stores.index, owner).await? {
            Some(user) if !user.disabled => Ok(()),
            _ => Err(Problem::unauthorized("the account was closed during the upload")),
        }
    }

    async fn write(&self, text: Bytes) -> Result<PasteRow, Problem> {
        let Node { stores, settings, keys, link_cipher, .. } = self.node;
        self.check_owner().await?;
        let created_at = time::now();
        let expiry = self.options.expires.unwrap_or(Expiry::After(settings.pastes.usual_expiry()));
        let expires_at = expiry.resolve(created_at, settings.pastes.max_expiry)?;

        self.node.backlogs.admit(Topic::Pastes)?;
        let (id, key) = keys.take().await?;
        Failpoint::WriteKeyTaken.reach();
        let is_public = self.options.visibility == Visibility::Public;
        let paste = Paste {
            id,
            key,
            link: if is_public { LinkKey::Short(key) } else { link_cipher.lengthen(key) },
            owner: self.owner.clone(),
            title: self.options.title.clone(),
            syntax: self.options.syntax.clone(),
            visibility: self.options.visibility,
            burn: self.options.burn,
            size: text.len().try_into().expect("the size limit was checked"),
            checksum: paste::checksum(&text),
            created_at,
            expires_at,
        };
        let position = stores.log.append(Topic::Pastes, paste.encode(text)).await?;
        Failpoint::WriteAppended.reach();
        let row = PasteRow { paste, position };
        // The paste writer queues an expiry too. This entry is what counts as overdue while that is stopped.
        let erasure = expires_at.map(|due| stores.index.queue_erasure(Erasure { due, key, position }));
        let (inserted, queued) = tokio::join!(stores.index.insert(&row), OptionFuture::from(erasure));
        inserted.and(queued.transpose())?;
        Failpoint::WriteIndexed.reach();
        Ok(row)
    }
}

impl From<&PasteRow> for Receipt {
    fn from(PasteRow { paste, .. }: &PasteRow) -> Self {
        Self { key: paste.link, paste_id: paste.id, expires_at: paste.expires_at }
    }
}
