//! Edits: who may make one, and how it becomes the paste's newest revision.

use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use spillway_domain::files::{File, FileEntry};
use spillway_domain::lifecycle::revisions;
use spillway_domain::paste::{Head, LinkKey, MAX_REVISIONS, Paste, PasteKey, RevisionOf};
use spillway_domain::runtime::backoff::Backoff;
use spillway_domain::runtime::failpoint::Failpoint;
use spillway_domain::{Visibility, accounts, time};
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
    pub async fn begin<'a>(
        &'a self,
        request: &'a HttpRequest,
        key: LinkKey,
        token: Option<&str>,
    ) -> HttpResult<Edit<'a>> {
        let access = self.authors.access(request, key, token).await?;
        access.require_editor()?;
        let (paste, user) = (&access.row.paste, access.caller.as_ref().map(|caller| &caller.name));
        if paste.burn || paste.is_encrypted {
            let kind = if paste.burn { "a burn paste" } else { "an encrypted paste" };
            return Err(Problem::new(StatusCode::CONFLICT, format!("{kind} cannot be edited: upload a new one")));
        }
        self.limits.admit(if user.is_some() { Action::Upload } else { Action::AnonymousUpload }, request, user)?;
        // Disabling an account must stop its tokens too.
        if let Some(owner) = paste.owner.as_ref().filter(|&owner| Some(owner) != user)
            && accounts::find_user(&*self.store.stores.index, owner).await?.is_none_or(|owner| owner.disabled)
        {
            return Err(Problem::forbidden("the account of this paste's owner is closed"));
        }
        Ok(Edit { editor: self, request, key: paste.key, options: UploadOptions::default() })
    }
}

/// An edit that has passed the checks which need no body.
pub struct Edit<'a> {
    editor: &'a Editor,
    request: &'a HttpRequest,
    key: PasteKey,
    pub options: UploadOptions,
}

impl Edit<'_> {
    /// Returns the newest revision once it is durable. `is_base` says whether the edit was made from a revision. An
    /// edit that changes nothing makes none, so a retry is safe.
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
                let cause = format!("the paste has changed since: its newest revision is {}", newest.number());
                return Err(Problem::new(StatusCode::PRECONDITION_FAILED, cause));
            }
            let head = newest.row.head.clone().unwrap_or_else(|| Head::unedited(self.key));
            let revision_of = RevisionOf { paste: self.key, number: head.last() + 1 };
            let description = self.describe(&newest.row.paste, revision_of, &received.content);
            if self.changes_nothing(&newest, &description, &received.content).await? {
                return Ok(newest);
            }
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

    /// An edit keeps the title and the syntax, unless it gives them or replaces a file by one of another name.
    fn describe(&self, current: &Paste, revision_of: RevisionOf, content: &Content) -> Description {
        let first_bytes = match content {
            Content::Text(bytes) | Content::Encrypted(bytes) => bytes.clone(),
            Content::Files(files) => files[0].bytes.clone(),
        };
        let is_named_after_file = current.title.as_deref().is_none_or(|title| is_file_name(title, &first_bytes));
        let new_name = self.options.title.as_ref().filter(|_| !self.options.is_given("title"));
        let is_renamed = is_named_after_file && new_name.is_some_and(|name| Some(name) != current.title.as_ref());
        let choose = |name, new: &Option<String>, old: &Option<String>| {
            if is_renamed || self.options.is_given(name) { new.clone() } else { old.clone() }
        };
        Description {
            // So that no list has the edit, and no reader may open it by itself.
            owner: None,
            visibility: Visibility::Private,
            title: choose("title", &self.options.title, &current.title),
            syntax: choose("syntax", &self.options.syntax, &current.syntax),
            burn: false,
            created_at: time::now(),
            expires_at: current.expires_at,
            revision_of: Some(revision_of),
        }
    }

    async fn changes_nothing(
        &self,
        newest: &Revision,
        description: &Description,
        content: &Content,
    ) -> HttpResult<bool> {
        let paste = &newest.stored.paste;
        if (&paste.title, &paste.syntax, paste.content_size() as usize)
            != (&description.title, &description.syntax, content.size())
        {
            return Ok(false);
        }
        let is_same = |(entry, file): (&FileEntry, &File)| entry.name == file.name && entry.matches(&file.bytes);
        Ok(match (self.editor.pastes.manifest(&newest.stored, self.request).await?, content) {
            (None, Content::Text(text)) => paste.matches(text),
            (Some(old), Content::Files(new)) => old.files.len() == new.len() && old.files.iter().zip(new).all(is_same),
            _ => false,
        })
    }
}
