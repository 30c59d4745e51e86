//! The index's JSON documents, each with its type. The module that owns a kind of document declares it as a constant.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::index::{Collection, Index, Ttl};
use crate::runtime::backoff::Backoff;
use crate::{Cause, StoreError, StoreResult};

/// How often a change to a document loses a race before it gives up.
const UPDATE_ATTEMPTS: usize = 50;

/// Where one `T` is kept.
pub struct Document<T> {
    collection: Collection,
    name: Cow<'static, str>,
    holds: PhantomData<fn() -> T>,
}

/// The documents of a collection whose names start with a prefix, each a `T`.
pub struct Documents<T>(Document<T>);

/// A value with the exact JSON that stands for it, which is what a compare-and-set compares.
pub struct Revision<T> {
    pub value: T,
    json: String,
}

/// A whole collection as of one moment, from which [`Documents::among`] picks each kind.
pub struct Contents(Vec<(String, String)>);

impl<T: Serialize> Revision<T> {
    pub fn of(value: T) -> Self {
        Self { json: to_json(&value), value }
    }
}

impl<T: Serialize + DeserializeOwned> Document<T> {
    pub const fn new(collection: Collection, name: &'static str) -> Self {
        Self { collection, name: Cow::Borrowed(name), holds: PhantomData }
    }

    pub async fn get(&self, index: &dyn Index) -> StoreResult<Option<T>> {
        Ok(self.revision(index).await?.map(|revision| revision.value))
    }

    pub async fn revision(&self, index: &dyn Index) -> StoreResult<Option<Revision<T>>> {
        index.get(self.collection, &self.name).await?.map_or(Ok(None), |json| self.parse(json))
    }

    /// Stores `new` unless there is a document already, and returns whichever is now stored.
    pub async fn get_or_create(&self, index: &dyn Index, new: T, ttl: Ttl) -> StoreResult<T> {
        if self.swap(index, None, &new, ttl).await? {
            return Ok(new);
        }
        let lapsed = || StoreError::unavailable("the index", "a document lapsed while it was being read");
        self.get(index).await?.ok_or_else(lapsed)
    }

    /// Compare-and-set: stores `new` if the document is `old`, and says whether this call did.
    pub async fn swap(&self, index: &dyn Index, old: Option<&Revision<T>>, new: &T, ttl: Ttl) -> StoreResult<bool> {
        index.swap(self.collection, &self.name, old.map(|old| &*old.json), &to_json(new), ttl).await
    }

    /// Compare-and-set: deletes the document if it is `old`, and says whether this call did.
    pub async fn delete(&self, index: &dyn Index, old: &Revision<T>) -> StoreResult<bool> {
        index.delete(self.collection, &self.name, &old.json).await
    }

    /// Overwrites the document, as [`Index::put`] allows. `None` withdraws it, and leaves a `null`.
    pub async fn put(&self, index: &dyn Index, new: Option<&T>, ttl: Duration) -> StoreResult<()> {
        index.put(self.collection, &self.name, &to_json(&new), Some(ttl)).await
    }

    /// Changes the document atomically, starting from the default. `change` runs again whenever it loses a race.
    pub async fn update<R, E>(&self, index: &dyn Index, mut change: impl FnMut(&mut T) -> Result<R, E>) -> Result<R, E>
    where
        T: Default,
        E: From<StoreError>,
    {
        self.update_if_any(index, |value| change(value.get_or_insert_default())).await
    }

    /// As [`Self::update`], for a `change` that must see whether there is a document.
    pub async fn update_if_any<R, E: From<StoreError>>(
        &self,
        index: &dyn Index,
        mut change: impl FnMut(&mut Option<T>) -> Result<R, E>,
    ) -> Result<R, E> {
        let mut backoff = Backoff::for_races();
        for _ in 0..UPDATE_ATTEMPTS {
            let old = index.get(self.collection, &self.name).await?;
            let mut value = old.clone().map_or(Ok(None), |json| self.parse(json))?.map(|old| old.value);
            let result = change(&mut value)?;
            if index.swap(self.collection, &self.name, old.as_deref(), &to_json(&value), None).await? {
                return Ok(result);
            }
            backoff.wait().await;
        }
        Err(self.contended().into())
    }

    /// Deletes the document whatever it holds, and says whether this call did.
    pub async fn discard(&self, index: &dyn Index) -> StoreResult<bool> {
        let mut backoff = Backoff::for_races();
        for _ in 0..UPDATE_ATTEMPTS {
            let Some(old) = index.get(self.collection, &self.name).await? else { return Ok(false) };
            if index.delete(self.collection, &self.name, &old).await? {
                return Ok(true);
            }
            backoff.wait().await;
        }
        Err(self.contended())
    }

    fn parse(&self, json: String) -> StoreResult<Option<Revision<T>>> {
        if json == "null" && matches!(self.collection, Collection::Notices | Collection::Outbox) {
            return Ok(None);
        }
        let place = || format!("the index has an unreadable entry in {}", self.collection.name());
        let value = serde_json::from_str(&json).map_err(|error| StoreError::refused(Cause::within(place(), error)))?;
        Ok(Some(Revision { value, json }))
    }

    fn contended(&self) -> StoreError {
        let cause = format!("too many writers are changing an entry in {}", self.collection.name());
        StoreError::unavailable("the index", cause)
    }
}

impl<T: Serialize + DeserializeOwned> Documents<T> {
    pub const fn new(collection: Collection, prefix: &'static str) -> Self {
        Self(Document::new(collection, prefix))
    }

    pub fn named(&self, name: impl std::fmt::Display) -> Document<T> {
        Document { name: format!("{}{name}", self.0.name).into(), ..self.0 }
    }

    /// In order of name, each with the part of its name after the prefix.
    pub async fn all(&self, index: &dyn Index) -> StoreResult<Vec<(String, Revision<T>)>> {
        self.among(&Contents::load(index, self.0.collection).await?)
    }

    /// As [`Self::all`], with no further request.
    pub fn among(&self, contents: &Contents) -> StoreResult<Vec<(String, Revision<T>)>> {
        let mut found = Vec::new();
        for (name, json) in &contents.0 {
            if let Some(rest) = name.strip_prefix(&*self.0.name) {
                found.extend(self.0.parse(json.clone())?.map(|revision| (rest.to_owned(), revision)));
            }
        }
        Ok(found)
    }
}

impl Contents {
    pub async fn load(index: &dyn Index, collection: Collection) -> StoreResult<Self> {
        let mut documents = index.all(collection).await?;
        documents.sort_unstable();
        Ok(Self(documents))
    }
}

/// Serialises our own plain data types, which cannot fail.
pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("documents are plain data with text keys")
}
