//! Logs, which go to standard error as text or as JSON.

use std::io::{IsTerminal, stderr};

use spillway_domain::settings::LogFormat;
use tracing_subscriber::EnvFilter;

/// Libraries log failures that we handle and report ourselves. `RUST_LOG` replaces this.
const DEFAULT_FILTER: &str = "off,spillway=info,actix_server=error,actix_http=off";

pub fn start(format: LogFormat) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| DEFAULT_FILTER.into());
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(stderr);
    match format {
        LogFormat::Text => logger.with_ansi(stderr().is_terminal()).with_target(false).init(),
        LogFormat::Json => logger.json().flatten_event(true).with_span_list(false).init(),
    }
}

/// The error that ends the process, which no filter may hide.
pub fn last_words(format: LogFormat, error: &anyhow::Error) {
    match format {
        LogFormat::Text => eprintln!("error: {error:#}"),
        LogFormat::Json => {
            let (timestamp, message) = (spillway_domain::time::now(), format!("{error:#}"));
            eprintln!("{}", serde_json::json!({ "timestamp": timestamp, "level": "ERROR", "message": message }));
        }
    }
}
