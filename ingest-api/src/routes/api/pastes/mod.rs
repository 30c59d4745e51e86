//! `/api/v1/pastes`

mod create;
mod delete;
mod list;
mod show;

pub use self::create::create;
pub use self::delete::delete;
pub use self::list::list;
pub use self::show::show;
