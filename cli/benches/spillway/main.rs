//! `compose/stack bench [NAME…]`: measures the release binary and prints a table. `docs/performance.md` gives the method.

// The tests' support, of which this uses a part.
#[allow(unused_macros)]
#[path = "../../tests/e2e/support/mod.rs"]
mod support;

mod events;
mod feeder;
mod idle;
mod lake;
mod logs;
mod memory;
mod moving;
mod otlp;
mod overload;
mod pages;
mod pastes;
mod peers;
mod puts;
mod queries;
mod reads;
mod report;
mod scale;
mod shedding;
mod sources;
mod spike;
mod synthetic;
mod uploads;
mod usage;
mod wrk;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::LazyLock;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use futures::future::LocalBoxFuture;

use self::peers::Wastebin;
pub use self::report::Report;

type Benchmark = for<'a> fn(&'a Report) -> LocalBoxFuture<'a, ()>;

macro_rules! benchmarks {
    ($($name:ident),*) => {
        &[$((stringify!($name), |report| Box::pin($name::run(report)))),*]
    };
}

/// `uploads` is ahead of `reads`, which fills wastebin's database.
const BENCHMARKS: &[(&str, Benchmark)] = benchmarks![
    uploads, reads, puts, events, sources, logs, otlp, queries, spike, overload, shedding, scale, idle, pages, lake,
    memory, moving
];
/// Those that compare Spillway with a peer, or with the design load.
const QUICK: [&str; 6] = ["uploads", "reads", "puts", "events", "queries", "idle"];

/// Measures the release binary beside its peers
#[derive(Parser)]
#[command(bin_name = "compose/stack bench")]
struct Arguments {
    /// By default, all of them
    #[arg(value_parser = PossibleValuesParser::new(BENCHMARKS.iter().map(|(name, _)| name)))]
    names: Vec<String>,
    /// One round of each; and by default only uploads, reads, puts, events, queries and idle
    #[arg(long)]
    quick: bool,
    /// A wastebin on loopback, to compare reads and uploads with
    #[arg(long, value_name = "URL")]
    wastebin: Option<Wastebin>,
    /// Where `queries` keeps its lake, which takes long to make, for later runs on the same day
    #[arg(long, value_name = "DIR")]
    keep_lake: Option<PathBuf>,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

static ARGUMENTS: LazyLock<Arguments> = LazyLock::new(Arguments::parse);

#[tokio::main]
async fn main() -> ExitCode {
    let Arguments { names, quick, .. } = &*ARGUMENTS;
    let is_wanted = |name: &str| match names[..] {
        [] => !quick || QUICK.contains(&name),
        _ => names.iter().any(|it| it == name),
    };
    let report = Report::start();
    // `idle` only waits, so a quick run has it wait beside the others.
    let (beside, in_turn): (Vec<_>, Vec<_>) =
        BENCHMARKS.iter().filter(|(name, _)| is_wanted(name)).partition(|(name, _)| *quick && *name == "idle");
    let run_all = async |benchmarks: Vec<&(&str, Benchmark)>| {
        for (_, run) in benchmarks {
            run(&report).await;
        }
    };
    tokio::join!(run_all(in_turn), run_all(beside));
    report.finish()
}
