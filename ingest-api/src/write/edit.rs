//! Edits: who may make one, and how it becomes the paste's newest revision.

use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use bytes::Bytes;
use spillway_domain::lifecycle::revisions;
use spillway_domain::paste::{LinkKey, MAX_REVISIONS, Paste, PasteKey, RevisionOf};
use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::{Visibility, time};
use tokio::sync::Mutex;

use super::content::{Content, Received};
use super::options::UploadOptions;
use super::rules::UploadRules;
use super::store::{Description, PasteStore};
use crate::authors::Authors;
use crate::file_names::is_file_name;
use crate::http::{HttpResult, Problem};
use crate::limits::{Action, RateLimits};
use crate::read::{LivePastes, Revision, SingleFlight};

/// How often an edit may lose its number to an edit on another node. Each try is stored, and erased again.
const ATTEMPTS: usize = 8;
/// These hold for the paste with all of its revisions.
const FIXED_OPTIONS: [&str; 3] = ["expires", "visibility", "burn"];

pub struct Editor {
    pub store: Arc<PasteStore>,
    pub rules: Arc<UploadRules>,
    pub authors: Arc<Authors>,
    pub limits: Arc<RateLimits>,
    pub pastes: Arc<LivePastes>,
    /// This node's edits of one paste take turns, so that only nodes race.
    pub turns: SingleFlight<PasteKey, Mutex<()>>,
}

impl Editor {
    pub async fn begin(&self, request: &HttpRequest, key: LinkKey, token: Option<&str>) -> HttpResult<Edit<'_>> {
        let access = self.authors.access_to_edit(request, key, token).await?;
        let (paste, user) = (&access.row.paste, access.caller.as_ref().map(|caller| &caller.name));
        if paste.burn || paste.is_encrypted {
            let kind = if paste.burn { "a burn paste" } else { "an encrypted paste" };
            return Err(Problem::new(StatusCode::CONFLICT, format!("{kind} cannot be edited: upload a new one")));
        }
        self.limits.admit(if user.is_some() { Action::Upload } else { Action::AnonymousUpload }, request, user)?;
        Ok(Edit { editor: self, key: paste.key, options: UploadOptions::default() })
    }
}

/// An edit that has passed the checks which need no body.
pub struct Edit<'a> {
    editor: &'a Editor,
    key: PasteKey,
    pub options: UploadOptions,
}

impl Edit<'_> {
    /// Returns the new revision once it is durable. `is_base` says whether the edit was made from a revision. Even an
    /// edit that changes nothing takes a number, or an earlier one that failed could still be settled over it.
    pub async fn store(self, mut received: Received, is_base: impl Fn(&Revision) -> bool) -> HttpResult<Revision> {
        let Editor { store, rules, pastes, turns, .. } = self.editor;
        if let Some(option) = FIXED_OPTIONS.into_iter().find(|name| self.options.is_given(name)) {
            return Err(Problem::invalid(format!("an edit cannot change `{option}`")));
        }
        received.admit(rules)?;
        let (share, mut backoff) = (turns.join(self.key), Backoff::for_races());
        let _turn = share.answer.get_or_init(async || Mutex::new(())).await.lock().await;
        for _ in 0..ATTEMPTS {
            let newest = pastes.newest_now(self.key).await?.ok_or_else(Problem::no_paste)?;
            if !is_base(&newest) {
                let cause = format!("the paste has changed, and its newest revision is {}", newest.number());
                return Err(Problem::new(StatusCode::PRECONDITION_FAILED, cause));
            }
            let head = newest.row.history();
            let revision_of = RevisionOf { paste: self.key, number: head.last() + 1 };
            let description = self.describe(&newest.row.paste, revision_of, &received.content);
            if head.is_full() {
                let cause = format!("a paste has at most {MAX_REVISIONS} revisions: remove one with `?revision=N`");
                return Err(Problem::new(StatusCode::CONFLICT, cause));
            }
            let edit = store.write(description, &received.content).await?;
            Failpoint::EditIndexed.reach();
            let is_kept = revisions::settle(&*store.stores.index, &edit, revision_of).await;
            pastes.forget(self.key);
            if is_kept? {
                return Ok(Revision::of(&newest.row, Arc::new(edit)));
            }
            backoff.wait().await;
        }
        Err(Problem::unavailable("other edits of this paste keep coming first: try again"))
    }

    /// An edit keeps the title and the syntax, unless it gives them, or they came from a file that it replaces.
    fn describe(&self, current: &Paste, revision_of: RevisionOf, content: &Content) -> Description {
        let (first_bytes, is_several) = match content {
            Content::Text(bytes) | Content::Encrypted(bytes) => (bytes, false),
            Content::Files(files) => (&files[0].bytes, files.len() > 1),
        };
        let UploadOptions { title, syntax, .. } = &self.options;
        let is_named_after_file =
            current.title.as_deref().is_none_or(|it| is_file_name(it, first_bytes) || is_file_name(it, &Bytes::new()));
        let has_other_name = !self.options.is_given("title") && title.is_some() && *title != current.title;
        let is_replaced = has_other_name || (is_several && current.files_size.is_none());
        let has_title = self.options.is_given("title") || (is_replaced && is_named_after_file);
        let has_syntax = self.options.is_given("syntax") || (is_replaced && (is_named_after_file || syntax.is_some()));
        Description {
            // So that no list has the edit, and no reader may open it by itself.
            owner: None,
            visibility: Visibility::Private,
            title: if has_title { title } else { &current.title }.clone(),
            syntax: if has_syntax { syntax } else { &current.syntax }.clone(),
            burn: false,
            created_at: time::now(),
            expires_at: current.expires_at,
            revision_of: Some(revision_of),
        }
    }
}
