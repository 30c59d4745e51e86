//! A paste's own page.

use std::sync::Arc;
use std::time::Duration;

use actix_web::{HttpRequest, HttpResponse};
use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Markup, html};
use spillway_domain::install::Install;
use spillway_domain::paste::Paste;
use spillway_domain::time::{self, Period};

use super::download::download_name;
use super::{badges, delete, facts, file_name, title};
use crate::backpressure::Class;
use crate::highlight::{Highlighted, Highlighter, MAX_NUMBERED_LINES};
use crate::http::{HttpResult, Problem, app_data};
use crate::pages::{Icon, Page, copyable, humanize};
use crate::read::{Reader, Reading};

/// For this long, the author is shown the link to pass on.
const FRESH_FOR: Period = Period(Duration::from_secs(60));

/// The field by which a burn's confirmation says that the browser runs no script.
pub const WITHOUT_SCRIPTS: &str = "without_scripts";

pub struct PasteViewer {
    pub reader: Arc<Reader>,
    pub highlighter: Highlighter,
    pub install: Install,
}

/// `extension` is what follows the key in the address, and picks the syntax.
pub async fn show(request: &HttpRequest, extension: Option<&str>) -> HttpResult {
    let (viewer, page) = (app_data::<PasteViewer>(request), Page::open(request).await?);
    let reading = viewer.reader.open(request).await?;
    if reading.row.paste.burn {
        return Ok(ask_before_burning(&viewer.install, &page, &reading.row.paste));
    }
    viewer.render(&page, reading, extension).await
}

impl PasteViewer {
    pub(super) async fn render(&self, page: &Page, reading: Reading<'_>, extension: Option<&str>) -> HttpResult {
        let (request, paste) = (&page.request, &reading.row.paste);
        let (paste_id, body) = (paste.id, reading.body().await?);
        let is_binary = body.contains(&0) && str::from_utf8(&body).is_err();
        let hint = extension.or(paste.syntax.as_deref()).or(file_name(paste));
        let text = if is_binary { None } else { Some(self.highlighter.run(request, body.clone(), hint).await?) };
        let content = content(&self.install, page, paste, &body, text.as_ref());
        let reply = page.render_large(Class::Reads, title(paste), content)?;

        // Highlighting takes time, in which the paste may have gone.
        self.reader.pastes.find(paste.key).await?.ok_or_else(Problem::no_paste)?;
        reading.complete().await?;
        page.count_visit("detail", Some(paste_id));
        Ok(reply)
    }
}

/// Shows nothing that the author wrote, not even the title.
fn ask_before_burning(install: &Install, page: &Page, paste: &Paste) -> HttpResponse {
    let (key, is_author) = (paste.link, delete::is_author(install, page, paste));
    let content = html! {
        section.card.message.fiery {
            (Icon::FLAME)
            h1 { "This paste can be read only once" }
            @if is_author {
                p { "Pass this link on. The first person to open the paste destroys it, and that includes you." }
                (copyable("link", "Link", &page.urls().paste(key)))
            } @else {
                p { "Opening it destroys it. Be ready to copy what you need." }
            }
            form.actions method="post" action=(page.url(format_args!("/{key}/burn"))) {
                // The script removes this field, so a form sent before the script loads also counts as unscripted.
                input type="hidden" name=(WITHOUT_SCRIPTS) value="true" data-unscripted;
                button.primary[!is_author] { "Open and burn" }
                @if is_author { a.button href=(page.url(format_args!("/{key}/delete"))) { "Delete" } }
            }
        }
    };
    page.render("Burn after reading", content)
}

/// `text` is `None` for a binary paste.
fn content(install: &Install, page: &Page, paste: &Paste, body: &[u8], text: Option<&Highlighted>) -> Markup {
    let route = |name: &str| page.url(format_args!("/{}/{name}", paste.link));
    html! {
        @if paste.burn {
            p.notice.warn data-burnt {
                (Icon::FLAME) span { "This paste is burnt. Once you leave this page, it is gone for good." }
            }
            noscript { img hidden src=(route("burnt")) alt=""; }
        } @else if paste.created_at > FRESH_FOR.before(time::now()) && delete::is_author(install, page, paste) {
            div.notice.good {
                (Icon::TICK) span { "Pasted." } (copyable("fresh", "Link", &page.urls().paste(paste.link)))
            }
        }
        header.heading {
            h1 { bdi { (title(paste)) } (badges(paste)) }
            ul.facts {
                @if let Some(text) = text {
                    li { (text.language.unwrap_or("Plain text")) }
                    li { (humanize::count(text.line_count, "line")) }
                }
                (facts(paste))
            }
        }
        article.card.paste {
            (toolbar(page, paste, body, text))
            @if let Some(text) = text {
                @if let Some(document) = &text.document { div.document { (document) } }
                pre #text.code tabindex="0" { code { (text.lines) } }
            } @else {
                p.empty { "This paste is not text. Download it to open it." }
            }
        }
        footer.afterword {
            @if let Some(text) = text { p { (caveats(body, text)) } }
            @if !paste.burn {
                a href=(route("stats")) { (Icon::CHART) "Statistics" }
                a href=(route("report")) { (Icon::FLAG) "Report" }
                a href=(route("delete")) { (Icon::BIN) "Delete" }
            }
        }
    }
}

/// The switches are check boxes that the style sheet reads, so they need no script and no second request.
fn toolbar(page: &Page, paste: &Paste, body: &[u8], text: Option<&Highlighted>) -> Markup {
    let key = paste.link;
    let route = |name: &str| page.url(format_args!("/{key}/{name}"));
    // The server no longer has a burnt paste, so its link carries the bytes.
    let download = match paste.burn {
        true => format!("data:application/octet-stream;base64,{}", BASE64_STANDARD.encode(body)),
        false => route("download"),
    };
    html! {
        div.toolbar {
            @if let Some(text) = text {
                @if text.document.is_some() {
                    label.switch { input #source type="checkbox"; (Icon::FILE) "Source" }
                }
                @let is_prose = text.language.is_none() && !text.is_unfinished;
                label.switch.wrap { input #wrap type="checkbox" checked[is_prose]; (Icon::WRAP) "Wrap" }
            }
            span.spacer {}
            @if text.is_some() { button.scripted type="button" data-copy="#text" { (Icon::COPY) span { "Copy" } } }
            @if !paste.burn { a.button href=(page.url(format_args!("/raw/{key}"))) { (Icon::FILE) span { "Raw" } } }
            a.button href=(download) download=(download_name(paste)) { (Icon::DOWNLOAD) span { "Download" } }
            @if !paste.burn {
                @if str::from_utf8(body).is_ok() {
                    a.button href=(route("fork")) rel="nofollow" { (Icon::FORK) span { "New from this" } }
                }
                button type="button" popovertarget="share" { (Icon::SHARE) span { "Share" } }
            }
        }
        @if !paste.burn {
            div #share.card popover {
                img.qr src=(route("qr")) loading="lazy" alt="The link as a QR code";
                (copyable("link", "Link", &page.urls().paste(key)))
            }
        }
    }
}

fn caveats(body: &[u8], text: &Highlighted) -> Markup {
    html! {
        @if text.is_unfinished { "Some of this text is too long or too slow to highlight, and is shown plain. " }
        @if text.is_terminal { "Escape sequences are left out; the raw text has them. " }
        @if text.line_count > MAX_NUMBERED_LINES {
            "Only the first " (humanize::count(MAX_NUMBERED_LINES, "line")) " are numbered. "
        }
        @if str::from_utf8(body).is_err() {
            "Bytes that are not UTF-8 are shown as �; the download has them as they came."
        }
    }
}
