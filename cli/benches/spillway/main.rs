//! `compose/stack bench [NAME…]`: measures the release binary and prints a table. `docs/performance.md` gives the method.

// The tests' support, of which this uses a part.
#[allow(unused_macros)]
#[path = "../../tests/e2e/support/mod.rs"]
mod support;

mod events;
mod idle;
mod lake;
mod logs;
mod memory;
mod pages;
mod reads;
mod report;
mod uploads;
mod usage;
mod wrk;

use std::process::ExitCode;

use futures::future::LocalBoxFuture;

pub use self::report::Report;

type Benchmark = for<'a> fn(&'a mut Report) -> LocalBoxFuture<'a, ()>;

macro_rules! benchmarks {
    ($($name:ident),*) => {
        &[$((stringify!($name), |report| Box::pin($name::run(report)))),*]
    };
}

const BENCHMARKS: &[(&str, Benchmark)] = benchmarks![reads, uploads, events, logs, idle, pages, lake, memory];

#[tokio::main]
async fn main() -> ExitCode {
    // cargo passes `--bench`.
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names: Vec<&str> = BENCHMARKS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("no benchmark is named `{unknown}`; there are {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    let mut report = Report::start();
    for (_, run) in BENCHMARKS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name)) {
        run(&mut report).await;
    }
    report.finish()
}
