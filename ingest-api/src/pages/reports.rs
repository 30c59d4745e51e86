//! The pastes that people have reported, for admins to judge.

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use maud::{Markup, html};
use spillway_domain::accounts::Role;

use super::frame::Frame;
use super::once::token_field;
use super::parts::{Fields, words};
use super::paste::{badges, facts, title};
use crate::abuse::{self, Reported};
use crate::budget::Class;
use crate::node::Node;
use crate::problem::Problem;
use crate::write::form::Form;

pub async fn list(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let frame = Frame::open_for(Role::Admin, &node, &request).await?;
    let reports = abuse::reports(&node, &request).await?;
    let content = html! {
        div.column {
            header.heading { h1 { "Reports" } p.quiet { "Pastes that readers have asked you to look at." } }
            @if reports.is_empty() {
                p.card.empty { "Nothing is waiting for you." }
            } @else {
                ul.card.entries { @for reported in &reports { (entry(&frame, reported)) } }
            }
        }
    };
    frame.large_page(Class::EventsAndLists, "Reports", content)
}

pub async fn settle(node: Data<Node>, request: HttpRequest, form: Form) -> Result<HttpResponse, Problem> {
    let frame = Frame::open_for(Role::Admin, &node, &request).await?;
    let sent = Fields(form);
    match (sent.get("dismiss").parse(), sent.get("remove").parse()) {
        (Ok(paste_id), Err(_)) => abuse::dismiss(&node, &request, paste_id).await?,
        (Err(_), Ok(paste_id)) => abuse::remove_paste(&node, &request, paste_id).await?,
        _ => return Err(Problem::invalid("give a paste's id as either `dismiss` or `remove`")),
    }
    Ok(frame.redirect("/reports").finish())
}

fn entry(frame: &Frame<'_>, Reported { row, report }: &Reported) -> Markup {
    let paste = &row.paste;
    let may_read = paste.is_readable_by(frame.viewer.as_ref().map(|viewer| &viewer.name)) && !paste.burn;
    html! {
        li {
            div {
                a.name href=(frame.to(format_args!("/{}", paste.link))) {
                    bdi { (if may_read { title(paste) } else { paste.link.as_str() }) }
                }
                (badges(paste))
                ul.facts {
                    li { (words::count(report.count, "report")) }
                    @if let Some(owner) = &paste.owner { li { "by " (owner.as_str()) } }
                    (facts(paste))
                }
                @for reason in &report.reasons { blockquote dir="auto" { (reason) } }
            }
            form.aside method="post" {
                (token_field())
                button name="dismiss" value=(paste.id) { "Dismiss" }
                button.danger name="remove" value=(paste.id) { "Delete the paste" }
            }
        }
    }
}
