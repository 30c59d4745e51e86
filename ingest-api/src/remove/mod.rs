//! Deleting a paste, or one of its revisions.

use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use jiff::Timestamp;
use spillway_domain::lifecycle::outbox;
use spillway_domain::lifecycle::revisions::{self, Deletion};
use spillway_domain::paste::LinkKey;
use spillway_domain::stores::index::PasteRow;
use spillway_domain::{Stores, UserName};
use spillway_schemas::{EventKind, EventRecord};

use crate::authors::Authors;
use crate::events::new_event_id;
use crate::http::{HttpResult, Problem, key_in_path, revision_in_query};
use crate::read::LivePastes;

/// By what right a paste is deleted.
#[derive(Clone, Copy)]
pub enum DeletedBy<'a> {
    /// The paste's owner, or someone with its token.
    Holder(Option<&'a UserName>),
    /// A takedown.
    Admin(&'a UserName),
}

pub struct Remover {
    pub stores: Stores,
    pub authors: Arc<Authors>,
    pub pastes: Arc<LivePastes>,
}

impl Remover {
    /// Deletes what a request's path and query name: a paste, or one revision.
    pub async fn delete_named(&self, request: &HttpRequest, token: Option<&str>) -> HttpResult<()> {
        match (key_in_path(request)?, revision_in_query(request)?) {
            (key, Some(number)) => self.delete_revision(request, key, token, number).await,
            (key, None) => self.delete(request, key, token).await,
        }
    }

    pub async fn delete(&self, request: &HttpRequest, key: LinkKey, token: Option<&str>) -> HttpResult<()> {
        let access = self.authors.access(request, key, token).await?;
        access.require_deleter()?;
        let by = match access.caller.as_ref().map(|caller| &caller.name) {
            Some(admin) if access.rights.is_none() => DeletedBy::Admin(admin),
            user => DeletedBy::Holder(user),
        };
        self.delete_as(&access.row, by).await
    }

    /// Removing a revision can change what the link shows, so it takes the right to edit. It makes no event.
    async fn delete_revision(
        &self,
        request: &HttpRequest,
        key: LinkKey,
        token: Option<&str>,
        number: u32,
    ) -> HttpResult<()> {
        let access = self.authors.access_to_edit(request, key, token).await?;
        let (key, index) = (access.row.paste.key, &*self.stores.index);
        let removed = self.pastes.revision(key, Some(number)).await?.ok_or_else(|| Problem::no_revision(number))?;
        let outcome = revisions::delete(index, key, number).await;
        self.pastes.forget(key);
        self.pastes.evict(&removed.stored.paste).await;
        match outcome? {
            Deletion::Done => Ok(()),
            Deletion::NotFound => Err(Problem::no_revision(number)),
            Deletion::OnlyRevision => {
                Err(Problem::new(StatusCode::CONFLICT, "this is the paste's only revision: delete the paste instead"))
            }
        }
    }

    /// Deletes a paste, with its `delete` event, for a caller whose right to do so has been checked. The event has no
    /// `visitor`: the holder of a paste's token is most likely its owner, whom that hash would identify.
    pub async fn delete_as(&self, row: &PasteRow, by: DeletedBy<'_>) -> HttpResult<()> {
        let (user, properties) = match by {
            DeletedBy::Holder(user) => (user, None),
            DeletedBy::Admin(admin) => (Some(admin), Some(r#"{"takedown":true}"#)),
        };
        let (id, user_id) = (new_event_id(), user.map(UserName::as_str));
        let event = EventRecord::new(&id, EventKind::Delete, Timestamp::now().as_microsecond());
        let event = EventRecord { paste_id: Some(row.paste.id), user_id, properties, ..event };
        self.pastes.after_removal(row, outbox::delete(&self.stores, row, event).await).await?;
        if let DeletedBy::Admin(admin) = by {
            tracing::info!(paste_id = row.paste.id, admin = admin.as_str(), "a paste was taken down");
        }
        Ok(())
    }
}
