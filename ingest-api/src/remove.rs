//! Deleting a paste: by its owner, an admin, or whoever holds its token.

use actix_web::HttpRequest;
use spillway_domain::UserName;
use spillway_domain::accounts::Role;
use spillway_domain::paste::{LinkKey, Paste};
use spillway_domain::stores::index::PasteRow;

use crate::events;
use crate::node::Node;
use crate::problem::Problem;

/// By what right a paste is deleted.
#[derive(Clone, Copy)]
pub enum Remover<'a> {
    /// Its owner, or someone with its token.
    Holder(Option<&'a UserName>),
    /// That is a takedown.
    Admin(&'a UserName),
}

pub async fn delete(node: &Node, request: &HttpRequest, key: LinkKey, token: Option<&str>) -> Result<(), Problem> {
    let caller = node.callers.identify(request).await?;
    if caller.is_none() && token.is_none() {
        return Err(Problem::unauthorized("deleting needs the paste's `X-Token`, or its owner's API key"));
    }
    let is_admin = caller.as_ref().is_some_and(|caller| caller.role == Role::Admin);
    let has_token = token.is_some_and(|token| key.has_delete_token(&node.stores.install, token));
    let name = caller.map(|caller| caller.name);
    let holds = |paste: &Paste| has_token || (name.is_some() && name == paste.owner);
    let may_delete = |paste: &Paste| is_admin || holds(paste);

    // A 403 would tell a stranger that a private paste exists.
    let may_know = |paste: &Paste| may_delete(paste) || paste.is_readable_by(name.as_ref());
    let known = async || Ok(node.find_by_link(key).await?.filter(|row| may_know(&row.paste)));
    let row = node.limits.guess(request, name.as_ref(), known).await?;
    if !may_delete(&row.paste) {
        let cause = if token.is_some() { "the `X-Token` is not this paste's" } else { "this paste is not yours" };
        return Err(Problem::forbidden(cause));
    }
    let by = match &name {
        Some(admin) if !holds(&row.paste) => Remover::Admin(admin),
        user => Remover::Holder(user.as_ref()),
    };
    carry_out(node, &row, by).await
}

/// For a caller whose right to it has been checked.
pub async fn carry_out(node: &Node, row: &PasteRow, by: Remover<'_>) -> Result<(), Problem> {
    node.reader.after_removal(row, events::delete_with_event(&node.stores, row, by).await).await?;
    if let Remover::Admin(admin) = by {
        tracing::info!(paste_id = row.paste.id, admin = admin.as_str(), "a paste was taken down");
    }
    Ok(())
}
