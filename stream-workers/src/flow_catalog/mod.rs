//! What a flow is: its definition, parameters, tuning and query plan.

mod catalog;
mod contexts;
mod planner;
mod tuning;

pub use self::catalog::{Catalog, Definition, Flow, FlowState, Sources};
pub use self::contexts::{Context, Contexts};
pub use self::planner::{FlowPlanner, create_built_in_tables};
pub use self::tuning::Tuning;
