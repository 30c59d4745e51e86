//! Authentication: the user behind an API key or a session's cookie, and the guard against forged requests.

mod callers;
mod csrf;
mod host_cookie;
mod session_lookup;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use spillway_domain::UserName;
use spillway_domain::accounts::{Role, TableAccess, User};

pub use self::callers::{Callers, require_role, wrong_key};
pub use self::host_cookie::HostCookie;

#[derive(Clone, Serialize, Deserialize)]
pub struct Caller {
    /// The account's id. Unlike its name, it is never reused.
    pub id: Arc<str>,
    pub name: UserName,
    pub role: Role,
    pub tables: TableAccess,
}

impl From<User> for Caller {
    fn from(user: User) -> Self {
        Self { tables: user.readable_tables(), id: user.id.into(), name: user.name, role: user.role }
    }
}
