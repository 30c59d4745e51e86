//! Users, their roles, and the ways to authenticate: an API key, a password, single sign-on and a browser's session.
//!
//! A user's one document decides what is valid, so each change is one compare-and-set. The documents of API keys,
//! identities and sessions only point to it.

mod api_keys;
mod identities;
mod management;
mod password;
mod rights;
mod secret;
mod sessions;
mod user;

pub use self::api_keys::{MAX_LABEL_CHARS, NewKey, add_key, authenticate, revoke_key};
pub use self::identities::Identity;
pub use self::management::{REFUSED_WITHIN, add_user, erase_user, set_disabled, set_password, set_tables, sign_up};
pub use self::password::{MAX_PASSWORD_CHARS, MIN_PASSWORD_CHARS, Password, PasswordHash};
pub use self::rights::{Role, TableAccess};
pub use self::secret::digest;
pub use self::sessions::{SessionStart, end_session, find_session, session_start, start_session, start_session_as};
pub use self::user::{AccountError, ApiKey, MAX_KEYS, User, all_users, find_user};
