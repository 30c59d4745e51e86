//! Highlights a paste's text, within a time budget and off the request threads. What is not done in time stays plain.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::HttpRequest;
use base64::prelude::{BASE64_STANDARD, Engine};
use maud::Markup;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::syntax::{self, Tokenizer, Tokens};
use super::text::{Encoding, Text};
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
    pub encoding: Encoding,
    /// What each id in `lines` and `document` begins with.
    pub id_prefix: String,
    pub lines: Markup,
    /// The text as Base64 of UTF-8, if `lines` does not hold exactly its characters.
    pub original: Option<String>,
    pub line_count: usize,
    /// The rendered document, if the text is Markdown.
    pub document: Option<Markup>,
    /// Some or all of the text is plain, because the budget ran out.
    pub is_unfinished: bool,
    /// The text is terminal output, and `lines` is what it leaves on the screen.
    pub is_terminal: bool,
}

impl Highlighted {
    /// How much it adds to a page.
    pub fn size(&self) -> usize {
        let markup = [Some(&self.lines), self.document.as_ref()].into_iter().flatten().map(|it| &it.0);
        markup.chain(&self.original).map(String::len).sum()
    }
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

    /// `hint` is a language's name or a file's. `id_prefix` tells the texts of one page apart: with `f2-`, the third
    /// line is `#f2-L3`. It is empty, or ASCII letters and digits and then a hyphen.
    pub async fn run(
        &self,
        request: &HttpRequest,
        text: &Text,
        hint: Option<&str>,
        id_prefix: &str,
    ) -> HttpResult<Highlighted> {
        let (is_terminal, with_line_feeds) = self.read_controls(text, hint).await?;
        let is_changed = is_terminal || with_line_feeds.is_some() || text.as_bytes().contains(&0);
        let (text, shown) = (text.clone(), with_line_feeds.unwrap_or_else(|| text.clone()));
        let is_code = !is_terminal && (hint.is_some() || syntax::has_language_line(shown.as_bytes()));
        let tokenized = match is_code {
            true => self.tokenize(shown.clone(), hint.unwrap_or_default().to_owned(), id_prefix.to_owned()).await,
            false => Some(Default::default()),
        };
        let is_unfinished = tokenized.as_ref().is_none_or(|(tokens, _)| tokens.is_unfinished);
        let (tokens, document) = tokenized.unwrap_or_default();

        let reservation = self.budget.reserve(Class::Reads, request, text.as_bytes().len() * HTML_BYTES_A_BYTE)?;
        let id_prefix = id_prefix.to_owned();
        let lay_out = move || {
            let _reservation = reservation;
            let screen = is_terminal.then(|| terminal::interpret(shown.as_str()));
            let (language, shown, runs) = match &screen {
                Some((shown, runs)) => (Some("Terminal output"), shown.as_str(), runs),
                None => (tokens.language, shown.as_str(), &tokens.runs),
            };
            Ok(Highlighted {
                language,
                encoding: text.encoding,
                lines: markup::numbered(shown, runs, &id_prefix),
                original: is_changed.then(|| BASE64_STANDARD.encode(text.as_bytes())),
                line_count: shown.lines().count(),
                id_prefix,
                document,
                is_unfinished,
                is_terminal,
            })
        };
        self.offloads.of(Class::Reads).run(lay_out).await
    }

    /// Whether the text is terminal output; and if it is not, [`Text::without_lone_returns`].
    async fn read_controls(&self, text: &Text, hint: Option<&str>) -> HttpResult<(bool, Option<Text>)> {
        if !terminal::has_controls(text.as_bytes()) {
            return Ok((false, None));
        }
        let (text, hint) = (text.clone(), hint.map(str::to_owned));
        let read = move || match terminal::is_captured(text.as_str(), hint.as_deref()) {
            true => Ok((true, None)),
            false => Ok((false, text.without_lone_returns())),
        };
        self.offloads.of(Class::Reads).run(read).await
    }

    /// `None` if the budget ran out with nothing to show.
    async fn tokenize(&self, text: Text, hint: String, id_prefix: String) -> Option<(Arc<Tokens>, Option<Markup>)> {
        // Markdown's document is made anew each time, because no cache here may hold a paste's text.
        if let Some(cached) =
            self.tokenizer.cached(text.as_bytes(), &hint).filter(|cached| cached.language != Some(syntax::MARKDOWN))
        {
            return Some((cached, None));
        }
        let tokenizer = self.tokenizer.clone();
        let job = move |deadline| {
            let (text, is_markdown) = (text.as_str(), syntax::is_markdown(&hint));
            let document = is_markdown.then(|| markdown::render(text, &id_prefix, &tokenizer, deadline)).flatten();
            (tokenizer.tokenize(text, &hint, deadline), document)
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
