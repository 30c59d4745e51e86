//! Colours a paste's text, within a budget and off the request threads. What is not done in time stays plain.

mod lines;
mod markdown;
mod syntax;
mod terminal;

use std::borrow::Cow;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use maud::Markup;
use tokio::sync::Semaphore;
use tokio::time::timeout;

pub use self::lines::MAX_NUMBERED_LINES;
pub use self::syntax::is_language;
use self::syntax::{Highlighter, Highlights, Token};
use self::terminal::Pen;
use super::frame::Frame;
use crate::budget::Class;
use crate::problem::Problem;

/// How long a page waits for a thread, and how long that thread then works.
const WAIT_BUDGET: Duration = Duration::from_millis(400);
const WORK_BUDGET: Duration = Duration::from_millis(600);
/// A regular expression cannot be interrupted. A page leaves without its colours if one overruns the budget by this.
const OVERRUN: Duration = Duration::from_millis(300);
/// More elements than this make a browser crawl.
const MAX_RUNS: usize = 100_000;
/// What markup typically makes of one byte of text, counting the page's copy of it.
const HTML_BYTES_A_BYTE: usize = 8;

/// The text from `start` to the next run's start.
#[derive(Debug, Clone, Copy)]
struct Run {
    start: usize,
    ink: Ink,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Ink {
    Plain,
    Token(Token),
    Terminal(Pen),
}

/// Changes the ink from `start` on.
fn mark(runs: &mut Vec<Run>, start: usize, ink: Ink) {
    runs.pop_if(|last| last.start == start);
    if runs.last().map_or(Ink::Plain, |last| last.ink) != ink {
        runs.push(Run { start, ink });
    }
}

/// A text, ready to go into a page.
pub struct Painting {
    pub language: Option<&'static str>,
    pub lines: Markup,
    pub line_count: usize,
    /// The document that it describes, if it is Markdown.
    pub document: Option<Markup>,
    /// Some or all of it is plain, because the budget ran out.
    pub is_unfinished: bool,
    /// Its escape sequences are left out.
    pub is_terminal: bool,
}

pub struct Painter {
    /// Half the cores, so that the rest keep serving however hard the texts are.
    threads: Arc<Semaphore>,
    highlighter: Highlighter,
}

impl Painter {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self { threads: Arc::new(Semaphore::new(cores.div_ceil(2))), highlighter: Highlighter::new() }
    }

    /// `hint` is a language's name or a file's.
    pub async fn paint(&self, frame: &Frame<'_>, body: Bytes, hint: Option<&str>) -> Result<Painting, Problem> {
        let is_terminal = terminal::is_captured(&body, hint);
        let is_code = !is_terminal && (hint.is_some() || syntax::names_itself(&body));
        let coloured = match is_code {
            true => self.colour(body.clone(), hint.unwrap_or_default().to_owned()).await,
            false => Some(Default::default()),
        };
        let is_unfinished = coloured.as_ref().is_none_or(|(highlights, _)| highlights.is_unfinished);
        let (highlights, document) = coloured.unwrap_or_default();

        let reservation = frame.node.budget.reserve(Class::Reads, frame.request, body.len() * HTML_BYTES_A_BYTE)?;
        let lay_out = move || {
            let _reservation = reservation;
            let text = String::from_utf8_lossy(&body);
            let (language, (text, runs)) = match is_terminal {
                true => (Some("Terminal output"), terminal::interpret(&text)),
                false => (highlights.language, (text, Cow::Borrowed(&highlights.runs[..]))),
            };
            let (lines, line_count) = (lines::numbered(&text, &runs), text.lines().count());
            Ok(Painting { language, lines, line_count, document, is_unfinished, is_terminal })
        };
        frame.node.offloads.of(Class::Reads).run(lay_out).await
    }

    /// `None` if the budget ran out with nothing to show.
    async fn colour(&self, body: Bytes, hint: String) -> Option<(Arc<Highlights>, Option<Markup>)> {
        // Markdown's document is made anew each time, because no cache here may hold a paste's text.
        if let Some(known) = self.highlighter.recall(&body, &hint).filter(|known| !known.is_markdown()) {
            return Some((known, None));
        }
        let highlighter = self.highlighter.clone();
        let job = move |deadline| {
            let text = String::from_utf8_lossy(&body);
            let is_markdown = syntax::is_markdown(&hint);
            let document = is_markdown.then(|| markdown::render(&text, &highlighter, deadline)).flatten();
            (highlighter.highlight(&text, &hint, deadline), document)
        };
        let done = self.within_budget(job).await;
        if done.as_ref().is_none_or(|(highlights, _)| highlights.is_unfinished) {
            metrics::counter!("spillway_highlights_unfinished_total").increment(1);
        }
        done
    }

    async fn within_budget<T: Send + 'static>(&self, job: impl FnOnce(Instant) -> T + Send + 'static) -> Option<T> {
        let thread = timeout(WAIT_BUDGET, Arc::clone(&self.threads).acquire_owned()).await.ok()?.ok()?;
        let work = tokio::task::spawn_blocking(move || {
            let _thread = thread;
            job(Instant::now() + WORK_BUDGET)
        });
        let outcome = timeout(WORK_BUDGET + OVERRUN, work).await.ok()?;
        outcome.inspect_err(|error| tracing::error!(%error, "highlighting a paste failed")).ok()
    }
}
