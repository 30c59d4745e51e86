//! The errors that the cluster's stores share.

use std::error::Error;
use std::fmt::Display;

use spillway_domain::{Cause, StoreError};

#[derive(Debug, thiserror::Error)]
#[error("{0} does not exist: run `spillway init`, or `spillway restore` if it is to hold a backup")]
struct Missing(String);

pub fn missing(what: impl Display) -> StoreError {
    StoreError::refused(Missing(what.to_string()))
}

pub fn is_missing(error: &StoreError) -> bool {
    matches!(error, StoreError::Refused(cause) if cause.is::<Missing>())
}

pub fn in_use(place: impl Display, remedy: &str) -> StoreError {
    StoreError::refused(format!(
        "{place} is in use by an install that the index does not hold. For a second install, {remedy}. Otherwise \
         check `cassandra.keyspace`, and restore or repair that keyspace"
    ))
}

/// Adds the messages of an error's sources to its own, which is often no more than "dispatch failure".
pub fn with_sources(error: impl Error + Send + Sync + 'static) -> Cause {
    let sources = std::iter::successors(error.source(), |&source| source.source()).map(ToString::to_string);
    let message =
        sources.fold(
            error.to_string(),
            |text, source| if text.contains(&source) { text } else { format!("{text}: {source}") },
        );
    Cause::from(error).reworded(|_| message)
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[derive(Debug, thiserror::Error)]
    #[error("{0}")]
    struct Outer(&'static str, #[source] io::Error);

    #[test]
    fn what_is_missing_is_known_by_its_type_and_not_by_its_words() {
        let error = missing("the topic");
        assert_eq!(
            error.to_string(),
            "the topic does not exist: run `spillway init`, or `spillway restore` if it is to hold a backup"
        );
        assert!(is_missing(&error) && !is_missing(&StoreError::refused(error.to_string())));
    }

    #[test]
    fn a_clients_error_is_kept_and_its_sources_are_each_told_once() {
        for message in ["dispatch failure", "dispatch failure: reset"] {
            let cause = with_sources(Outer(message, io::Error::other("reset")));
            assert_eq!((&*cause.to_string(), cause.is::<Outer>()), ("dispatch failure: reset", true));
        }
    }
}
