//! Deleting a paste, or one of its revisions, from a browser.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use actix_web::web::Data;
use maud::html;
use spillway_domain::accounts::Role;
use spillway_domain::install::Install;
use spillway_domain::paste::Paste;

use super::{revision_query, token};
use crate::body::Form;
use crate::http::{HttpResult, Problem};
use crate::pages::{Page, error_notice, token_field};
use crate::read::Reader;
use crate::remove::Remover;

pub async fn confirm(reader: Data<Reader>, install: Data<Install>, page: Page) -> HttpResult {
    Ok(render(&install, &page, &reader.open(&page.request).await?.row.paste, None))
}

pub async fn delete((reader, remover): (Data<Reader>, Data<Remover>), page: Page, form: Form) -> HttpResult {
    let (row, token) = (reader.open(&page.request).await?.row, token::sent(&page, &form));
    match remover.delete_named(&page.request, Some(&token)).await {
        Err(mut problem) if [StatusCode::FORBIDDEN, StatusCode::CONFLICT].contains(&problem.status) => {
            let install = &remover.stores.install;
            if problem.status == StatusCode::FORBIDDEN && row.paste.link.rights_of(install, &token).is_none() {
                problem.cause = "that is not this paste's token".into();
            }
            Ok(render(install, &page, &row.paste, Some(&problem)))
        }
        Err(problem) => Err(problem),
        Ok(()) if is_for_revision(&page) => Ok(page.redirect(format_args!("/{}/history", row.paste.link)).finish()),
        Ok(()) => Ok(page.render_done("Deleted", "Deleted", "Its link leads nowhere now.")),
    }
}

fn is_for_revision(page: &Page) -> bool {
    page.query("revision").is_some()
}

fn render(install: &Install, page: &Page, paste: &Paste, refusal: Option<&Problem>) -> HttpResponse {
    let (heading, query, has_right) = match is_for_revision(page) {
        true => (
            format!("Delete revision {}?", paste.revision()),
            revision_query(paste),
            token::may_edit(install, page, paste),
        ),
        false => {
            let has_right = token::rights(install, page, paste).is_some() || page.viewer_is(Role::Admin);
            ("Delete this paste?".into(), String::new(), has_right)
        }
    };
    let content = html! {
        form.card.sheet method="post" action=(page.url(format_args!("/{}/delete{query}", paste.link))) {
            (token_field())
            h1 { (heading) }
            p.quiet {
                @if is_for_revision(page) { "This revision of " }
                code { (paste.link.as_str()) } " will be gone for everyone, and cannot be brought back."
                @if is_for_revision(page) { " The others stay." } @else if paste.revision_of.is_some() { " So will all of its revisions." }
            }
            (error_notice(refusal))
            @if !has_right {
                (token::field(page, ""))
                p.quiet {
                    "The token came with the upload, as " code { "X-Token" } ". The paste's owner can log in instead."
                }
            }
            div.actions {
                button.danger { "Delete" }
                a.button href=(page.url(format_args!("/{}{query}", paste.link))) { "Keep it" }
            }
        }
    };
    page.render_form(&heading, content, refusal)
}
