//! Logs, which go to standard error as text or as JSON.

use std::fmt::Display;
use std::io::{IsTerminal, stderr};
use std::panic::PanicHookInfo;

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
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match format {
        _ if is_aborted_upload(panic) => {}
        LogFormat::Text => usual(panic),
        LogFormat::Json => report(format, panic),
    }));
}

/// An error that ends the process, or a panic, which no filter may hide.
pub fn report(format: LogFormat, error: &impl Display) {
    match format {
        LogFormat::Text => eprintln!("error: {error:#}"),
        LogFormat::Json => {
            let (timestamp, message) = (spillway_domain::time::now(), format!("{error:#}"));
            eprintln!("{}", serde_json::json!({ "timestamp": timestamp, "level": "ERROR", "message": message }));
        }
    }
}

/// When a Parquet upload fails, deltalake aborts it, object_store panics at that, and deltalake catches the panic.
/// The failure itself comes back as an error, which is logged.
fn is_aborted_upload(panic: &PanicHookInfo) -> bool {
    panic.payload_as_str() == Some("Already shut down")
        && panic.location().is_some_and(|location| location.file().ends_with("src/buffered.rs"))
}
