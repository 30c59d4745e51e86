//! One's own account: its API keys and its password.

use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use maud::{Markup, html};
use spillway_domain::accounts::{MAX_LABEL_CHARS, Role, User};

use super::frame::Frame;
use super::login::new_password_field;
use super::once::token_field;
use super::parts::{Fields, Icon, complaint, copyable, words};
use crate::accounts;
use crate::node::Node;
use crate::problem::Problem;
use crate::write::form::Form;

pub async fn show(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let frame = Frame::open_for(Role::User, &node, &request).await?;
    let news = html! {
        @if request.query_string() == "password" {
            p.notice.good { (Icon::Tick) span { "Your password is set, and every other browser is logged out." } }
        }
    };
    page(&frame, Ok(news)).await
}

/// Answers with the page itself, since no later request could learn the key.
pub async fn add_key(node: Data<Node>, request: HttpRequest, form: Form) -> Result<HttpResponse, Problem> {
    let frame = Frame::open_for(Role::User, &node, &request).await?;
    let label = Fields(form).get("label");
    let news = accounts::add_key(&node, &request, label.trim()).await.map(|made| {
        html! {
            div.notice.good {
                (Icon::Tick) span { "Copy your key: it is shown only once." }
                (copyable("key", "New API key", &made.secret))
            }
        }
    });
    page(&frame, news).await
}

pub async fn revoke_key(node: Data<Node>, request: HttpRequest, form: Form) -> Result<HttpResponse, Problem> {
    let frame = Frame::open_for(Role::User, &node, &request).await?;
    let id = Fields(form).get("id");
    let user = accounts::current(&node, &request).await?;
    if user.keys.len() == 1 && !user.has_password() {
        let cause = "that key is your only way in: first make another, or set a password";
        return page(&frame, Err(Problem::invalid(cause))).await;
    }
    match accounts::revoke_key(&node, &request, &id).await {
        Ok(()) => Ok(frame.redirect("/account").finish()),
        Err(problem) => page(&frame, Err(problem)).await,
    }
}

pub async fn change_password(node: Data<Node>, request: HttpRequest, form: Form) -> Result<HttpResponse, Problem> {
    let frame = Frame::open_for(Role::User, &node, &request).await?;
    let sent = Fields(form);
    let current = Some(sent.get("current")).filter(|current| !current.is_empty());
    match accounts::change_password(&node, &request, current.as_deref(), &sent.get("password")).await {
        Ok(login) => Ok(frame.redirect("/account?password").cookie(login.cookie).finish()),
        Err(problem) => page(&frame, Err(problem)).await,
    }
}

/// `news` is what came of the last form.
async fn page(frame: &Frame<'_>, news: Result<Markup, Problem>) -> Result<HttpResponse, Problem> {
    let user = accounts::current(frame.node, frame.request).await?;
    let content = html! {
        div.column {
            header.heading.split {
                div {
                    h1 { (user.name.as_str()) span.badge { (user.role.name()) } }
                    p.quiet { "Joined " (words::moment(user.created_at)) }
                }
                form method="post" action=(frame.to("/logout")) { button { "Log out" } }
            }
            @match &news { Ok(news) => (news), Err(problem) => (complaint(Some(problem))), }
            (keys(frame, &user))
            section.card.panel {
                header { h2 { "Password" } }
                form.row method="post" action=(frame.to("/account/password")) {
                    (token_field())
                    input hidden autocomplete="username" value=(user.name.as_str());
                    @if user.has_password() {
                        label.field {
                            "Current password"
                            input type="password" name="current" required autocomplete="current-password";
                        }
                    }
                    (new_password_field("New password"))
                    button { "Set the password" }
                }
            }
        }
    };
    Ok(frame.form_page("Account", content, news.as_ref().err()))
}

fn keys(frame: &Frame<'_>, user: &User) -> Markup {
    html! {
        section.card.panel {
            header { h2 { "API keys" } }
            p.quiet { "A key acts as you. Send it as " code { "Authorization: Bearer KEY" } "." }
            ul.entries {
                @for key in &user.keys {
                    li {
                        div { bdi.name { (key.label) } ul.facts { li { "made " (words::moment(key.created_at)) } } }
                        form method="post" action=(frame.to("/account/revoke")) {
                            (token_field())
                            button name="id" value=(key.id) aria-label={ "Revoke " (key.label) } { "Revoke" }
                        }
                    }
                }
            }
            form.row method="post" action=(frame.to("/account/keys")) {
                (token_field())
                label.field {
                    "What is the key for?"
                    input name="label" required maxlength=(MAX_LABEL_CHARS) dir="auto" placeholder="My laptop";
                }
                button.primary { "Make a key" }
            }
        }
    }
}
