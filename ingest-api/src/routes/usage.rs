//! `GET /`: the form for a browser, and for any other client how to paste from a shell.

use actix_web::http::header::{ContentType, HeaderValue, VARY};
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use spillway_domain::files::MAX_FILES;

use super::compat::privatebin;
use crate::http::{HttpResult, Links, Urls, app_data, is_browser};
use crate::pages::{self, Page};
use crate::write::UploadRules;

pub async fn get(urls: Urls, rules: Data<UploadRules>, request: HttpRequest) -> HttpResult {
    if let Some(reply) = privatebin::follow_link(app_data::<Links>(&request), &request) {
        return Ok(reply);
    }
    let mut reply = if is_browser(&request) {
        pages::home(rules, Page::open(&request).await?).await
    } else {
        HttpResponse::Ok().insert_header(ContentType::plaintext()).body(usage(&urls.base, &rules))
    };
    reply.headers_mut().append(VARY, HeaderValue::from_static("Accept"));
    Ok(reply)
}

fn usage(base: &str, rules: &UploadRules) -> String {
    let (usual_expiry, max_size) = (rules.pastes.usual_expiry(), rules.pastes.max_size);
    let needs_key = if rules.allows_anonymous { "A private paste" } else { "Every paste here" };
    format!(
        "\
Spillway, a pastebin.

  paste    curl -T FILE {base}/
           curl -F file=@FILE -F file=@OTHER {base}/
           COMMAND | curl --data-binary @- '{base}/?expires=1h&syntax=log'
  read     curl {base}/raw/KEY
           curl {base}/raw/KEY/NAME
  edit     curl -X PUT -H 'X-Token: TOKEN' -F file=@FILE {base}/api/v1/pastes/KEY
  delete   curl -X DELETE -H 'X-Token: TOKEN' {base}/api/v1/pastes/KEY

A paste is a text of at most 1 MiB, or up to {MAX_FILES} files of {max_size} in all.
The reply is its URL, and its X-Token header (see curl -i) edits and deletes it.
Options: expires (default {usual_expiry}), title, syntax, visibility (public, unlisted or private), burn (true).
{needs_key} needs an API key: -H 'Authorization: Bearer API_KEY'.
Clients of hastebin, 0x0, rustypaste, pastebin.com and PrivateBin can paste here too.
"
    )
}
