//! The form for a new paste: blank, filled from another paste, or handed back with a complaint.

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use bytes::Bytes;
use maud::{Markup, html};
use spillway_domain::paste::{MAX_PASTE_BYTES, MAX_TITLE_CHARS, visibility_name};
use spillway_domain::settings::Pastes;
use spillway_domain::time::{Lifetime, Period};

use super::{burn, delete};
use crate::body::{Body, Limit};
use crate::budget::Class;
use crate::node::Node;
use crate::pages::frame::Frame;
use crate::pages::once::token_field;
use crate::pages::parts::{Icon, complaint, words};
use crate::problem::Problem;
use crate::read::Reading;
use crate::write::form::Form;
use crate::write::{ENVELOPE_BYTES, PASTE_LIMIT, Receipt, Upload};

/// A browser sends each line end of a text box as two bytes.
pub const LIMIT: Limit = Limit { bytes: 2 * PASTE_LIMIT.bytes + ENVELOPE_BYTES, ..PASTE_LIMIT };

const DAY: u64 = 24 * 60 * 60;
const LIFETIME_SECONDS: [u64; 6] = [600, 3600, DAY, 7 * DAY, 30 * DAY, 365 * DAY];

/// The usual ones, as `VALUE=NAME` or a name that is its own value. The API takes any that the grammars know.
const SYNTAXES: &str = "text=Plain text,Markdown,Bash,C,csharp=C#,cpp=C++,Clojure,CSS,CSV,Dart,Diff,Dockerfile,Elixir,\
    Erlang,Go,GraphQL,Haskell,HTML,INI,Java,JavaScript,JSON,Julia,Kotlin,LaTeX,Log,Lua,Makefile,nginx,Nix,OCaml,Perl,\
    PHP,Protobuf,Python,R,Ruby,Rust,Scala,SQL,Swift,Terraform,TOML,TypeScript,XML,YAML,Zig";

/// What the form shows. An empty choice is the default.
#[derive(Default)]
struct Draft {
    text: String,
    title: String,
    syntax: String,
    expires: String,
    visibility: String,
    burn: bool,
}

pub async fn home(node: &Node, request: &HttpRequest) -> Result<HttpResponse, Problem> {
    let frame = Frame::open(node, request).await?;
    frame.count_visit("screen", None);
    Ok(frame.page("New paste", form(&frame, &Draft::default(), None)))
}

pub async fn blank(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    home(&node, &request).await
}

pub async fn fork(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let frame = Frame::open(&node, &request).await?;
    let reading = Reading::open(&node, &request).await?;
    let paste = &reading.row.paste;
    if paste.burn {
        return Ok(frame.redirect(format_args!("/{}", paste.link)).finish());
    }
    let draft = Draft {
        text: String::from_utf8_lossy(&reading.body().await?).into_owned(),
        title: paste.title.clone().unwrap_or_default(),
        syntax: paste.syntax.clone().unwrap_or_default(),
        // A copy of a private paste stays private; a copy of a public one is not listed unasked.
        visibility: if paste.is_listed() { String::new() } else { visibility_name(paste.visibility).into() },
        ..Draft::default()
    };
    let page = frame.large_page(Class::Reads, "New paste", form(&frame, &draft, None))?;
    reading.complete().await?;
    Ok(page)
}

pub async fn create(node: Data<Node>, request: HttpRequest, sent: Form) -> Result<HttpResponse, Problem> {
    let frame = Frame::open(&node, &request).await?;
    let draft = Draft::from(&sent);
    Ok(match store(&frame, sent, &draft).await {
        Ok(receipt) => {
            let mut reply = frame.redirect(format_args!("/{}", receipt.key));
            reply.cookie(delete::keepsake(&frame, &receipt));
            if draft.burn {
                reply.cookie(burn::cookie_against_back(&frame));
            }
            reply.finish()
        }
        Err(problem) => frame.form_page("New paste", form(&frame, &draft, Some(&problem)), Some(&problem)),
    })
}

async fn store(frame: &Frame<'_>, sent: Form, draft: &Draft) -> Result<Receipt, Problem> {
    let mut upload = Upload::begin(frame.node, frame.request).await?;
    let (files, fields): (Vec<_>, Vec<_>) = sent.parts.into_iter().partition(|part| part.file_name.is_some());
    for field in fields.iter().filter(|field| field.name != "text" && !field.content.is_empty()) {
        upload.options.set(&field.name, &field.content)?;
    }
    let bytes = match &files[..] {
        [] => Bytes::copy_from_slice(draft.text.as_bytes()),
        [file] if draft.text.trim().is_empty() => {
            upload.options.name_after(file.file_name.as_deref().unwrap_or_default());
            file.content.clone()
        }
        _ => return Err(Problem::invalid("a paste is either the text or one file: leave one of them out")),
    };
    upload.store(Body { bytes, reservation: sent.reservation }).await
}

