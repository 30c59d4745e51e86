//! `sql`, `import`, `demo` and SQL over HTTP, as an analyst meets them.

mod commands;
mod demo;
mod manual;
mod sql_endpoint;
