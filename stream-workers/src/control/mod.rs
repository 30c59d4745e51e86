//! What commands and pages ask for.

pub mod apply_flows;
pub mod check;
pub mod erase_users;
pub mod flows_file;
pub mod maintain;
pub mod manage_flows;
pub mod pipeline_page;
pub mod replay;
pub mod statistics;
pub mod status;
