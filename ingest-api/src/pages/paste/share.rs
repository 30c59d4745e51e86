//! A paste's link to pass on, as text and as a QR code. The script adds the selected lines to both.

use actix_web::{HttpRequest, HttpResponse};
use maud::{Markup, html};
use qrcode::QrCode;
use qrcode::render::svg;
use spillway_domain::paste::LinkKey;

use crate::http::{HttpResult, Problem, key_in_path, revision_in_query};
use crate::pages::{Icon, Page, copyable};

const MAX_LINES_BYTES: usize = 40;

/// Opens the [`popover`]. A page may have several.
pub fn button() -> Markup {
    html! { button type="button" popovertarget="share" { (Icon::SHARE) span { "Share" } } }
}

/// A page has one. `query` names a revision, or is empty.
pub fn popover(page: &Page, key: LinkKey, query: &str) -> Markup {
    html! {
        div #share.card popover {
            img.qr src=(page.url(format_args!("/{key}/qr{query}"))) loading="lazy" alt="The link as a QR code";
            (copyable("link", "Link", &(page.urls().paste(key) + query)))
        }
    }
}

/// The QR code depends only on the address, so it does not reveal whether the paste exists. `lines` is the link's
/// fragment.
pub async fn qr_code(request: HttpRequest) -> HttpResult {
    let page = Page::reopen(&request);
    let mut link = page.urls().paste(key_in_path(&request)?);
    link.extend(revision_in_query(&request)?.map(|number| format!("?revision={number}")));
    if let Some(lines) = page.query("lines") {
        if lines.len() > MAX_LINES_BYTES || !lines.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(Problem::invalid("`lines` is a line or a range, such as `L3` or `L3-L9`"));
        }
        link.extend(["#", &lines]);
    }
    let code = QrCode::new(link);
    let code = code.map_err(|error| Problem::invalid(format!("this link does not fit a QR code: {error}")))?;
    Ok(HttpResponse::Ok().content_type("image/svg+xml").body(code.render::<svg::Color<'_>>().build()))
}
