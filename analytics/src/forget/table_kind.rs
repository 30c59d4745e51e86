//! Which columns of a table name people.

use deltalake::DeltaTable;
use spillway_domain::stores::log::Topic;

use super::aliases::{Aliases, EMBEDDED, FOLDED};
use super::{ANONYMOUS_ID, OWNER, PRODUCER, TARGET, USER_ID, is_named};
use crate::delta::topic_of;
use crate::source_field::RECORD_KEY;
use crate::{LakeResult, TableName};

#[derive(Debug, Clone)]
pub(crate) enum TableKind {
    /// Events or log lines, or what a flow has made of them.
    Records(Aliases),
    Pastes,
    Rejected,
    /// An imported table.
    Lookup,
}

/// Which names a column may hold.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct NameContent {
    /// The names of accounts alone, and not those of producers' users.
    pub only_accounts: bool,
    /// Also the kinds of page that the server's own visits have as their `target`.
    pub kinds_of_page: bool,
    /// Names whose case or outer spaces a flow has changed.
    pub folded: bool,
    /// Names that a flow has put into a longer text or a list.
    pub embedded: bool,
}

impl TableKind {
    pub fn of_topic(topic: Topic) -> Self {
        if topic == Topic::Pastes { Self::Pastes } else { Self::Records(Aliases::default()) }
    }

    pub fn of_table(name: &TableName, table: &DeltaTable) -> LakeResult<Self> {
        Ok(match name.as_str() {
            "pastes" => Self::Pastes,
            "rejected" => Self::Rejected,
            _ if name.is_built_in() || topic_of(table)?.is_some() => Self::Records(Aliases::of_table(table)?),
            _ => Self::Lookup,
        })
    }

    pub(super) fn content_of(&self, column: &str) -> Option<NameContent> {
        let has_origin = |origin| matches!(self, Self::Records(aliases) if aliases.has(column, origin));
        let copies = |origin| is_named(column, origin) || has_origin(origin);
        let has_targets = matches!(self, Self::Records(_)) && copies(TARGET);
        let has_users = has_targets
            || copies(USER_ID)
            || (matches!(self, Self::Records(_)) && (copies(ANONYMOUS_ID) || column == RECORD_KEY));
        let has_accounts = match self {
            Self::Records(_) | Self::Rejected => copies(PRODUCER),
            Self::Pastes => column == OWNER,
            Self::Lookup => false,
        };
        let content = NameContent {
            only_accounts: !has_users,
            kinds_of_page: has_targets,
            folded: has_origin(FOLDED),
            embedded: has_origin(EMBEDDED),
        };
        (has_users || has_accounts).then_some(content)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn owners_and_producers_are_accounts_and_a_lookup_names_people_only_in_user_id() {
        let only_accounts = |kind: &TableKind, column| kind.content_of(column).map(|content| content.only_accounts);
        let columns = ["User_Id", "target", "producer", "owner"];
        let each = |kind| columns.map(|column| only_accounts(&kind, column));
        assert_eq!(each(TableKind::of_topic(Topic::Events)), [Some(false), Some(false), Some(true), None]);
        assert_eq!(each(TableKind::of_topic(Topic::Pastes)), [Some(false), None, None, Some(true)]);
        assert_eq!(each(TableKind::Lookup), [Some(false), None, None, None]);
    }
}
