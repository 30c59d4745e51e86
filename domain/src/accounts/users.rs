//! A user's document, and the changes to it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{AccountError, ApiKey, NewKey, PasswordHash, Role, UserName, keys, logins};
use crate::index::{Index, Shelf, parse_document};
use crate::lakeside::analyst::TableAccess;
use crate::{Invalid, StoreResult, time};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub id: String,
    pub name: UserName,
    pub role: Role,
    pub created_at: Timestamp,
    /// Nothing proves a disabled user. Their pastes stay.
    pub disabled: bool,
    pub password: Option<PasswordHash>,
    pub keys: Vec<ApiKey>,
    #[serde(default)]
    pub tables: TableAccess,
    /// A login holds only while this is what it was at its start, so one step ends them all.
    pub(super) generation: u64,
}

impl User {
    fn new(name: UserName, role: Role) -> Self {
        Self {
            id: format!("{:032x}", rand::random::<u128>()),
            name,
            role,
            created_at: time::now(),
            disabled: false,
            password: None,
            keys: Vec::new(),
            tables: TableAccess::All,
            generation: 0,
        }
    }

    pub fn has_password(&self) -> bool {
        self.password.is_some()
    }
}

/// Makes a user with no password, and returns their API key, which no store holds.
pub async fn add_user(
    index: &(dyn Index + 'static),
    name: UserName,
    role: Role,
    tables: TableAccess,
) -> Result<String, AccountError> {
    check_tables(role, &tables)?;
    let NewKey { key, secret } = NewKey::issue(index, &name, "first key").await?;
    create(index, User { keys: vec![key], tables, ..User::new(name, role) }).await?;
    Ok(secret)
}

/// Makes a user with the least role and no API key.
pub async fn sign_up(
    index: &(dyn Index + 'static),
    name: UserName,
    password: PasswordHash,
) -> Result<User, AccountError> {
    create(index, User { password: Some(password), ..User::new(name, Role::User) }).await
}

/// Whatever the case of `name`.
pub async fn find_user(index: &(dyn Index + 'static), name: &UserName) -> StoreResult<Option<User>> {
    index.read(Shelf::Users, name.folded().as_str()).await
}

/// In order of name.
pub async fn all_users(index: &(dyn Index + 'static)) -> StoreResult<Vec<User>> {
    let mut documents = index.all(Shelf::Users).await?;
    documents.sort_unstable();
    documents.iter().map(|(_, document)| parse_document(Shelf::Users, document)).collect()
}

/// Ends the user's logins, and leaves their API keys.
pub async fn set_password(
    index: &(dyn Index + 'static),
    name: &UserName,
    password: PasswordHash,
) -> Result<User, AccountError> {
    change(index, name, |user| {
        user.password = Some(password.clone());
        user.generation += 1;
        Ok(user.clone())
    })
    .await
}

/// Disabling ends the user's logins for good. Their password and API keys work again once they are enabled.
pub async fn set_disabled(index: &(dyn Index + 'static), name: &UserName, disabled: bool) -> Result<(), AccountError> {
    change(index, name, |user| {
        user.disabled = disabled;
        user.generation += u64::from(disabled);
        Ok(())
    })
    .await
}

pub async fn set_tables(
    index: &(dyn Index + 'static),
    name: &UserName,
    tables: TableAccess,
) -> Result<(), AccountError> {
    change(index, name, |user| {
        check_tables(user.role, &tables)?;
        user.tables = tables.clone();
        Ok(())
    })
    .await
}

/// Deletes a disabled user's keys, logins and document. The document goes last, so that this can be repeated.
pub async fn erase_user(index: &(dyn Index + 'static), name: &UserName) -> StoreResult<()> {
    keys::discard_all_of(index, name).await?;
    logins::discard_all_of(index, name).await?;
    index.erase_user(name).await
}

fn check_tables(role: Role, tables: &TableAccess) -> Result<(), Invalid> {
    match tables {
        TableAccess::Only(_) if role != Role::Analyst => {
            Err(Invalid(format!("only an `analyst` can be held to some tables, and this role is `{}`", role.name())))
        }
        _ => Ok(()),
    }
}

pub(super) async fn change<R>(
    index: &(dyn Index + 'static),
    name: &UserName,
    edit: impl Fn(&mut User) -> Result<R, AccountError>,
) -> Result<R, AccountError> {
    let edit = |user: &mut Option<User>| edit(user.as_mut().ok_or_else(|| AccountError::NoUser(name.clone()))?);
    index.update(Shelf::Users, name.folded().as_str(), edit).await
}

async fn create(index: &(dyn Index + 'static), user: User) -> Result<User, AccountError> {
    let standing = index.read_or_create(Shelf::Users, user.name.folded().as_str(), user.clone(), None).await?;
    if standing.id == user.id { Ok(user) } else { Err(AccountError::Taken(standing.name)) }
}
