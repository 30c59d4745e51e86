//! The pipeline as its page shows it.

use spillway_domain::lakeside::console::Console;

use crate::Pipeline;

impl Console for Pipeline {}
