//! The `spillway` binary: settings, wiring and commands. It is the one crate that knows all the others.

mod background;
mod commands;
mod layers;
mod ops;
mod wiring;

use std::io::{ErrorKind, Write};
use std::time::Duration;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};
use spillway_domain::settings::LogFormat;

use crate::commands::Command;
use crate::layers::{Effective, Layers};
use crate::ops::logs;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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

fn main() {
    let matches = layers::with_set_flags(Arguments::command()).get_matches();
    let (log_format, outcome) = match read(&matches) {
        Ok((command, effective)) => (effective.settings.ops.log_format, run(command, effective)),
        Err(error) => (LogFormat::Text, Err(error)),
    };
    exit(match outcome {
        Ok(()) => 0,
        // Whoever reads our output has had enough, as `head` does.
        Err(error) if error.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) => 0,
        Err(error) => {
            logs::report(log_format, &logs::with_causes(&error));
            1
        }
    })
}

/// Skips the C library's exit handlers. OpenSSL's frees its state while Kafka's threads, which nobody joins, may use it.
#[allow(unsafe_code)]
fn exit(code: i32) -> ! {
    // Whatever wrote to a reader that has gone has had its own error.
    std::io::stdout().flush().ok();
    // SAFETY: it takes no pointer, and ends the process.
    unsafe { nix::libc::_exit(code) }
}

/// Reads the command and the settings, and starts logging as they say.
fn read(matches: &ArgMatches) -> anyhow::Result<(Command, Effective)> {
    let Arguments { mut command, layers } = Arguments::from_arg_matches(matches)?;
    if let Command::Sql(sql) = &mut command {
        sql.choose_server(layers.names_an_install())?;
    }
    let effective = layers.settings(matches, command.opens_stores())?;
    logs::start(effective.settings.ops.log_format);
    for warning in &effective.warnings {
        tracing::warn!("{warning}");
    }
    Ok((command, effective))
}

fn run(command: Command, effective: Effective) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command.run(effective));
    // An abandoned read of a Delta log panics when the runtime goes, and nobody is waiting for its result.
    std::panic::set_hook(Box::new(|_| {}));
    background::shut_down(LAST_WAIT);
    runtime.shutdown_timeout(LAST_WAIT);
    outcome
}
