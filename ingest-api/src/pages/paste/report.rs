//! Reporting a paste to the admins.

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use maud::html;
use spillway_domain::paste::LinkKey;

use crate::abuse::{self, MAX_REASON_CHARS};
use crate::node::Node;
use crate::pages::frame::Frame;
use crate::pages::once::token_field;
use crate::pages::parts::{Fields, Icon, complaint};
use crate::problem::Problem;
use crate::read::{Reading, key_in_path};
use crate::write::form::Form;

pub async fn show_form(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let frame = Frame::open(&node, &request).await?;
    Ok(question(&frame, Reading::open(&node, &request).await?.row.paste.link, "", None))
}

pub async fn send(node: Data<Node>, request: HttpRequest, form: Form) -> Result<HttpResponse, Problem> {
    let (frame, key) = (Frame::open(&node, &request).await?, key_in_path(&request)?);
    let reason = Fields(form).get("reason").replace("\r\n", "\n");
    if let Err(problem) = abuse::report(&node, &request, key, &reason).await {
        return Ok(question(&frame, key, &reason, Some(&problem)));
    }
    let content = html! {
        section.card.message {
            (Icon::Tick)
            h1 { "Thank you" }
            p { "This server's admins will see your report." }
            a.button href=(frame.to("/")) { "New paste" }
        }
    };
    Ok(frame.page("Reported", content))
}

fn question(frame: &Frame<'_>, key: LinkKey, reason: &str, refusal: Option<&Problem>) -> HttpResponse {
    let content = html! {
        form.card.sheet method="post" action=(frame.to(format_args!("/{key}/report"))) {
            (token_field())
            h1 { "Report this paste" }
            p.quiet {
                "Tell this server's admins about spam, leaked secrets, or anything else that should not be here."
            }
            (complaint(refusal))
            label.field {
                "What is wrong with it?"
                textarea name="reason" rows="4" dir="auto" required autofocus maxlength=(MAX_REASON_CHARS) { (reason) }
            }
            div.actions {
                button.primary { "Send the report" }
                a.button href=(frame.to(format_args!("/{key}"))) { "Cancel" }
            }
        }
    };
    frame.form_page("Report this paste", content, refusal)
}
