//! A paste's own page.

use std::time::Duration;

use actix_web::{HttpRequest, HttpResponse};
use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Markup, html};
use spillway_domain::paste::Paste;
use spillway_domain::time::{self, Period};

use super::{badges, burn, delete, facts, file_name, files, title};
use crate::budget::Class;
use crate::node::Node;
use crate::pages::frame::Frame;
use crate::pages::paint::{MAX_NUMBERED_LINES, Painting};
use crate::pages::parts::{Icon, copyable, words};
use crate::problem::Problem;
use crate::read::Reading;

/// For this long, its author is shown the link to pass on.
const FRESH_FOR: Period = Period(Duration::from_secs(60));

/// `extension` is what follows the key in the address, and picks the syntax.
pub async fn show(node: &Node, request: &HttpRequest, extension: Option<&str>) -> Result<HttpResponse, Problem> {
    let frame = Frame::open(node, request).await?;
    let reading = Reading::open(node, request).await?;
    if reading.row.paste.burn {
        return Ok(burn::ask(&frame, &reading.row.paste));
    }
    serve(&frame, reading, extension).await
}

pub(super) async fn serve(
    frame: &Frame<'_>,
    reading: Reading<'_>,
    extension: Option<&str>,
) -> Result<HttpResponse, Problem> {
    let (node, paste) = (frame.node, &reading.row.paste);
    let (paste_id, body) = (paste.id, reading.body().await?);
    let is_binary = body.contains(&0) && str::from_utf8(&body).is_err();
    let hint = extension.or(paste.syntax.as_deref()).or(file_name(paste));
    let painting = if is_binary { None } else { Some(node.pages.painter.paint(frame, body.clone(), hint).await?) };
    let page = frame.large_page(Class::Reads, title(paste), content(frame, paste, &body, painting.as_ref()))?;

    // Painting takes time, in which the paste may have gone.
    node.reader.find(paste.key).await?.ok_or_else(Problem::no_paste)?;
    reading.complete().await?;
    frame.count_visit("detail", Some(paste_id));
    Ok(page)
}

/// There is no `painting` of what is not text.
fn content(frame: &Frame<'_>, paste: &Paste, body: &[u8], painting: Option<&Painting>) -> Markup {
    let route = |page: &str| frame.to(format_args!("/{}/{page}", paste.link));
    html! {
        @if paste.burn {
            p.notice.warn data-burnt {
                (Icon::Flame) span { "This paste is burnt. Once you leave this page, it is gone for good." }
            }
            noscript { img hidden src=(route("burnt")) alt=""; }
        } @else if paste.created_at > FRESH_FOR.before(time::now()) && delete::is_author(frame, paste) {
            div.notice.good {
                (Icon::Tick) span { "Pasted." } (copyable("fresh", "Link", &frame.node.links.of(frame.request).paste(paste.link)))
            }
        }
        header.heading {
            h1 { bdi { (title(paste)) } (badges(paste)) }
            ul.facts {
                @if let Some(painting) = painting {
                    li { (painting.language.unwrap_or("Plain text")) }
                    li { (words::count(painting.line_count, "line")) }
                }
                (facts(paste))
            }
        }
        article.card.paste {
            (toolbar(frame, paste, body, painting))
            @if let Some(painting) = painting {
                @if let Some(document) = &painting.document { div.document { (document) } }
                pre #text.code tabindex="0" { code { (painting.lines) } }
            } @else {
                p.empty { "This paste is not text. Download it to open it." }
            }
        }
        footer.afterword {
            @if let Some(painting) = painting { p { (caveats(body, painting)) } }
            @if !paste.burn {
                a href=(route("stats")) { (Icon::Chart) "Statistics" }
                a href=(route("report")) { (Icon::Flag) "Report" }
                a href=(route("delete")) { (Icon::Bin) "Delete" }
            }
        }
    }
}

/// Its switches are check boxes that the style sheet reads, so they need no script and no second request.
fn toolbar(frame: &Frame<'_>, paste: &Paste, body: &[u8], painting: Option<&Painting>) -> Markup {
    let key = paste.link;
    let route = |page: &str| frame.to(format_args!("/{key}/{page}"));
    // The server no longer has a burnt paste, so its link carries the bytes.
    let download = match paste.burn {
        true => format!("data:application/octet-stream;base64,{}", BASE64_STANDARD.encode(body)),
        false => route("download"),
    };
    html! {
        div.toolbar {
            @if let Some(painting) = painting {
                @if painting.document.is_some() {
                    label.switch { input #source type="checkbox"; (Icon::File) "Source" }
                }
                @let is_prose = painting.language.is_none() && !painting.is_unfinished;
                label.switch.wrap { input #wrap type="checkbox" checked[is_prose]; (Icon::Wrap) "Wrap" }
            }
            span.spacer {}
            @if painting.is_some() { button.scripted type="button" data-copy="#text" { (Icon::Copy) span { "Copy" } } }
            @if !paste.burn { a.button href=(frame.to(format_args!("/raw/{key}"))) { (Icon::File) span { "Raw" } } }
            a.button href=(download) download=(files::name(paste)) { (Icon::Download) span { "Download" } }
            @if !paste.burn {
                @if str::from_utf8(body).is_ok() {
                    a.button href=(route("fork")) rel="nofollow" { (Icon::Fork) span { "New from this" } }
                }
                button type="button" popovertarget="share" { (Icon::Share) span { "Share" } }
            }
        }
        @if !paste.burn {
            div #share.card popover {
                img.qr src=(route("qr")) loading="lazy" alt="The link as a QR code";
                (copyable("link", "Link", &frame.node.links.of(frame.request).paste(key)))
            }
        }
    }
}

fn caveats(body: &[u8], painting: &Painting) -> Markup {
    html! {
        @if painting.is_unfinished { "Some of this text is too long or too slow to highlight, and is shown plain. " }
        @if painting.is_terminal { "Escape sequences are left out; the raw text has them. " }
        @if painting.line_count > MAX_NUMBERED_LINES {
            "Only the first " (words::count(MAX_NUMBERED_LINES, "line")) " are numbered. "
        }
        @if str::from_utf8(body).is_err() {
            "Bytes that are not UTF-8 are shown as �; the download has them as they came."
        }
    }
}
