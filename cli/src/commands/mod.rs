//! The commands, a file each. Results go to standard output, and all else to standard error.

mod backup;
mod check;
mod client;
mod config;
mod confirm;
mod demo;
mod flow;
mod forget;
mod import;
mod output;
mod pause;
mod progress;
mod serve;
mod snapshot;
mod sql;
mod status;
mod tables;
mod user;
mod view;

use std::cell::OnceCell;
use std::path::PathBuf;

use anyhow::Context;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use spillway_analytics::LakeResult;
use spillway_analytics::sql::analyst_process;
use spillway_analytics::transform::process_pool;
use spillway_domain::settings::Settings;
use spillway_stream_workers::Pipeline;

use crate::settings::{LoadedSettings, SettingsFlags, with_set_flags};
use crate::wiring;

/// A pastebin built as an event pipeline
#[derive(Parser)]
#[command(name = "spillway", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub flags: SettingsFlags,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the API and the workers in one process
    Up(serve::Up),
    /// Run one stateless API node
    Api(serve::Api),
    /// Run the paste writer, the flows and upkeep
    Worker {
        /// Run only these: paste-writer, sweeper, upkeep, or a flow's name
        #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
        only: Vec<String>,
    },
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
    Status {
        #[arg(long)]
        json: bool,
    },
    /// Show every setting as it stands, and where it came from
    Config {
        /// Print an object, with each setting's value and source
        #[arg(long)]
        json: bool,
    },
    /// Find the lake's files and the pastes' bodies that are missing or damaged
    Check(check::Check),
    /// Manage flows while the workers run
    #[command(subcommand)]
    Flow(flow::FlowCommand),
    /// Drain the log, then run all upkeep now
    Maintain,
    /// Manage snapshots: folders of plain Parquet that change only to forget a user
    #[command(subcommand)]
    Snapshot(snapshot::Snapshot),
    /// List each table's rows, size, freshness and last closed day; or drop one
    Tables(tables::Tables),
    /// Manage saved views: queries that analysts read like tables
    #[command(subcommand)]
    View(view::ViewCommand),
    /// Make a table from a file of CSV, TSV, JSON or Parquet
    Import(Box<import::Import>),
    /// Send synthetic traffic through the API, to have something to query
    Demo(demo::Demo),
    /// Answer one query for the node that started this process
    #[command(name = analyst_process::COMMAND, hide = true)]
    SqlProcess,
    /// Run flows' queries for the worker that started this process
    #[command(name = process_pool::COMMAND, hide = true)]
    TransformProcess,
    /// Copy the install, even while it is in use, into a data folder that `up` can serve
    Backup {
        /// A new or empty folder, or an earlier backup to bring up to date
        dir: PathBuf,
    },
    /// Load a backup into empty stores, in place of `init`; repeat it to bring them up to date, until they are used
    Restore { dir: PathBuf },
    /// Pause or resume writes, for the last pass of a move
    #[command(subcommand)]
    Writes(pause::Writes),
    /// Stop every node and worker of a paused install that has moved, and keep them from starting
    Fence(pause::Fence),
    #[command(flatten)]
    Client(client::ClientCommand),
    /// Print the completion script for a shell
    Completions { shell: Shell },
    /// Print the licences of the grammars in this binary, for `compose/package`
    #[command(hide = true)]
    Licences,
}

/// What a command does with the stores. All but `Read` are refused while writes are paused, and put a backup or restored
/// stores into use.
#[derive(Clone, Copy)]
enum Access {
    Read,
    Change,
    /// A change that also makes a data folder.
    Create,
}

impl Command {
    pub fn opens_stores(&self) -> bool {
        match self {
            Self::Client(_) | Self::Completions { .. } | Self::Licences => false,
            Self::SqlProcess | Self::TransformProcess => false,
            Self::Sql(command) => !command.is_remote(),
            _ => true,
        }
    }

