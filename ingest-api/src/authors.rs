//! Who may change a paste: its owner, and whoever holds its token. An admin may only delete.

use std::sync::Arc;

use actix_web::HttpRequest;
use spillway_domain::Stores;
use spillway_domain::accounts::{self, Role};
use spillway_domain::paste::{LinkKey, TokenRights};
use spillway_domain::stores::index::PasteRow;

use crate::auth::{Caller, Callers};
use crate::http::{HttpResult, Problem};
use crate::limits::RateLimits;
use crate::read::LivePastes;

pub struct Authors {
    pub stores: Stores,
    /// Whether someone with no account may publish.
    pub allows_anonymous: bool,
    pub callers: Arc<Callers>,
    pub limits: Arc<RateLimits>,
    pub pastes: Arc<LivePastes>,
}

/// A live paste, and what one request may do to it.
pub struct Access {
    pub row: Arc<PasteRow>,
    pub caller: Option<Caller>,
    /// What the caller may do as its owner or with its token.
    pub rights: Option<TokenRights>,
    has_sent_token: bool,
}

impl Authors {
    pub async fn access(&self, request: &HttpRequest, key: LinkKey, token: Option<&str>) -> HttpResult<Access> {
        let caller = self.callers.identify(request).await?;
        if caller.is_none() && token.is_none() {
            return Err(Problem::unauthorized("this needs the paste's `X-Token`, or its owner's API key"));
        }
        let (name, by_token) =
            (caller.as_ref().map(|it| &it.name), token.and_then(|it| key.rights_of(&self.stores.install, it)));
        let access = |row: Arc<PasteRow>| {
            let is_owner = name.is_some() && name == row.paste.owner.as_ref();
            let rights = is_owner.then_some(TokenRights::EditAndDelete).or(by_token);
            Access { row, caller: caller.clone(), rights, has_sent_token: token.is_some() }
        };
        // A 403 would tell a stranger that a private paste exists.
        let may_know = |it: &Access| it.require_deleter().is_ok() || it.row.paste.is_readable_by(name);
        let known = async || Ok(self.pastes.find_by_link(key).await?.map(access).filter(may_know));
        self.limits.limit_misses(request, name, known).await
    }

    /// For a request that changes what a link shows. A token is no way round an operator who has shut its holder out.
    pub async fn access_to_edit(&self, request: &HttpRequest, key: LinkKey, token: Option<&str>) -> HttpResult<Access> {
        let access = self.access(request, key, token).await?;
        match access.rights {
            Some(TokenRights::EditAndDelete) => {}
            Some(TokenRights::Delete) => {
                return Err(Problem::forbidden("this token is from before edits, and only deletes the whole paste"));
            }
            None => return Err(access.refusal()),
        }
        match (&access.row.paste.owner, &access.caller) {
            (None, None) if !self.allows_anonymous => {
                Err(Problem::unauthorized("this server takes no anonymous edits: send an API key"))
            }
            (Some(owner), _) if accounts::find_user(&*self.stores.index, owner).await?.is_none_or(|it| it.disabled) => {
                Err(Problem::forbidden("the account of this paste's owner is closed"))
            }
            _ => Ok(access),
        }
    }
}

impl Access {
    pub fn require_deleter(&self) -> HttpResult<()> {
        let is_admin = self.caller.as_ref().is_some_and(|caller| caller.role == Role::Admin);
        if is_admin || self.rights.is_some() { Ok(()) } else { Err(self.refusal()) }
    }

    fn refusal(&self) -> Problem {
        Problem::forbidden(if self.has_sent_token {
            "the `X-Token` is not this paste's"
        } else {
            "this paste is not yours"
        })
    }
}
