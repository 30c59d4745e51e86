//! The index's collections of documents.

use std::time::Duration;

/// How long a document stays, in whole seconds; `None` is for ever. In `System` and `Notices`, a minute at most.
pub type Ttl = Option<Duration>;

/// A namespace of JSON documents.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Collection {
    /// The install, the next serial number, the flows.
    System,
    Users,
    ApiKeys,
    /// Browsers that are logged in.
    Sessions,
    /// Users of single sign-on, under a keyed hash of their issuer and subject.
    Identities,
    /// Pastes that someone has reported, until an admin deals with them.
    Reports,
    /// Idempotency keys, and forms that have been sent.
    Claims,
    /// Each day's salt for `visitor`.
    Salts,
    /// What running processes tell each other, briefly.
    Notices,
    /// The events of deletes, until they are in the log.
    Outbox,
    /// Revisions that were deleted lately.
    DeletedRevisions,
    /// Requests to forget a user, under a keyed hash of the name.
    Forgotten,
}

impl Collection {
    pub fn named(name: &str) -> Option<Self> {
        use Collection::*;
        let accounts = [Users, ApiKeys, Sessions, Identities, Forgotten];
        let rest = [System, Reports, Claims, Salts, Notices, Outbox, DeletedRevisions];
        accounts.into_iter().chain(rest).find(|collection| collection.name() == name)
    }

    /// Part of the stored format.
    pub fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::Users => "users",
            Self::ApiKeys => "api_keys",
            Self::Sessions => "logins",
            Self::Identities => "identities",
            Self::Reports => "reports",
            Self::Claims => "claims",
            Self::Salts => "salts",
            Self::Notices => "notices",
            Self::Outbox => "outbox",
            Self::DeletedRevisions => "deleted_revisions",
            Self::Forgotten => "forgotten",
        }
    }
}
