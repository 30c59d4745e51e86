//! Making, changing and erasing users.

use std::time::Duration;

use super::api_keys::{self, NewKey};
use super::password::PasswordHash;
use super::rights::{Role, TableAccess};
use super::user::{AccountError, User, change, create};
use super::{identities, sessions};
use crate::stores::index::Index;
use crate::{Invalid, StoreResult, UserName};

/// How soon every node refuses a user who was disabled, and has written the uploads that it took from them.
pub const REFUSED_WITHIN: Duration = Duration::from_secs(6);

/// Makes a user with no password, and returns their API key, which no store holds.
pub async fn add_user(
    index: &dyn Index,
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
pub async fn sign_up(index: &dyn Index, name: UserName, password: PasswordHash) -> Result<User, AccountError> {
    create(index, User { password: Some(password), ..User::new(name, Role::User) }).await
}

/// Ends the user's sessions, and leaves their API keys.
pub async fn set_password(index: &dyn Index, name: &UserName, password: PasswordHash) -> Result<User, AccountError> {
    change(index, name, |user| {
        user.refuse_sign_on()?;
        user.password = Some(password.clone());
        user.generation += 1;
        Ok(user.clone())
    })
    .await
}

/// Disabling ends the user's sessions for good. Their password and API keys work again once they are enabled.
pub async fn set_disabled(index: &dyn Index, name: &UserName, disabled: bool) -> Result<(), AccountError> {
    change(index, name, |user| {
        user.disabled = disabled;
        user.generation += u64::from(disabled);
        Ok(())
    })
    .await
}

pub async fn set_tables(index: &dyn Index, name: &UserName, tables: TableAccess) -> Result<(), AccountError> {
    change(index, name, |user| {
        check_tables(user.role, &tables)?;
        user.tables = tables.clone();
        Ok(())
    })
    .await
}

/// Deletes a disabled user's keys, sessions, identity and document. The document goes last, so this can be repeated.
pub async fn erase_user(index: &dyn Index, name: &UserName) -> StoreResult<()> {
    api_keys::discard_all_of(index, name).await?;
    sessions::discard_all_of(index, name).await?;
    identities::discard_all_of(index, name).await?;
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
