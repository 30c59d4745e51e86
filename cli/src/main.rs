//! The `spillway` binary: settings, wiring and commands. It is the one crate that knows all the others.

mod commands;
mod layers;
mod ops;
mod wiring;

use std::io::{ErrorKind, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};
use tracing_subscriber::EnvFilter;

use crate::commands::Command;
use crate::layers::Layers;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Libraries log failures that we handle and report ourselves. `RUST_LOG` replaces this.
const DEFAULT_LOGS: &str = "off,spillway=info,actix_server=error,actix_http=off";
/// Work that is stuck on a dead store must not keep the process from exiting.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// A pastebin built as an event pipeline
#[derive(Parser)]
#[command(name = "spillway", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    layers: Layers,
}

fn main() -> ExitCode {
    let matches = layers::with_set_flags(Arguments::command()).get_matches();
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| DEFAULT_LOGS.into()))
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        .init();
    match run(&matches) {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever reads our output has had enough, as `head` does.
        Err(error) if error.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(matches: &ArgMatches) -> anyhow::Result<()> {
    let arguments = Arguments::from_arg_matches(matches)?;
    let settings = arguments.layers.settings(matches)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(arguments.command.run(settings));
    runtime.shutdown_timeout(LAST_WAIT);
    outcome
}
