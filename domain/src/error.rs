//! How input and stores fail, sorted by what the caller should do.

use std::error::Error;
use std::ops::Deref;
use std::sync::Arc;

use derive_more::with_trait::Display;

/// Input that breaks a rule. The text is for the person who gave it, and names the cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// Try again later. A write that fails this way may still have taken effect.
    #[error("{store} is unavailable: {source}")]
    Unavailable { store: &'static str, source: Cause },
    /// A fault that only an operator can fix: a newer format, another install's bucket, a missing `spillway init`.
    #[error("{0}")]
    Refused(#[source] Cause),
}

pub type StoreResult<T> = Result<T, StoreError>;

impl StoreError {
    pub fn unavailable(store: &'static str, cause: impl Into<Cause>) -> Self {
        Self::Unavailable { store, source: cause.into() }
    }

    pub fn refused(cause: impl Into<Cause>) -> Self {
        Self::Refused(cause.into())
    }
}

/// Our words for a failure, and the error behind them, to which it dereferences. Any error or text converts to one.
#[derive(Debug, Clone, Display)]
#[display("{message}")]
pub struct Cause {
    message: String,
    source: Arc<dyn Error + Send + Sync>,
}

impl Cause {
    /// `context`, a colon, and then what `cause` says.
    pub fn within(context: impl Display, cause: impl Into<Self>) -> Self {
        cause.into().reworded(|message| format!("{context}: {message}"))
    }

    pub fn reworded(self, reword: impl FnOnce(&str) -> String) -> Self {
        Self { message: reword(&self.message), source: self.source }
    }
}

impl<E: Into<Box<dyn Error + Send + Sync>>> From<E> for Cause {
    fn from(error: E) -> Self {
        let source: Arc<dyn Error + Send + Sync> = error.into().into();
        Self { message: source.to_string(), source }
    }
}

impl Deref for Cause {
    type Target = dyn Error + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &*self.source
    }
}

impl PartialEq for Cause {
    fn eq(&self, other: &Self) -> bool {
        self.message == other.message
    }
}

impl Eq for Cause {}

/// Refuses what a newer release stamped, since this one might misread or damage it.
pub fn check_format(what: impl Display, stamped: u32, known: u32) -> StoreResult<()> {
    if stamped <= known {
        return Ok(());
    }
    Err(StoreError::refused(format!(
        "{what} has format version {stamped}, and this Spillway knows versions up to {known}: upgrade Spillway"
    )))
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn a_store_error_keeps_the_error_behind_its_words() {
        let cause = Cause::within("/data/index.db", io::Error::new(io::ErrorKind::StorageFull, "the disk is full"));
        let errors = [StoreError::unavailable("the index", cause.clone()), StoreError::refused(cause)];
        assert_eq!(errors[0].to_string(), "the index is unavailable: /data/index.db: the disk is full");
        for error in errors {
            let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
            assert_eq!(source.map(io::Error::kind), Some(io::ErrorKind::StorageFull));
        }
    }
}
