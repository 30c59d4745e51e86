//! `GET /api/v1/pastes/KEY`: a paste as JSON, and the list of its revisions.

use actix_web::http::header::{ContentType, ETAG};
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::Serialize;
use spillway_domain::files::File;
use spillway_domain::paste::{LinkKey, Paste, PasteId};
use spillway_domain::{Visibility, to_json};
use utoipa::ToSchema;

use crate::backpressure::Class;
use crate::http::{HttpResult, RevisionQuery, Urls, path_segment};
use crate::read::{Reader, entity_tag};

// A paste without its text. The owner's name is never shown.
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
    /// If so, its text is PrivateBin's JSON.
    encrypted: bool,
    revision: u32,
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
            url: if paste.is_encrypted { links.encrypted(paste.link) } else { links.paste(paste.link) },
            raw_url: links.raw(paste.link),
            title: paste.title.as_deref(),
            syntax: paste.syntax.as_deref(),
            visibility: paste.visibility,
            burn: paste.burn,
            encrypted: paste.is_encrypted,
            revision: paste.revision(),
            size: paste.content_size(),
            created_at: paste.created_at,
            expires_at: paste.expires_at,
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Paste)]
struct PasteWithText<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    /// Both are null for a paste of files.
    #[serde(flatten)]
    text: Text<'a>,
    /// Empty for a paste of one text.
    files: Vec<FileWithText<'a>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = File)]
struct FileWithText<'a> {
    name: &'a str,
    size: usize,
    raw_url: String,
    #[serde(flatten)]
    text: Text<'a>,
}

#[derive(Default, Serialize, ToSchema)]
struct Text<'a> {
    /// Null if the bytes are not UTF-8, or are a file that has a NUL. Then `text_base64` holds them.
    #[schema(required)]
    text: Option<&'a str>,
    #[schema(required)]
    text_base64: Option<String>,
}

impl<'a> Text<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        str::from_utf8(bytes)
            .map_or_else(|_| Self::in_base64(bytes), |text| Self { text: Some(text), text_base64: None })
    }

    fn in_base64(bytes: &[u8]) -> Self {
        Self { text: None, text_base64: Some(BASE64_STANDARD.encode(bytes)) }
    }
}

/// Read a paste, which burns a burn paste
#[utoipa::path(get, path = "/api/v1/pastes/{key}", tag = "pastes", params(RevisionQuery),
    responses(
        (status = 200, description = "The paste with its text, or its files", body = PasteWithText),
        (status = 409, description = "It is a burn paste, and a browser or a link preview is asked first"),
    ))]
pub async fn show_paste(reader: Data<Reader>, request: HttpRequest) -> HttpResult {
    let reading = reader.open(&request).await?;
    let (paste, urls) = (&reading.row.paste, reader.links.of(&request));
    let json = if paste.files_size.is_some() {
        let files = reading.files().await?;
        let reservation =
            reader.budget.reserve(Class::Reads, &request, files.iter().map(|it| bytes_as_json(&it.bytes)).sum())?;
        let row = reading.row.clone();
        let encode = move || Ok(reservation.into_reply(with_files(&row.paste, &urls, &files)));
        reader.offloads.of(Class::Reads).run(encode).await?
    } else {
        reader.budget.hold_reply(Class::Reads, &request, with_text(paste, &urls, &reading.body().await?))?
    };
    let mut reply = HttpResponse::Ok();
    if !paste.burn {
        reply.insert_header((ETAG, entity_tag(paste)));
    }
    reading.complete().await?;
    Ok(reply.insert_header(ContentType::json()).body(json))
}

fn with_text(paste: &Paste, urls: &Urls, body: &[u8]) -> Vec<u8> {
    to_json(&PasteWithText { summary: Summary::new(paste, urls), text: Text::of(body), files: Vec::new() }).into()
}

fn with_files(paste: &Paste, urls: &Urls, files: &[File]) -> Vec<u8> {
    // A large envelope is stored as a file, and is the paste's text all the same.
    if paste.is_encrypted {
        return with_text(paste, urls, &files[0].bytes);
    }
    let files = files.iter().map(|File { name, bytes }| FileWithText {
        name,
        size: bytes.len(),
        raw_url: format!("{}/{}?revision={}", urls.raw(paste.link), path_segment(name), paste.revision()),
        text: if bytes.contains(&0) { Text::in_base64(bytes) } else { Text::of(bytes) },
    });
    to_json(&PasteWithText { summary: Summary::new(paste, urls), text: Text::default(), files: files.collect() }).into()
}

/// At most. JSON spells a control character as six bytes.
fn bytes_as_json(file: &[u8]) -> usize {
    let controls =
        if file.contains(&0) { 0 } else { file.iter().filter(|&&byte| byte < b' ' && byte != b'\n').count() };
    2 * file.len() + 4 * controls
}

#[derive(Serialize, ToSchema)]
struct Revisions<'a> {
    /// Newest first.
    revisions: Vec<RevisionSummary<'a>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Revision)]
struct RevisionSummary<'a> {
    revision: u32,
    #[schema(required)]
    title: Option<&'a str>,
    #[schema(required)]
    syntax: Option<&'a str>,
    size: u32,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
}

/// List a paste's revisions
#[utoipa::path(get, path = "/api/v1/pastes/{key}/revisions", tag = "pastes",
    responses((status = 200, description = "Those that have not been removed", body = Revisions)))]
pub async fn list_revisions(reader: Data<Reader>, request: HttpRequest) -> HttpResult {
    let found = reader.pastes.revisions(&reader.open(&request).await?.row).await?;
    let revisions = found.iter().map(|it| &it.stored.paste).map(|paste| RevisionSummary {
        revision: paste.revision(),
        // Nothing that the author wrote may be read without burning the paste.
        title: paste.title.as_deref().filter(|_| !paste.burn),
        syntax: paste.syntax.as_deref(),
        size: paste.content_size(),
        created_at: paste.created_at,
    });
    Ok(HttpResponse::Ok().json(Revisions { revisions: revisions.collect() }))
}
