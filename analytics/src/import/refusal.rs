//! Refusing a file, in words for the person who imports it.

use crate::{LakeError, LakeResult};

pub(super) fn refuse<T>(cause: String) -> LakeResult<T> {
    Err(unreadable(cause))
}

pub(super) fn unreadable(cause: impl std::fmt::Display) -> LakeError {
    LakeError::invalid(cause.to_string())
}

/// Enough of a value to recognise it in a message.
pub(super) fn excerpt(value: &str) -> String {
    format!("{:?}", format!("{value:.48}"))
}
