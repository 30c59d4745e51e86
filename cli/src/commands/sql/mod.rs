//! `sql`: one query, a script from standard input, or a prompt.

mod prompt;
mod source;

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use indicatif::ProgressBar;
use jiff::Timestamp;
use spillway_analytics::sql::{self, Format, OutputError, QueryThreads, write_results};
use spillway_domain::settings::Settings;
use spillway_domain::time;

use self::source::Source;
use super::client::{BaseUrl, Server};
use super::progress;

const URL_VARIABLE: &str = "SPILLWAY_URL";
/// How long an interrupted query has to remove what it spilled.
const TIDY_WITHIN: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Sql {
    /// Without one, statements are read from standard input, or at a prompt
    #[arg(allow_hyphen_values = true, value_parser = query)]
    query: Option<String>,
    #[arg(long, default_value = "table")]
    format: FormatFlag,
    /// Read the tables as they were then: `2031-05-17T09:30:00Z`, `2031-05-17`, or `2h` for two hours ago
    #[arg(long, value_name = "TIME", value_parser = time::parse_past_moment)]
    as_of: Option<Timestamp>,
    /// Ask this server, with the key in SPILLWAY_API_KEY [default: SPILLWAY_URL, unless --config or --data-dir is given]
    #[arg(long)]
    url: Option<BaseUrl>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatFlag {
    Table,
    Csv,
    /// An array of objects
    Json,
    /// Arrow's IPC streaming format
    Arrow,
    Parquet,
}

struct Session {
    source: Arc<Source>,
    as_of: Option<Timestamp>,
    format: Format,
    threads: QueryThreads,
}

impl Sql {
    /// A flag that names an install wins over the variable.
    pub fn choose_server(&mut self, names_an_install: bool) -> anyhow::Result<()> {
        if self.url.is_none() && !names_an_install {
            let url = std::env::var(URL_VARIABLE).ok().filter(|url| !url.is_empty());
            self.url = url.map(|url| url.parse()).transpose().context(URL_VARIABLE)?;
        }
        Ok(())
    }

    pub fn is_remote(&self) -> bool {
        self.url.is_some()
    }

    pub async fn run(self, settings: Settings) -> anyhow::Result<()> {
        let is_binary = matches!(self.format, FormatFlag::Arrow | FormatFlag::Parquet);
        let is_unreadable = is_binary && io::stdout().is_terminal();
        ensure!(!is_unreadable, "this format is not text: send it to a file, with `> FILE`");

        let threads = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        let source = match self.url {
            Some(url) => Source::Server(Server::home(url)?),
            None => Source::lake(&settings, self.as_of, threads).await?,
        };
        let format = match self.format {
            FormatFlag::Table => Format::Table,
            FormatFlag::Csv => Format::Csv,
            FormatFlag::Json => Format::Json,
            FormatFlag::Arrow => Format::Arrow,
            FormatFlag::Parquet => Format::Parquet,
        };
        let (source, threads) = (Arc::new(source), QueryThreads::new(threads)?);
        let session = Session { source, as_of: self.as_of, format, threads };
        match self.query {
            Some(query) => session.show(query).await,
            None if io::stdin().is_terminal() => prompt::run(async |statement| session.show(statement).await).await,
            None => {
                let statements = statements(io::read_to_string(io::stdin())?);
                ensure!(!statements.is_empty(), "there is no query, as an argument or on standard input");
                ensure!(!is_binary || statements.len() == 1, "this format holds the result of one statement");
                for statement in statements {
                    session.show(statement).await?;
                }
                Ok(())
            }
        }
    }
}

impl Session {
    /// Ctrl-C stops the query.
    async fn show(&self, query: String) -> anyhow::Result<()> {
        let (source, as_of, format) = (self.source.clone(), self.as_of, self.format);
        let spinner = progress::spinner("Running");
        let out = Results { spinner: spinner.clone() };
        let mut task = self.threads.spawn(async move {
            match write_results(source.answer(query.clone(), as_of).await?, format, out).await {
                Ok(()) => Ok(()),
                Err(OutputError::Query(refusal)) => Err(source.explain(query, refusal).await.into()),
                Err(OutputError::Write(error)) => Err(anyhow::Error::new(error).context("cannot write the results")),
            }
        });
        let outcome = tokio::select! {
            outcome = &mut task => Some(outcome),
            _ = tokio::signal::ctrl_c() => None,
        };
        spinner.finish_and_clear();
        if let Some(outcome) = outcome {
            return outcome?;
        }
        task.abort();
        let _cancelled_or_stuck = tokio::time::timeout(TIDY_WITHIN, task).await;
        bail!("interrupted")
    }
}

/// Standard output, which takes the terminal over from the spinner.
struct Results {
    spinner: ProgressBar,
}

impl Write for Results {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.spinner.is_finished() {
            self.spinner.finish_and_clear();
        }
        io::stdout().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// The last statement needs no `;`.
fn statements(mut script: String) -> Vec<String> {
    let ended: Vec<String> = std::iter::from_fn(|| sql::take_statement(&mut script)).collect();
    ended.into_iter().chain([script]).filter(|statement| !sql::is_blank(statement)).collect()
}

/// A query may start with a `--` comment, but a mistyped flag is no query.
fn query(text: &str) -> Result<String, &'static str> {
    if text.starts_with('-') && !text.contains('\n') { Err("there is no such flag") } else { Ok(text.to_owned()) }
}
