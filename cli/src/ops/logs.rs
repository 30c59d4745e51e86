//! Logs, which go to standard error as text or as JSON.

use std::fmt::Display;
use std::io::{IsTerminal, stderr};
use std::panic::PanicHookInfo;

use spillway_analytics::LakeError;
use spillway_domain::StoreError;
use spillway_domain::accounts::AccountError;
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

/// An error after its contexts, as anyhow's `{:#}` shows it; but our own errors already quote their sources.
pub fn with_causes(error: &anyhow::Error) -> String {
    let ours = error.chain().position(|it| it.is::<LakeError>() || it.is::<StoreError>() || it.is::<AccountError>());
    let shown = error.chain().take(ours.map_or(usize::MAX, |place| place + 1));
    shown.map(ToString::to_string).collect::<Vec<_>>().join(": ")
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_shown_with_its_context_and_names_its_source_once() {
        let store = anyhow::Error::from(StoreError::unavailable("the index", "the disk is full"));
        assert_eq!(
            with_causes(&store.context("cannot start")),
            "cannot start: the index is unavailable: the disk is full"
        );
        let account = AccountError::from(StoreError::refused("the index is newer"));
        assert_eq!(with_causes(&account.into()), "the index is newer");
        assert_eq!(with_causes(&LakeError::invalid("there is no flow `a`").into()), "there is no flow `a`");
        assert_eq!(with_causes(&anyhow::anyhow!("inner").context("outer")), "outer: inner");
    }
}
