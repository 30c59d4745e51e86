//! Forgetting users: `account` erases one from the index, and `rewrite` carries the requests out in the lake.

mod account;
mod rewrite;

pub use self::rewrite::Urgency;
