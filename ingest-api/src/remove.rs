//! Deleting a paste: by its owner, an admin, or whoever holds its token.

use actix_web::HttpRequest;
use spillway_domain::accounts::{Role, UserName};
use spillway_domain::link_key::LinkKey;
use spillway_domain::paste::{Paste, PasteRow};

use crate::events;
use crate::node::Node;
use crate::problem::Problem;

pub async fn delete(node: &Node, request: &HttpRequest, key: LinkKey, token: Option<&str>) -> Result<(), Problem> {
    let caller = node.callers.identify(request).await?;
    if caller.is_none() && token.is_none() {
        return Err(Problem::unauthorized("deleting needs the paste's `X-Token`, or its owner's API key"));
    }
    let is_admin = caller.as_ref().is_some_and(|caller| caller.role == Role::Admin);
    let has_token = token.is_some_and(|token| node.stores.install.is_delete_token(key, token));
    let name = caller.map(|caller| caller.name);
    let may_delete = |paste: &Paste| is_admin || has_token || (name.is_some() && name == paste.owner);

    // A 403 would tell a stranger that a private paste exists.
    let may_know = |paste: &Paste| may_delete(paste) || paste.is_readable_by(name.as_ref());
    let known = async || Ok(node.find_by_link(key).await?.filter(|row| may_know(&row.paste)));
    let row = node.limits.guess(request, name.as_ref(), known).await?;
    if !may_delete(&row.paste) {
        let cause = if token.is_some() { "the `X-Token` is not this paste's" } else { "this paste is not yours" };
        return Err(Problem::forbidden(cause));
    }
    carry_out(node, &row, name.as_ref()).await
}

/// For a caller whose right to it has been checked.
pub async fn carry_out(node: &Node, row: &PasteRow, by: Option<&UserName>) -> Result<(), Problem> {
    node.reader.after_removal(row, events::delete_with_event(&node.stores, row, by).await).await
}
