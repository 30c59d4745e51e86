//! Writes a paste, for every upload route.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use bytes::Bytes;
use futures::future::OptionFuture;
use spillway_domain::lifecycle::KeyService;
use spillway_domain::paste::{self, LinkCipher, LinkKey, MAX_PASTE_BYTES, Paste};
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::stores::index::PasteRow;
use spillway_domain::stores::log::Topic;
use spillway_domain::time::{self, Expiry};
use spillway_domain::{Stores, UserName, Visibility, accounts, settings};

use super::idempotency::{Claim, Receipt};
use super::{UploadOptions, multipart};
use crate::auth::Callers;
use crate::backpressure::{Backlogs, Class};
use crate::body::{Body, BodyLimit, Form, RequestBody, is_multipart};
use crate::http::{HttpResult, Problem};
use crate::limits::{Action, RateLimits};
use crate::read::LivePastes;

pub const PASTE_LIMIT: BodyLimit =
    BodyLimit { bytes: MAX_PASTE_BYTES, rule: "a paste is at most 1,048,576 bytes", class: Class::Uploads };

/// Room for the options and the framing around a paste in a form or in JSON.
pub const ENVELOPE_BYTES: usize = 64 << 10;

const OWNER_CHECK_TTL: Duration = Duration::from_secs(1);

/// The limit for a form that holds a paste. URL encoding may spell one byte as three.
pub fn paste_form_limit(request: &HttpRequest) -> BodyLimit {
    let spelling = if is_multipart(request) { 1 } else { 3 };
    BodyLimit { bytes: spelling * PASTE_LIMIT.bytes + ENVELOPE_BYTES, ..PASTE_LIMIT }
}

/// The operator's rules for uploads.
pub struct UploadRules {
    pub pastes: settings::Pastes,
    pub allows_anonymous: bool,
}

pub struct Uploader {
    pub stores: Stores,
    pub rules: Arc<UploadRules>,
    pub callers: Arc<Callers>,
    pub limits: Arc<RateLimits>,
    pub backlogs: Arc<Backlogs>,
    pub pastes: Arc<LivePastes>,
    pub keys: KeyService,
    pub link_cipher: LinkCipher,
}

impl Uploader {
    pub async fn begin(&self, request: &HttpRequest) -> HttpResult<Upload<'_>> {
        self.begin_as(request, self.callers.name(request).await?)
    }

    /// For a protocol that names the owner elsewhere than in the request's head.
    pub fn begin_as(&self, request: &HttpRequest, owner: Option<UserName>) -> HttpResult<Upload<'_>> {
        if owner.is_none() && !self.rules.allows_anonymous {
            return Err(Problem::unauthorized("this server takes no anonymous pastes: send an API key"));
        }
        let action = if owner.is_some() { Action::Upload } else { Action::AnonymousUpload };
        self.limits.admit(action, request, owner.as_ref())?;
        let claim = Claim::of(&self.stores, request, owner.as_ref())?;
        Ok(Upload { uploader: self, owner, owner_checked: Instant::now(), claim, options: UploadOptions::of(request)? })
    }

    pub fn delete_token(&self, key: LinkKey) -> String {
        key.delete_token(&self.stores.install)
    }
}

/// An upload that has passed the checks which need no body.
pub struct Upload<'a> {
    uploader: &'a Uploader,
    owner: Option<UserName>,
    owner_checked: Instant,
    claim: Option<Claim<'a>>,
    pub options: UploadOptions,
}

impl Upload<'_> {
    /// The paste in a multipart form, whose other parts join the options; or else the body, whatever its type.
    pub async fn receive(&mut self, body: RequestBody) -> HttpResult<Body> {
        if !is_multipart(&body.request) {
            return body.receive(PASTE_LIMIT).await;
        }
        let limit = paste_form_limit(&body.request);
        multipart::take_paste(Form::receive(body, limit).await?, &mut self.options)
    }

    /// Returns once the paste is durable and readable on every node.
    pub async fn store(self, mut text: Body) -> HttpResult<Receipt> {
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
        if let Some(first) = claim.get().await? {
            return first.receipt_for(&digest);
        }
        let row = self.write(text.bytes).await?;
        let first = claim.get_or_create(&digest, Receipt::from(&row)).await?;
        Failpoint::WriteClaimed.reach();
        if !first.is_for(row.paste.link) {
            self.uploader.pastes.remove(&row).await?;
        }
        first.receipt_for(&digest)
    }

    /// Checks the owner again, since the account may have been disabled or erased during a slow upload.
    async fn check_owner(&self) -> HttpResult<()> {
        let Some(owner) = self.owner.as_ref().filter(|_| self.owner_checked.elapsed() > OWNER_CHECK_TTL) else {
            return Ok(());
        };
        match accounts::find_user(&*self.uploader.stores.index, owner).await? {
            Some(user) if !user.disabled => Ok(()),
            _ => Err(Problem::unauthorized("the account was closed during the upload")),
        }
    }

    async fn write(&self, text: Bytes) -> HttpResult<PasteRow> {
        let Uploader { stores, rules, backlogs, keys, link_cipher, .. } = self.uploader;
        self.check_owner().await?;
        let created_at = time::now();
        let expiry = self.options.expires.unwrap_or(Expiry::After(rules.pastes.usual_expiry()));
        let expires_at = expiry.resolve(created_at, rules.pastes.max_expiry)?;

        backlogs.admit(Topic::Pastes)?;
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
        let row = PasteRow::new(paste, position);
        // The paste writer queues the expiry too. This entry shows as overdue even while the writer is stopped.
        let erasure = expires_at.map(|due| stores.index.queue_erasure(row.erasure(due)));
        let (inserted, queued) = tokio::join!(stores.index.insert(&row), OptionFuture::from(erasure));
        inserted.and(queued.transpose())?;
        Failpoint::WriteIndexed.reach();
        Ok(row)
    }
}
