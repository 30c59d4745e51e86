//! The form for a new paste: blank, filled from another paste, or handed back with an error.

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use maud::{Markup, html};
use spillway_domain::files::File;
use spillway_domain::paste::{Paste, visibility_name};
use spillway_domain::settings::Pastes;
use spillway_domain::time::{Lifetime, Period};

use super::composer::{Composer, Sender, choice, syntax_choice, take_files, text_box, typed_text};
use super::{confirm_burn, files, token};
use crate::backpressure::Class;
use crate::body::Form;
use crate::file_names::{make_distinct, text_name};
use crate::highlight::Text;
use crate::http::{HttpResult, Problem};
use crate::pages::{Icon, Page, humanize};
use crate::read::Reader;
use crate::write::{Content, PASTE_LIMIT, Receipt, Received, UploadRules, Uploader};

const DAY: u64 = 24 * 60 * 60;
const LIFETIME_SECONDS: [u64; 6] = [600, 3600, DAY, 7 * DAY, 30 * DAY, 365 * DAY];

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
    let back = || Ok(page.redirect(format_args!("/{}", paste.link)).finish());
    if paste.burn || paste.is_encrypted {
        return back();
    }
    let [files::PageFile { text: Some(text), .. }] = &files::load(&reading).await?[..] else { return back() };
    let draft = Draft {
        text: text.as_str().to_owned(),
        expires: lifetime_of(paste, &rules.pastes).map(|it| it.to_string()).unwrap_or_default(),
        title: paste.title.clone().unwrap_or_default(),
        syntax: paste.syntax.clone().unwrap_or_default(),
        // A copy of a private paste stays private; a copy of a public one is not listed unasked.
        visibility: if paste.is_listed() { String::new() } else { visibility_name(paste.visibility).into() },
        burn: false,
    };
    let reply = page.render_large(Class::Reads, "New paste", form(&rules, &page, &draft, None))?;
    reading.complete().await?;
    Ok(reply)
}

/// How long a paste was meant to last, to the minute if that is more than one.
fn lifetime_of(paste: &Paste, rules: &Pastes) -> Option<Period> {
    let seconds = paste.expires_at?.duration_since(paste.created_at).as_secs().unsigned_abs().max(1);
    let period = Period::seconds(if seconds > 60 { seconds - seconds % 60 } else { seconds });
    Some(rules.max_expiry.0.map_or(period, |longest| period.min(longest)))
}

pub async fn create(uploader: Data<Uploader>, page: Page, mut sent: Form) -> HttpResult {
    let (sender, draft) = (Sender::take(&mut sent)?, Draft::from(&sent));
    match store(&uploader, &page.request, sent).await {
        Ok(receipt) => {
            let mut reply = sender.go_to(&page, format!("/{}", receipt.key));
            reply.cookie(token::cookie(&page, &receipt, uploader.token(&receipt)));
            if draft.burn {
                reply.cookie(confirm_burn::back_cache_cookie(&page));
            }
            Ok(reply.finish())
        }
        Err(problem) => sender.refuse(&page, "New paste", problem, |it| form(&uploader.rules, &page, &draft, Some(it))),
    }
}

async fn store(uploader: &Uploader, request: &HttpRequest, mut sent: Form) -> HttpResult<Receipt> {
    if sent.take("encrypt")?.is_some() {
        return Err(Problem::invalid("nothing was stored, since the page's script did not encrypt the text"));
    }
    let (mut upload, mut files) = (uploader.begin(request).await?, take_files(&mut sent));
    for field in sent.parts.iter().filter(|field| field.name != "text" && !field.content.is_empty()) {
        upload.options.set(&field.name, &field.content)?;
    }
    let text = typed_text(&sent, "text");
    PASTE_LIMIT.check(text.len())?;
    let content = if files.is_empty() {
        Content::Text(text)
    } else {
        if !text.trim_ascii().is_empty() {
            files.insert(0, File { name: text_name(upload.options.syntax.as_deref()), bytes: text });
        }
        // The title would take the place of the file's name, which is all that says what a document or an archive is.
        if upload.options.title.is_some() && files.iter().all(|file| Text::decode(&file.bytes).is_none()) {
            make_distinct(&mut files).map(|()| Content::Files(files))?
        } else {
            Content::of_files(files, &mut upload.options)?
        }
    };
    upload.store(Received { content, reservation: sent.reservation }).await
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
    let options = html! {
        (syntax_choice(&draft.syntax))
        (choice("Expires", "expires", lifetimes(&rules.pastes, expires.parse().ok()), expires))
        (choice("Visibility", "visibility", visibilities, &draft.visibility))
        label.check { input type="checkbox" name="burn" value="true" checked[draft.burn]; "Burn after reading" }
        // The script enables it, so it is never ticked on a page that cannot encrypt.
        label.check.scripted title="In this browser, before it is sent. It needs HTTPS." {
            input type="checkbox" name="encrypt" value="true" disabled data-api=(page.url("/")); "Encrypt"
        }
        // With no name, the password is never sent.
        label.field hidden { "Password (optional)" input #password type="password" autocomplete="new-password"; }
        button.primary disabled[needs_login] title="Ctrl+Enter" { "Create paste" }
    };
    let refusal = refusal.filter(|_| !needs_login);
    let composer = Composer { page, rules, action: "/new".into(), title: &draft.title, refusal };
    html! {
        h1.unseen { "New paste" }
        @if needs_login {
            p.notice { (Icon::PERSON) span { a href=(page.login_url()) { "Log in" } " to paste on this server." } }
        }
        (composer.render(text_box("text", "Text", &draft.text, true), options))
        p.hint { "From a terminal: " code { "curl --data-binary @FILE " (page.urls().base) "/" } }
    }
}

/// The expiries that this server allows, shortest first.
fn lifetimes(rules: &Pastes, chosen: Option<Period>) -> impl Iterator<Item = (String, String)> {
    let mut periods = LIFETIME_SECONDS.map(Period::seconds).to_vec();
    periods.extend(rules.usual_expiry().0.into_iter().chain(rules.max_expiry.0).chain(chosen));
    periods.retain(|period| rules.max_expiry.0.is_none_or(|longest| *period <= longest));
    periods.sort();
    periods.dedup();
    let never = rules.max_expiry.0.is_none().then(|| (Lifetime(None).to_string(), "Never".to_owned()));
    periods.into_iter().map(|period| (period.to_string(), format!("In {}", humanize::duration(period.0)))).chain(never)
}
