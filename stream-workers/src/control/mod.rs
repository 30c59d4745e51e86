//! The operations behind the CLI's commands and the web pages.

pub mod apply_flows;
pub mod check;
mod declared_sources;
pub mod erase_users;
pub mod flows_file;
pub mod maintain;
pub mod manage_flows;
pub mod pipeline_page;
pub mod replay;
pub mod statistics;
pub mod status;
