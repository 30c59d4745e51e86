//! How JSON shows a paste without its text, and a page of them. The owner's name is never shown.

use jiff::Timestamp;
use serde::Serialize;
use spillway_domain::Visibility;
use spillway_domain::paste::{LinkKey, Paste, PasteId};
use utoipa::{IntoParams, ToSchema};

use crate::links::Urls;
use crate::list::Page;

#[derive(Serialize, ToSchema)]
pub struct Summary<'a> {
    #[schema(value_type = String)]
    key: LinkKey,
    #[schema(value_type = i64)]
    paste_id: PasteId,
    url: String,
    raw_url: String,
    #[schema(required)]
    title: Option<&'a str>,
    #[schema(required)]
    syntax: Option<&'a str>,
    #[schema(value_type = String, pattern = "^(public|unlisted|private)$")]
    visibility: Visibility,
    burn: bool,
    size: u32,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime, required)]
    expires_at: Option<Timestamp>,
}

impl<'a> Summary<'a> {
    pub fn new(paste: &'a Paste, links: &Urls) -> Self {
        Self {
            key: paste.link,
            paste_id: paste.id,
            url: links.paste(paste.link),
            raw_url: links.raw(paste.link),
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

#[derive(Serialize, ToSchema)]
pub struct PastePage<'a> {
    items: Vec<Summary<'a>>,
    /// The `cursor` of the next page. Only null means the end: a page may be short.
    #[schema(required)]
    next: Option<&'a str>,
}

impl<'a> PastePage<'a> {
    pub fn new(page: &'a Page, links: &Urls) -> Self {
        Self {
            items: page.rows.iter().map(|row| Summary::new(&row.paste, links)).collect(),
            next: page.next.as_deref(),
        }
    }
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it describes the query that `list` reads")]
pub struct PageOptions {
    #[param(minimum = 1, maximum = 200, default = 50)]
    limit: Option<usize>,
    /// The last page's `next`.
    cursor: Option<String>,
}