    fn access(&self, settings: &Settings) -> Access {
        use flow::FlowCommand as Flow;
        match self {
            Self::Flow(Flow::Apply { dry_run: true, .. }) if wiring::has_install(settings) => Access::Read,
            Self::Import(_) | Self::Flow(Flow::Apply { .. }) => Access::Create,
            Self::User(user::User::Add { .. }) | Self::View(view::ViewCommand::Create { .. }) => Access::Create,
            Self::User(user::User::List) | Self::Flow(Flow::List { .. }) => Access::Read,
            Self::View(view::ViewCommand::List { .. }) => Access::Read,
            Self::User(_) | Self::Flow(_) | Self::View(_) | Self::Forget(_) | Self::Maintain => Access::Change,
            Self::Snapshot(snapshot::Snapshot::Create { .. } | snapshot::Snapshot::Rm { .. }) => Access::Change,
            Self::Tables(command) if command.change.is_some() => Access::Change,
            Self::Check(command) if command.repair => Access::Change,
            _ => Access::Read,
        }
    }

    pub async fn run(self, loaded: LoadedSettings) -> anyhow::Result<()> {
        let (access, settings, changed) = (self.access(&loaded.settings), loaded.settings.clone(), OnceCell::new());
        let open = async || {
            let pipeline = match access {
                Access::Read => return wiring::open(&settings).await,
                Access::Change => wiring::open_to_change(&settings).await?,
                Access::Create => wiring::open_or_create(&settings).await?,
            };
            Ok(changed.get_or_init(|| pipeline).clone())
        };
        self.run_with(loaded, open).await?;
        let Some(pipeline) = changed.get() else { return Ok(()) };
        wiring::check_not_paused(pipeline).await.context("this is done here, but a move may have missed it")
    }

    async fn run_with(
        self,
        LoadedSettings { settings, sources, .. }: LoadedSettings,
        open: impl AsyncFnOnce() -> LakeResult<Pipeline>,
    ) -> anyhow::Result<()> {
        match self {
            Self::Up(command) => command.run(settings).await,
            Self::Api(command) => command.run(settings).await,
            Self::Worker { only } => serve::worker(settings, &only).await,
            Self::Init => Ok(wiring::init(&settings).await.map(drop)?),
            Self::User(command) => command.run(&open().await?).await,
            Self::Sql(command) => command.run(settings).await,
            Self::Forget(command) => command.run(&open().await?).await,
            Self::Status { json } => status::run(settings, json).await,
            Self::Config { json } => config::run(&settings, &sources, json),
            Self::Check(command) => command.run(&open().await?.checker()).await,
            Self::Flow(command) => command.run(&open().await?).await,
            Self::Snapshot(command) => command.run(&open().await?.snapshots()).await,
            Self::Tables(command) => command.run(&open().await?).await,
            Self::View(command) => command.run(&open().await?).await,
            Self::Import(command) => command.run(&open().await?).await,
            Self::Demo(command) => command.run(settings, sources).await,
            Self::SqlProcess => Ok(analyst_process::serve().await?),
            Self::TransformProcess => Ok(process_pool::serve().await?),
            Self::Backup { dir } => backup::backup(&dir, &settings).await,
            Self::Restore { dir } => backup::restore(&dir, &settings).await,
            Self::Writes(command) => command.run(&*open().await?.stores.index).await,
            Self::Fence(command) => command.run(&*open().await?.stores.index).await,
            Self::Client(command) => command.run().await,
            Self::Completions { shell } => {
                // Into memory first, since the generator panics if a pipe closes.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut with_set_flags(Arguments::command()), "spillway", &mut script);
                output::print(&script)
            }
            Self::Licences => output::print(spillway_ingest_api::grammar_licences().as_bytes()),
            Self::Maintain => {
                let pipeline = open().await?;
                let left_behind = progress::during("Maintaining", pipeline.maintain()).await?;
                left_behind.iter().for_each(|line| tracing::warn!("not drained: {line}"));
                Ok(())
            }
        }
    }
}
