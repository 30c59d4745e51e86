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
use super::{badges, delete, facts, file_name, share, text, title};
use crate::backpressure::Class;
use crate::highlight::{Encoding, Highlighted, Highlighter, Text};
use crate::http::{HttpResult, Problem, app_data};
use crate::pages::{Icon, Page, copyable};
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
        let hint = extension.or(paste.syntax.as_deref()).or(file_name(paste));
        let text = match Text::decode(&body) {
            Some(text) => Some(self.highlighter.run(request, &text, hint, "").await?),
            None => None,
        };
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
                @if let Some(text) = text { (text::facts(text)) }
                (facts(paste))
            }
        }
        @let actions = actions(page, paste, body, text);
        @if let Some(text) = text {
            (text::card(text, html! {}, actions))
        } @else {
            article.card.paste {
                div.toolbar { span.spacer {} (actions) }
                p.empty { "This paste is not text. Download it to open it." }
            }
        }
        @if !paste.burn {
            (share::popover(page, paste.link))
            footer.afterword {
                a href=(route("stats")) { (Icon::CHART) "Statistics" }
                a href=(route("report")) { (Icon::FLAG) "Report" }
                a href=(route("delete")) { (Icon::BIN) "Delete" }
            }
        }
    }
}

/// The toolbar's buttons that follow Copy.
fn actions(page: &Page, paste: &Paste, body: &[u8], text: Option<&Highlighted>) -> Markup {
    let key = paste.link;
    let route = |name: &str| page.url(format_args!("/{key}/{name}"));
    // The server no longer has a burnt paste, so its link carries the bytes.
    let download = match paste.burn {
        true => format!("data:application/octet-stream;base64,{}", BASE64_STANDARD.encode(body)),
        false => route("download"),
    };
    html! {
        @if !paste.burn { a.button href=(page.url(format_args!("/raw/{key}"))) { (Icon::FILE) span { "Raw" } } }
        a.button href=(download) download=(download_name(paste)) { (Icon::DOWNLOAD) span { "Download" } }
        @if !paste.burn {
            @if text.is_some_and(|text| text.encoding == Encoding::Utf8) {
                a.button href=(route("fork")) rel="nofollow" { (Icon::FORK) span { "New from this" } }
            }
            (share::button())
        }
    }
}
