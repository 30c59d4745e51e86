//! Abuse reports: the form that reports a paste, and the list in which admins judge them.

use actix_web::HttpResponse;
use actix_web::web::Data;
use maud::{Markup, html};
use spillway_domain::accounts::Role;
use spillway_domain::paste::{LinkKey, PasteId};

use super::paste::{badges, facts, title};
use super::{Page, error_notice, humanize, token_field};
use crate::abuse::{AbuseReports, MAX_REASON_CHARS, Reported, Takedowns};
use crate::backpressure::Class;
use crate::body::Form;
use crate::http::{HttpResult, Problem, key_in_path};
use crate::read::Reader;

pub async fn show_form(reader: Data<Reader>, page: Page) -> HttpResult {
    Ok(render_form(&page, reader.open(&page.request).await?.row.paste.link, "", None))
}

pub async fn send(reports: Data<AbuseReports>, page: Page, form: Form) -> HttpResult {
    let key = key_in_path(&page.request)?;
    let reason = form.text("reason").replace("\r\n", "\n");
    if let Err(problem) = reports.add(&page.request, key, &reason).await {
        return Ok(render_form(&page, key, &reason, Some(&problem)));
    }
    Ok(page.render_done("Reported", "Thank you", "This server's admins will see your report."))
}

fn render_form(page: &Page, key: LinkKey, reason: &str, refusal: Option<&Problem>) -> HttpResponse {
    let content = html! {
        form.card.sheet method="post" action=(page.url(format_args!("/{key}/report"))) {
            (token_field())
            h1 { "Report this paste" }
            p.quiet {
                "Tell this server's admins about spam, leaked secrets, or anything else that should not be here."
            }
            (error_notice(refusal))
            label.field {
                "What is wrong with it?"
                textarea name="reason" rows="4" dir="auto" required autofocus maxlength=(MAX_REASON_CHARS) { (reason) }
            }
            div.actions {
                button.primary { "Send the report" }
                a.button href=(page.url(format_args!("/{key}"))) { "Cancel" }
            }
        }
    };
    page.render_form("Report this paste", content, refusal)
}

pub async fn list(reports: Data<AbuseReports>, page: Page) -> HttpResult {
    let waiting = reports.list(&page.request).await?;
    let content = html! {
        div.column {
            header.heading { h1 { "Reports" } p.quiet { "Pastes that readers have asked you to look at." } }
            @if waiting.is_empty() {
                p.card.empty { "Nothing is waiting for you." }
            } @else {
                ul.card.entries { @for reported in &waiting { (entry(&page, reported)) } }
            }
        }
    };
    page.render_large(Class::EventsAndLists, "Reports", content)
}

pub async fn dismiss(reports: Data<AbuseReports>, page: Page, form: Form) -> HttpResult {
    page.require(Role::Admin)?;
    let paste_id = form.text("dismiss").parse().map_err(|_| Problem::invalid("give a paste's id as `dismiss`"))?;
    reports.dismiss(&page.request, paste_id).await?;
    Ok(page.redirect("/reports").finish())
}

pub async fn confirm_delete(reports: Data<AbuseReports>, page: Page) -> HttpResult {
    let reported = reports.find(&page.request, paste_id(&page)?).await?;
    let content = html! {
        form.card.sheet method="post" {
            (token_field())
            h1 { "Delete this paste?" }
            ul.card.entries { li { (summary(&page, &reported)) } }
            p.quiet { "It will be gone for everyone, and cannot be brought back." }
            div.actions {
                button.danger { "Delete" }
                a.button href=(page.url("/reports")) { "Keep it" }
            }
        }
    };
    Ok(page.render("Delete this paste?", content))
}

pub async fn delete(takedowns: Data<Takedowns>, page: Page, _: Form) -> HttpResult {
    takedowns.remove_paste(&page.request, paste_id(&page)?).await?;
    Ok(page.redirect("/reports").finish())
}

fn paste_id(page: &Page) -> HttpResult<PasteId> {
    page.request.match_info().query("paste_id").parse().map_err(|_| Problem::no_paste())
}

fn entry(page: &Page, reported: &Reported) -> Markup {
    let id = reported.row.paste.id;
    html! {
        li {
            (summary(page, reported))
            form.aside method="post" {
                (token_field())
                button name="dismiss" value=(id) { "Dismiss" }
                a.button href=(page.url(format_args!("/reports/{id}/delete"))) { "Delete the paste…" }
            }
        }
    }
}

fn summary(page: &Page, Reported { row, report }: &Reported) -> Markup {
    let paste = &row.paste;
    let may_read = paste.is_readable_by(page.viewer.as_ref().map(|viewer| &viewer.name)) && !paste.burn;
    html! {
        div {
            a.name href=(page.url(format_args!("/{}", paste.link))) {
                bdi { (if may_read { title(paste) } else { paste.link.as_str() }) }
            }
            (badges(paste))
            span.badge.bad { (humanize::count(report.count, "report")) }
            ul.facts {
                li { "Pasted " @if let Some(owner) = &paste.owner { "by " (owner.as_str()) } @else { "anonymously" } }
                (facts(paste))
            }
            @for reason in &report.reasons { blockquote dir="auto" { (reason) } }
        }
    }
}
