//! Deleting a paste: by its owner, an admin, or whoever holds its token.

use std::sync::Arc;

use actix_web::HttpRequest;
use jiff::Timestamp;
use spillway_domain::accounts::Role;
use spillway_domain::lifecycle::outbox;
use spillway_domain::paste::{LinkKey, Paste};
use spillway_domain::stores::index::PasteRow;
use spillway_domain::{Stores, UserName};
use spillway_schemas::{EventKind, EventRecord};

use crate::auth::Callers;
use crate::events::new_event_id;
use crate::http::{HttpResult, Problem};
use crate::limits::RateLimits;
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
    pub callers: Arc<Callers>,
    pub limits: Arc<RateLimits>,
    pub pastes: Arc<LivePastes>,
}

impl Remover {
    pub async fn delete(&self, request: &HttpRequest, key: LinkKey, token: Option<&str>) -> HttpResult<()> {
        let caller = self.callers.identify(request).await?;
        if caller.is_none() && token.is_none() {
            return Err(Problem::unauthorized("deleting needs the paste's `X-Token`, or its owner's API key"));
        }
        let is_admin = caller.as_ref().is_some_and(|caller| caller.role == Role::Admin);
        let has_token = token.is_some_and(|token| key.has_delete_token(&self.stores.install, token));
        let name = caller.map(|caller| caller.name);
        let holds = |paste: &Paste| has_token || (name.is_some() && name == paste.owner);
        let may_delete = |paste: &Paste| is_admin || holds(paste);

        // A 403 would tell a stranger that a private paste exists.
        let may_know = |paste: &Paste| may_delete(paste) || paste.is_readable_by(name.as_ref());
        let known = async || Ok(self.pastes.find_by_link(key).await?.filter(|row| may_know(&row.paste)));
        let row = self.limits.limit_misses(request, name.as_ref(), known).await?;
        if !may_delete(&row.paste) {
            let cause = if token.is_some() { "the `X-Token` is not this paste's" } else { "this paste is not yours" };
            return Err(Problem::forbidden(cause));
        }
        let by = match &name {
            Some(admin) if !holds(&row.paste) => DeletedBy::Admin(admin),
            user => DeletedBy::Holder(user.as_ref()),
        };
        self.delete_as(&row, by).await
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
