//! How JSON shows a paste without its text, and a page of them. The owner's name is never shown.

use actix_web::HttpResponse;
use jiff::Timestamp;
use serde::Serialize;
use spillway_domain::Visibility;
use spillway_domain::key::{PasteId, PasteKey};
use spillway_domain::paste::Paste;

use crate::list::Page;
use crate::node::Links;

#[derive(Serialize)]
pub struct Summary<'a> {
    key: PasteKey,
    paste_id: PasteId,
    url: String,
    raw_url: String,
    title: Option<&'a str>,
    syntax: Option<&'a str>,
    visibility: Visibility,
    burn: bool,
    size: u32,
    created_at: Timestamp,
    expires_at: Option<Timestamp>,
}

impl<'a> Summary<'a> {
    pub fn new(paste: &'a Paste, links: &Links) -> Self {
        Self {
            key: paste.key,
            paste_id: paste.id,
            url: links.paste(paste.key),
            raw_url: links.raw(paste.key),
            title: paste.title.as_deref(),
            syntax: paste.syntax.as_deref(),
            visibility: paste.visibility,
            burn: paste.burn,
            size: paste.size,
            created_at: paste.created_at,
            expires_at: paste.expires_at,
        }
    }
}

pub fn page_reply(page: &Page, links: &Links) -> HttpResponse {
    #[derive(Serialize)]
    struct Reply<'a> {
        items: Vec<Summary<'a>>,
        next: Option<&'a str>,
    }
    let items = page.rows.iter().map(|row| Summary::new(&row.paste, links)).collect();
    HttpResponse::Ok().json(Reply { items, next: page.next.as_deref() })
}
