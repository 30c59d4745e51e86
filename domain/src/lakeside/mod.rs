//! What the API asks of the lake and the workers, without knowing either.

pub mod analyst;
pub mod console;
pub mod statistics;

use std::sync::Arc;

#[derive(Clone)]
pub struct Lakeside {
    pub statistics: Arc<dyn statistics::Statistics>,
    pub analyst: Arc<dyn analyst::Analyst>,
    pub console: Arc<dyn console::Console>,
}
