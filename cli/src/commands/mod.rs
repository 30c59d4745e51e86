//! The commands, a file each. Results go to standard output, and all else to standard error.

mod analyst;
mod backup;
mod check;
mod client;
mod config;
mod confirm;
mod flow;
mod forget;
mod lake;
mod progress;
mod serve;
mod sql;
mod status;
mod user;

use std::io::Write;

use jiff::Timestamp;
use spillway_domain::time;

use crate::layers::Effective;
use crate::wiring;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the API and the workers in one process
    Up(serve::Up),
    /// Run one stateless API node
    Api(serve::Api),
    /// Run the paste writer, the flows and upkeep
    Worker(serve::Worker),
    /// Create topics, buckets, keyspace and tables; safe to repeat
    Init,
    /// Manage users
    #[command(subcommand)]
    User(user::User),
    /// Take a producer's user out of the lake
    Forget(forget::Forget),
    /// Run SQL on the lake, or through a server
    Sql(sql::Sql),
    /// Show each store's and consumer's state, and the hottest pastes; fails if someone must act
    Status(status::Status),
    /// Show every setting as it stands, and where it came from
    Config(config::Config),
    /// Find the lake's files and the pastes' bodies that are missing or damaged
    Check(check::Check),
    /// Manage flows while the workers run
    #[command(subcommand)]
    Flow(flow::Flow),
    /// Drain the log, then run all upkeep now
    Maintain,
    #[command(flatten)]
    Lake(lake::Lake),
    #[command(flatten)]
    Analyst(analyst::Analyst),
    #[command(flatten)]
    Backup(backup::Backup),
    #[command(flatten)]
    Client(client::Client),
}

impl Command {
    pub fn opens_stores(&self) -> bool {
        match self {
            Self::Client(_) | Self::Analyst(analyst::Analyst::SqlJob | analyst::Analyst::FlowRunner) => false,
            Self::Sql(command) => !command.is_remote(),
            _ => true,
        }
    }

    pub async fn run(self, Effective { settings, sources, .. }: Effective) -> anyhow::Result<()> {
        match self {
            Self::Up(command) => command.run(settings).await,
            Self::Api(command) => command.run(settings).await,
            Self::Worker(command) => command.run(settings).await,
            Self::Init => Ok(wiring::init(&settings).await.map(drop)?),
            Self::User(command @ user::User::Add { .. }) => {
                command.run(&wiring::open_or_create(&settings).await?).await
            }
            Self::User(command) => command.run(&wiring::open(&settings).await?).await,
            Self::Sql(command) => command.run(settings).await,
            Self::Forget(command) => command.run(&wiring::open(&settings).await?).await,
            Self::Status(command) => command.run(settings).await,
            Self::Config(command) => command.run(&settings, &sources),
            Self::Check(command) => command.run(&wiring::open(&settings).await?).await,
            Self::Flow(command @ flow::Flow::Apply { .. }) => {
                command.run(&wiring::open_or_create(&settings).await?).await
            }
            Self::Flow(command) => command.run(&wiring::open(&settings).await?).await,
            Self::Lake(command) => command.run(settings).await,
            Self::Analyst(command) => command.run(settings).await,
            Self::Backup(command) => command.run(settings).await,
            Self::Client(command) => command.run(settings).await,
            Self::Maintain => {
                let pipeline = wiring::open(&settings).await?;
                for left_behind in progress::during("Maintaining", pipeline.maintain()).await? {
                    tracing::warn!("not drained: {left_behind}");
                }
                Ok(())
            }
        }
    }
}

/// Lines of cells, padded into columns.
fn print_columns<const N: usize>(header: [&str; N], rows: Vec<[String; N]>) -> std::io::Result<()> {
    let lines: Vec<[String; N]> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    for line in &lines {
        let cells: Vec<_> = line.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))).collect();
        writeln!(std::io::stdout(), "{}", cells.join("  ").trim_end())?;
    }
    Ok(())
}

/// In the largest unit of which it is at least two.
fn age(time: Timestamp) -> String {
    let seconds = time::now().duration_since(time).as_secs().max(0);
    let units = [(24 * 60 * 60, "d"), (60 * 60, "h"), (60, "m")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, "s"));
    format!("{}{unit} ago", seconds / length)
}
