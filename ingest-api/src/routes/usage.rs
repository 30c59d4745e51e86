//! `GET /`: how to paste from a shell.

use actix_web::web::Data;

use crate::node::Node;

pub async fn get(node: Data<Node>) -> String {
    let base = &node.links.base;
    format!(
        "\
Spillway, a pastebin.

  paste    curl --data-binary @FILE {base}/
           COMMAND | curl --data-binary @- '{base}/?expires=1h&syntax=log'
  read     curl {base}/raw/KEY
  delete   curl -X DELETE -H 'X-Token: TOKEN' {base}/api/v1/pastes/KEY

A paste is at most 1 MiB. The reply is its URL, and its X-Token header (see curl -i) deletes it.
Options: expires, title, syntax, visibility (public, unlisted or private), burn (true).
"
    )
}
