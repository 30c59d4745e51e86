//! Which columns of a table name people.

use deltalake::DeltaTable;
use spillway_domain::log::Topic;

use super::Aliases;
use crate::flow::topic_of;
use crate::{LakeResult, TableName};

pub(super) const USER_ID: &str = "user_id";
pub(super) const TARGET: &str = "target";
pub(super) const PRODUCER: &str = "producer";
pub(super) const OWNER: &str = "owner";

/// What a set of rows is.
#[derive(Debug, Clone)]
pub(crate) enum Subject {
    /// Events or log lines, or what a flow has made of them.
    Records(Aliases),
    Pastes,
    Rejected,
    /// An imported table.
    Lookup,
}

/// Whose name a column may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Holds {
    AnyUser,
    /// Any user, or a kind of page.
    Target,
    Account,
}

impl Subject {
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

    pub(super) fn holds(&self, column: &str) -> Option<Holds> {
        let source = match self {
            Self::Records(aliases) => aliases.source_of(column).unwrap_or(column),
            _ => column,
        };
        match (self, source.to_ascii_lowercase().as_str()) {
            (_, USER_ID) => Some(Holds::AnyUser),
            (Self::Records(_), TARGET) => Some(Holds::Target),
            (Self::Records(_) | Self::Rejected, PRODUCER) | (Self::Pastes, OWNER) => Some(Holds::Account),
            _ => None,
        }
    }
}
