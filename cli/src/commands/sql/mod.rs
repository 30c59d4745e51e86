//! `sql`: one query, a script from standard input, or a prompt.

mod prompt;

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{bail, ensure};
use indicatif::ProgressBar;
use jiff::Timestamp;
use spillway_analytics::Lake;
use spillway_analytics::sql::{self, Format, OutputError, QueryThreads, Scope, write_results};
use spillway_domain::time::{self, Period};
use spillway_stream_workers::Pipeline;

use super::progress;

/// How long an interrupted query has to remove what it spilled.
const TIDY_WITHIN: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Sql {
    /// Without one, statements are read from standard input, or at a prompt
    #[arg(allow_hyphen_values = true, value_parser = query)]
    query: Option<String>,
    #[arg(long, default_value = "table")]
    format: Format,
    /// Read the tables as they were then: `2031-05-17T09:30:00Z`, `2031-05-17`, or `2h` for two hours ago
    #[arg(long, value_name = "TIME", value_parser = past_moment)]
    as_of: Option<Timestamp>,
}

struct Session {
    lake: Lake,
    scope: Scope,
    format: Format,
    threads: QueryThreads,
}

impl Sql {
    pub async fn run(self, pipeline: &Pipeline) -> anyhow::Result<()> {
        let history = pipeline.settings.lake.history;
        if let Some(as_of) = self.as_of {
            ensure!(as_of >= history.before(time::now()), "{as_of} is longer ago than the {history} of `lake.history`");
        }
        let is_binary = matches!(self.format, Format::Arrow | Format::Parquet);
        ensure!(
            !(is_binary && io::stdout().is_terminal()),
            "this format is not text: send it to a file, with `> FILE`"
        );

        let threads = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        let session = Session {
            lake: pipeline.lake.clone(),
            scope: Scope { as_of: self.as_of, limits: pipeline.settings.sql.clone(), threads },
            format: self.format,
            threads: QueryThreads::new(threads)?,
        };
        match self.query {
            Some(query) => session.show(query).await,
            None if io::stdin().is_terminal() => prompt::converse(&session).await,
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
        let (lake, scope, format) = (self.lake.clone(), self.scope.clone(), self.format);
        let spinner = progress::spinner("Running");
        let out = Results { spinner: spinner.clone() };
        let mut task =
            self.threads.spawn(async move { write_results(lake.answer(&query, &scope).await?, format, out).await });
        let outcome = tokio::select! {
            outcome = &mut task => Some(outcome),
            _ = tokio::signal::ctrl_c() => None,
        };
        spinner.finish_and_clear();
        match outcome.transpose()? {
            Some(Ok(())) => Ok(()),
            Some(Err(OutputError::Query(refusal))) => Err(refusal.into()),
            Some(Err(OutputError::Write(error))) => Err(anyhow::Error::new(error).context("cannot write the results")),
            None => {
                task.abort();
                let _cancelled_or_stuck = tokio::time::timeout(TIDY_WITHIN, task).await;
                bail!("interrupted")
            }
        }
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

/// The last needs no `;`.
fn statements(mut script: String) -> Vec<String> {
    let ended: Vec<String> = std::iter::from_fn(|| sql::take_statement(&mut script)).collect();
    ended.into_iter().chain([script]).filter(|statement| !sql::is_blank(statement)).collect()
}

/// A query may start with a `--` comment, but a mistyped flag is no query.
fn query(text: &str) -> Result<String, &'static str> {
    if text.starts_with('-') && !text.contains('\n') { Err("there is no such flag") } else { Ok(text.to_owned()) }
}

fn past_moment(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || text.trim_end_matches("ago").parse::<Period>().map(|period| period.before(time::now()));
    time::parse_moment(text).or_else(|_| ago()).map_err(|_| {
        "give a time with an offset (`2031-05-17T09:30:00Z`), a date, which means its 00:00 UTC, or how long ago (`2h`)"
    })
}
