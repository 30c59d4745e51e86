//! `GET /`: the form for a browser, and for any other client how to paste from a shell.

use actix_web::http::header::{ContentType, HeaderValue, VARY};
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};

use crate::node::Node;
use crate::pages;
use crate::problem::Problem;

pub async fn get(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let mut reply = if pages::is_browser(&request) {
        pages::home(&node, &request).await?
    } else {
        HttpResponse::Ok().insert_header(ContentType::plaintext()).body(usage(&node, &request))
    };
    reply.headers_mut().append(VARY, HeaderValue::from_static("Accept"));
    Ok(reply)
}

fn usage(node: &Node, request: &HttpRequest) -> String {
    let (base, usual_expiry) = (node.links.of(request).base, node.settings.pastes.usual_expiry());
    let needs_key = if node.settings.auth.anonymous_pastes { "A private paste" } else { "Every paste here" };
    format!(
        "\
Spillway, a pastebin.

  paste    curl -T FILE {base}/
           curl -F file=@FILE {base}/
           COMMAND | curl --data-binary @- '{base}/?expires=1h&syntax=log'
  read     curl {base}/raw/KEY
  delete   curl -X DELETE -H 'X-Token: TOKEN' {base}/api/v1/pastes/KEY

A paste is at most 1 MiB. The reply is its URL, and its X-Token header (see curl -i) deletes it.
Options: expires (default {usual_expiry}), title, syntax, visibility (public, unlisted or private), burn (true).
{needs_key} needs an API key: -H 'Authorization: Bearer API_KEY'.
Clients of hastebin, 0x0, rustypaste and pastebin.com can paste here too.
"
    )
}
