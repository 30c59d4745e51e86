//! The form for a new paste: blank, filled from another paste, or handed back with an error.

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use bytes::Bytes;
use maud::{Markup, html};
use spillway_domain::paste::{MAX_PASTE_BYTES, MAX_TITLE_CHARS, visibility_name};
use spillway_domain::settings::Pastes;
use spillway_domain::time::{Lifetime, Period};

use super::{confirm_burn, delete};
use crate::backpressure::Class;
use crate::body::{Body, BodyLimit, Form};
use crate::http::{HttpResult, Problem};
use crate::pages::{Icon, Page, error_notice, humanize, token_field};
use crate::read::Reader;
use crate::write::{ENVELOPE_BYTES, PASTE_LIMIT, Receipt, UploadRules, Uploader};

/// A browser sends each line end of a text box as two bytes.
pub const LIMIT: BodyLimit = BodyLimit { bytes: 2 * PASTE_LIMIT.bytes + ENVELOPE_BYTES, ..PASTE_LIMIT };

const DAY: u64 = 24 * 60 * 60;
const LIFETIME_SECONDS: [u64; 6] = [600, 3600, DAY, 7 * DAY, 30 * DAY, 365 * DAY];

/// The usual syntaxes, as `VALUE=NAME` or a name that is its own value. The API takes any that the grammars know.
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

pub async fn blank(rules: Data<UploadRules>, page: Page) -> HttpResponse {
    page.count_visit("screen", None);
    page.render("New paste", form(&rules, &page, &Draft::default(), None))
}

pub async fn fork(reader: Data<Reader>, rules: Data<UploadRules>, page: Page) -> HttpResult {
    let reading = reader.open(&page.request).await?;
    let paste = &reading.row.paste;
    if paste.burn {
        return Ok(page.redirect(format_args!("/{}", paste.link)).finish());
    }
    let draft = Draft {
        text: String::from_utf8_lossy(&reading.body().await?).into_owned(),
        title: paste.title.clone().unwrap_or_default(),
        syntax: paste.syntax.clone().unwrap_or_default(),
        // A copy of a private paste stays private; a copy of a public one is not listed unasked.
        visibility: if paste.is_listed() { String::new() } else { visibility_name(paste.visibility).into() },
        ..Draft::default()
    };
    let reply = page.render_large(Class::Reads, "New paste", form(&rules, &page, &draft, None))?;
    reading.complete().await?;
    Ok(reply)
}

pub async fn create(uploader: Data<Uploader>, page: Page, sent: Form) -> HttpResult {
    let draft = Draft::from(&sent);
    Ok(match store(&uploader, &page.request, sent, &draft).await {
        Ok(receipt) => {
            let mut reply = page.redirect(format_args!("/{}", receipt.key));
            reply.cookie(delete::token_cookie(&page, &receipt, uploader.delete_token(receipt.key)));
            if draft.burn {
                reply.cookie(confirm_burn::back_cache_cookie(&page));
            }
            reply.finish()
        }
        Err(problem) => {
            page.render_form("New paste", form(&uploader.rules, &page, &draft, Some(&problem)), Some(&problem))
        }
    })
}

async fn store(uploader: &Uploader, request: &HttpRequest, sent: Form, draft: &Draft) -> HttpResult<Receipt> {
    let mut upload = uploader.begin(request).await?;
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
        Self {
            text: sent.text("text").replace("\r\n", "\n"),
            title: sent.text("title"),
            syntax: sent.text("syntax"),
            expires: sent.text("expires"),
            visibility: sent.text("visibility"),
            burn: !sent.text("burn").is_empty(),
        }
    }
}

fn form(rules: &UploadRules, page: &Page, draft: &Draft, refusal: Option<&Problem>) -> Markup {
    let needs_login = page.viewer.is_none() && !rules.allows_anonymous;
    let mut visibilities = vec![("unlisted", "Unlisted"), ("public", "Public")];
    visibilities.extend(page.viewer.is_some().then_some(("private", "Private")));
    let visibilities = visibilities.into_iter().map(|(value, name)| (value.to_owned(), name.to_owned()));
    let usual_expiry = rules.pastes.usual_expiry().to_string();
    let expires = if draft.expires.is_empty() { &usual_expiry } else { &draft.expires };
    html! {
        h1.unseen { "New paste" }
        @if needs_login {
            p.notice { (Icon::PERSON) span { a href=(page.login_url()) { "Log in" } " to paste on this server." } }
        } @else {
            (error_notice(refusal))
        }
        // With `autocomplete`, a browser would keep the text in its history, and Back would show it.
        form.card.composer method="post" action=(page.url("/new")) enctype="multipart/form-data"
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
                (choice("Expires", "expires", lifetimes(&rules.pastes), expires))
                (choice("Visibility", "visibility", visibilities, &draft.visibility))
                label.check { input type="checkbox" name="burn" value="true" checked[draft.burn]; "Burn after reading" }
                button.primary disabled[needs_login] title="Ctrl+Enter" { "Create paste" }
            }
        }
        p.hint { "From a terminal: " code { "curl --data-binary @FILE " (page.urls().base) "/" } }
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

/// The expiries that this server allows, shortest first.
fn lifetimes(rules: &Pastes) -> impl Iterator<Item = (String, String)> {
    let mut periods = LIFETIME_SECONDS.map(Period::seconds).to_vec();
    periods.extend(rules.usual_expiry().0.into_iter().chain(rules.max_expiry.0));
    periods.retain(|period| rules.max_expiry.0.is_none_or(|longest| *period <= longest));
    periods.sort();
    periods.dedup();
    let never = rules.max_expiry.0.is_none().then(|| (Lifetime(None).to_string(), "Never".to_owned()));
    periods.into_iter().map(|period| (period.to_string(), format!("In {}", humanize::duration(period.0)))).chain(never)
}
