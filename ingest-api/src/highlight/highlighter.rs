//! Highlights a paste's text, within a time budget and off the request threads. What is not done in time stays plain.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use bytes::Bytes;
use maud::Markup;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::syntax::{self, Tokenizer, Tokens};
use super::{markdown, markup, terminal};
use crate::backpressure::{Class, MemoryBudget, Offloads, cores};
use crate::http::HttpResult;

/// How long a page waits for a thread, and how long that thread then works.
const WAIT_BUDGET: Duration = Duration::from_millis(400);
const WORK_BUDGET: Duration = Duration::from_millis(600);
/// A regular expression cannot be interrupted. A page leaves without its colours if one overruns the budget by this.
const OVERRUN: Duration = Duration::from_millis(300);
/// The typical bytes of HTML for one byte of text, including the page's copy of the markup.
const HTML_BYTES_A_BYTE: usize = 8;

/// A text, ready to go into a page.
pub struct Highlighted {
    pub language: Option<&'static str>,
    pub lines: Markup,
    pub line_count: usize,
    /// The rendered document, if the text is Markdown.
    pub document: Option<Markup>,
    /// Some or all of the text is plain, because the budget ran out.
    pub is_unfinished: bool,
    /// The text is terminal output, whose escape sequences are left out.
    pub is_terminal: bool,
}

pub struct Highlighter {
    /// Half the cores, so that the rest keep serving however hard the texts are.
    threads: Arc<Semaphore>,
    tokenizer: Tokenizer,
    budget: MemoryBudget,
    offloads: Arc<Offloads>,
}

impl Highlighter {
    pub fn new(budget: MemoryBudget, offloads: Arc<Offloads>) -> Self {
        Self { threads: Arc::new(Semaphore::new(cores().div_ceil(2))), tokenizer: Tokenizer::new(), budget, offloads }
    }

    /// `hint` is a language's name or a file's.
    pub async fn run(&self, request: &HttpRequest, body: Bytes, hint: Option<&str>) -> HttpResult<Highlighted> {
        let is_terminal = terminal::is_captured(&body, hint);
        let is_code = !is_terminal && (hint.is_some() || syntax::has_language_line(&body));
        let tokenized = match is_code {
            true => self.tokenize(body.clone(), hint.unwrap_or_default().to_owned()).await,
            false => Some(Default::default()),
        };
        let is_unfinished = tokenized.as_ref().is_none_or(|(tokens, _)| tokens.is_unfinished);
        let (tokens, document) = tokenized.unwrap_or_default();

        let reservation = self.budget.reserve(Class::Reads, request, body.len() * HTML_BYTES_A_BYTE)?;
        let lay_out = move || {
            let _reservation = reservation;
            let text = String::from_utf8_lossy(&body);
            let (language, (text, runs)) = match is_terminal {
                true => (Some("Terminal output"), terminal::interpret(&text)),
                false => (tokens.language, (text, Cow::Borrowed(&tokens.runs[..]))),
            };
            let (lines, line_count) = (markup::numbered(&text, &runs), text.lines().count());
            Ok(Highlighted { language, lines, line_count, document, is_unfinished, is_terminal })
        };
        self.offloads.of(Class::Reads).run(lay_out).await
    }

    /// `None` if the budget ran out with nothing to show.
    async fn tokenize(&self, body: Bytes, hint: String) -> Option<(Arc<Tokens>, Option<Markup>)> {
        // Markdown's document is made anew each time, because no cache here may hold a paste's text.
        if let Some(cached) =
            self.tokenizer.cached(&body, &hint).filter(|cached| cached.language != Some(syntax::MARKDOWN))
        {
            return Some((cached, None));
        }
        let tokenizer = self.tokenizer.clone();
        let job = move |deadline| {
            let text = String::from_utf8_lossy(&body);
            let is_markdown = syntax::is_markdown(&hint);
            let document = is_markdown.then(|| markdown::render(&text, &tokenizer, deadline)).flatten();
            (tokenizer.tokenize(&text, &hint, deadline), document)
        };
        let done = self.within_budget(job).await;
        if done.as_ref().is_none_or(|(tokens, _)| tokens.is_unfinished) {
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
