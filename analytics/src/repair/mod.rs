//! Brings the lake back after damage or a restore. `lake::check_table` finds the damage.

mod broken_files;
mod paste_ids;

pub use self::broken_files::{can_recount, finish_repair, missing_records, remove_broken_files};
pub use self::paste_ids::highest_paste_id;