impl From<&Form> for Draft {
    fn from(sent: &Form) -> Self {
        let field = |name: &str| {
            let part = sent.parts.iter().find(|part| part.name == name);
            part.map(|part| String::from_utf8_lossy(&part.content).into_owned()).unwrap_or_default()
        };
        Self {
            text: field("text").replace("\r\n", "\n"),
            title: field("title"),
            syntax: field("syntax"),
            expires: field("expires"),
            visibility: field("visibility"),
            burn: !field("burn").is_empty(),
        }
    }
}

fn form(frame: &Frame<'_>, draft: &Draft, refusal: Option<&Problem>) -> Markup {
    let settings = &frame.node.settings;
    let needs_login = frame.viewer.is_none() && !settings.auth.anonymous_pastes;
    let mut visibilities = vec![("unlisted", "Unlisted"), ("public", "Public")];
    visibilities.extend(frame.viewer.is_some().then_some(("private", "Private")));
    let visibilities = visibilities.into_iter().map(|(value, name)| (value.to_owned(), name.to_owned()));
    let usual_expiry = settings.pastes.usual_expiry().to_string();
    let expires = if draft.expires.is_empty() { &usual_expiry } else { &draft.expires };
    html! {
        h1.unseen { "New paste" }
        @if needs_login {
            p.notice { (Icon::Person) span { a href=(frame.to("/login")) { "Log in" } " to paste on this server." } }
        } @else {
            (complaint(refusal))
        }
        // With `autocomplete`, a browser would keep the text in its history, and Back would show it.
        form.card.composer method="post" action=(frame.to("/new")) enctype="multipart/form-data"
            autocomplete="off" data-max-bytes=(MAX_PASTE_BYTES) {
            (token_field())
            input.title name="title" value=(draft.title) maxlength=(MAX_TITLE_CHARS) dir="auto"
                placeholder="Title (optional)" aria-label="Title";
            // A browser drops a line end that comes straight after the tag.
            textarea name="text" dir="auto" spellcheck="false" autocapitalize="off" autofocus aria-label="Text"
                placeholder="Paste or type here, or drop a file" { "\n" (draft.text) }
            div.attachment {
                input type="file" name="file" aria-label="Or a file";
                button.plain type="button" data-detach hidden { "Remove the file" }
            }
            div.options {
                (choice("Syntax", "syntax", syntaxes(), &draft.syntax))
                (choice("Expires", "expires", lifetimes(&settings.pastes), expires))
                (choice("Visibility", "visibility", visibilities, &draft.visibility))
                label.check { input type="checkbox" name="burn" value="true" checked[draft.burn]; "Burn after reading" }
                button.primary disabled[needs_login] title="Ctrl+Enter" { "Create paste" }
            }
        }
        p.hint { "From a terminal: " code { "curl --data-binary @FILE " (frame.node.links.of(frame.request).base) "/" } }
    }
}

/// `chosen` is offered too, if it is not among the `options`.
fn choice(label: &str, name: &str, options: impl Iterator<Item = (String, String)>, chosen: &str) -> Markup {
    let mut options: Vec<_> = options.collect();
    if !chosen.is_empty() && options.iter().all(|(value, _)| value != chosen) {
        options.push((chosen.to_owned(), chosen.to_owned()));
    }
    html! {
        div.field {
            label for=(name) { (label) }
            select id=(name) name=(name) {
                @for (value, text) in options { option value=(value) selected[value == chosen] { (text) } }
            }
        }
    }
}

fn syntaxes() -> impl Iterator<Item = (String, String)> {
    let named = SYNTAXES.split(',').map(|entry| entry.split_once('=').unwrap_or((entry, entry)));
    [("", "Automatic")].into_iter().chain(named).map(|(value, name)| (value.to_lowercase(), name.to_owned()))
}

/// Those that this server allows, shortest first.
fn lifetimes(rules: &Pastes) -> impl Iterator<Item = (String, String)> {
    let mut periods = LIFETIME_SECONDS.map(Period::seconds).to_vec();
    periods.extend(rules.usual_expiry().0.into_iter().chain(rules.max_expiry.0));
    periods.retain(|period| rules.max_expiry.0.is_none_or(|longest| *period <= longest));
    periods.sort();
    periods.dedup();
    let never = rules.max_expiry.0.is_none().then(|| (Lifetime(None).to_string(), "Never".to_owned()));
    periods.into_iter().map(|period| (period.to_string(), format!("In {}", words::span(period.0)))).chain(never)
}
