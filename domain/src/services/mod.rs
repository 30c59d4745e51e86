//! What the API asks of the lake and the workers, without knowing either.

pub mod pipeline;
pub mod sql;
pub mod sql_wire;
pub mod statistics;

use std::sync::Arc;

#[derive(Clone)]
pub struct Services {
    pub statistics: Arc<dyn statistics::Statistics>,
    pub sql: Arc<dyn sql::QueryService>,
    pub pipeline: Arc<dyn pipeline::PipelineControl>,
}
