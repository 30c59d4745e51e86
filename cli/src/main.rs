//! The `spillway` binary: settings, wiring and commands. It is the one crate that knows all the others.

mod background;
mod commands;
mod idle;
mod ops;
mod settings;
mod wiring;

use std::io::{ErrorKind, Write};
use std::time::Duration;

use clap::{ArgMatches, CommandFactory, FromArgMatches};
use spillway_domain::settings::LogFormat;

use crate::commands::{Arguments, Command};
use crate::ops::logs;
use crate::settings::LoadedSettings;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Work that is stuck on a dead store must not keep the process from exiting.
const LAST_WAIT: Duration = Duration::from_secs(1);

fn main() {
    // Our dependencies turn on two providers, and rustls will not choose between them.
    rustls::crypto::aws_lc_rs::default_provider().install_default().expect("nothing has chosen yet");
    let matches = settings::with_set_flags(Arguments::command()).get_matches();
    let (log_format, outcome) = match read(&matches) {
        Ok((command, loaded)) => (loaded.settings.ops.log_format, run(command, loaded)),
        Err(error) => (LogFormat::Text, Err(error)),
    };
    exit(match outcome {
        Ok(()) => 0,
        // The reader of standard output has closed the pipe, as `head` does.
        Err(error) if error.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) => 0,
        Err(error) => {
            logs::report(log_format, &logs::with_causes(&error));
            1
        }
    })
}

/// Skips the C library's exit handlers: OpenSSL's frees state that Kafka's threads, which nobody joins, may still use.
#[allow(unsafe_code)]
fn exit(code: i32) -> ! {
    // A failed flush is ignored: the write to the closed pipe has already had its own error.
    std::io::stdout().flush().ok();
    // SAFETY: `_exit` takes no pointer, and ends the process.
    unsafe { nix::libc::_exit(code) }
}

/// Reads the command and the settings, and starts logging as they say.
fn read(matches: &ArgMatches) -> anyhow::Result<(Command, LoadedSettings)> {
    let Arguments { mut command, flags } = Arguments::from_arg_matches(matches)?;
    if let Command::Sql(sql) = &mut command {
        sql.choose_server(flags.names_an_install())?;
    }
    let loaded = flags.settings(matches, command.opens_stores())?;
    logs::start(loaded.settings.ops.log_format);
    for warning in &loaded.warnings {
        tracing::warn!("{warning}");
    }
    Ok((command, loaded))
}

fn run(command: Command, loaded: LoadedSettings) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command.run(loaded));
    // An abandoned read of a Delta log panics when the runtime goes, and nobody is waiting for its result.
    std::panic::set_hook(Box::new(|_| {}));
    background::shut_down(LAST_WAIT);
    runtime.shutdown_timeout(LAST_WAIT);
    outcome
}
