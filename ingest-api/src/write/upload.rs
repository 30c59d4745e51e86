//! Writes a paste, for every upload route.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use spillway_domain::files::File;
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::stores::index::PasteRow;
use spillway_domain::time::{self, Expiry};
use spillway_domain::{UserName, Visibility, accounts};

use super::content::{Content, Received};
use super::idempotency::{Claim, Receipt};
use super::multipart::receive_form;
use super::options::UploadOptions;
use super::rules::{PASTE_LIMIT, UploadRules};
use super::store::{Description, PasteStore};
use crate::auth::Callers;
use crate::body::{Body, BodyLimit, RequestBody, is_multipart};
use crate::http::{HttpResult, Problem};
use crate::limits::{Action, RateLimits};
use crate::read::LivePastes;

const UNNAMED_RULE: &str = "a paste is at most 1,048,576 bytes: send a larger file in a form, or by `PUT /NAME`";
const OWNER_CHECK_TTL: Duration = Duration::from_secs(1);

pub struct Uploader {
    pub store: Arc<PasteStore>,
    pub rules: Arc<UploadRules>,
    pub callers: Arc<Callers>,
    pub limits: Arc<RateLimits>,
    pub pastes: Arc<LivePastes>,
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
        let claim = Claim::of(&self.store.stores, request, owner.as_ref())?;
        Ok(Upload { uploader: self, owner, owner_checked: Instant::now(), claim, options: UploadOptions::of(request)? })
    }

    pub fn token(&self, receipt: &Receipt) -> String {
        receipt.key.token(&self.store.stores.install, receipt.rights)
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
    pub async fn receive(&mut self, body: RequestBody) -> HttpResult<Received> {
        if is_multipart(&body.request) {
            return receive_form(body, &self.uploader.rules, &mut self.options).await;
        }
        body.receive(BodyLimit { rule: UNNAMED_RULE, ..PASTE_LIMIT }).await.map(Received::from)
    }

    /// As [`Self::receive`], for a request whose path names the file that its body is.
    pub async fn receive_named(&mut self, body: RequestBody, name: String) -> HttpResult<Received> {
        if is_multipart(&body.request) {
            return self.receive(body).await.inspect(|_| self.options.name_after(&name));
        }
        let Body { bytes, reservation } = body.receive(self.uploader.rules.file_limit()).await?;
        Ok(Received { content: Content::of_files(vec![File { name, bytes }], &mut self.options)?, reservation })
    }

    /// Returns once the paste is durable and readable on every node.
    pub async fn store(self, received: impl Into<Received>) -> HttpResult<Receipt> {
        let mut received = received.into();
        received.admit(&self.uploader.rules)?;
        if self.options.visibility == Visibility::Private && self.owner.is_none() {
            return Err(Problem::unauthorized("a private paste needs an owner: send an API key"));
        }

        let Some(claim) = &self.claim else { return Ok(Receipt::from(&self.write(&received.content).await?)) };
        let digest = claim.digest(&self.options, &received.content);
        if let Some(first) = claim.get().await? {
            return first.receipt_for(&digest);
        }
        let row = self.write(&received.content).await?;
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
        match accounts::find_user(&*self.uploader.store.stores.index, owner).await? {
            Some(user) if !user.disabled => Ok(()),
            _ => Err(Problem::unauthorized("the account was closed during the upload")),
        }
    }

    async fn write(&self, content: &Content) -> HttpResult<PasteRow> {
        self.check_owner().await?;
        let (Uploader { store, rules, .. }, created_at) = (self.uploader, time::now());
        let expiry = self.options.expires.unwrap_or(Expiry::After(rules.pastes.usual_expiry()));
        let description = Description {
            owner: self.owner.clone(),
            title: self.options.title.clone(),
            syntax: self.options.syntax.clone(),
            visibility: self.options.visibility,
            burn: self.options.burn,
            created_at,
            expires_at: expiry.resolve(created_at, rules.pastes.max_expiry)?,
            revision_of: None,
        };
        store.write(description, content).await
    }
}
