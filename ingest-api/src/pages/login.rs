//! Logging in, by password or by API key; signing up; and logging out.

use actix_web::http::StatusCode;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use maud::{Markup, html};
use spillway_domain::accounts::MIN_PASSWORD_CHARS;
use url::form_urlencoded::byte_serialize;

use super::frame::Frame;
use super::once::token_field;
use super::parts::{Fields, complaint};
use crate::accounts::{self, LoggedIn};
use crate::node::Node;
use crate::problem::Problem;
use crate::write::form::Form;

/// The login page, which then leads to what `request` asked for.
pub fn route_back_to(request: &HttpRequest) -> String {
    let asked = request.uri().path_and_query().map_or("/", |asked| asked.as_str());
    format!("/login?next={}", byte_serialize(asked.as_bytes()).collect::<String>())
}

pub async fn show_form(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    Ok(login_page(&Frame::open(&node, &request).await?, None, None))
}

pub async fn log_in(node: Data<Node>, request: HttpRequest, form: Form) -> Result<HttpResponse, Problem> {
    let frame = Frame::open(&node, &request).await?;
    let sent = Fields(form);
    let outcome = match sent.get("key").trim() {
        "" => accounts::log_in(&node, &request, sent.get("name").trim(), &sent.get("password")).await,
        api_key => accounts::log_in_with_key(&node, &request, api_key).await,
    };
    Ok(outcome.map_or_else(|problem| login_page(&frame, Some(&sent), Some(&problem)), |login| go_on(&frame, login)))
}

pub async fn sign_up_form(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let frame = Frame::open(&node, &request).await?;
    if !node.settings.auth.sign_up {
        return Err(Problem::new(StatusCode::FORBIDDEN, "on this server, accounts are made by its operator"));
    }
    Ok(sign_up_page(&frame, "", None))
}

pub async fn sign_up(node: Data<Node>, request: HttpRequest, form: Form) -> Result<HttpResponse, Problem> {
    let frame = Frame::open(&node, &request).await?;
    let sent = Fields(form);
    let name = sent.get("name");
    let outcome = accounts::sign_up(&node, &request, name.trim(), &sent.get("password")).await;
    Ok(outcome.map_or_else(|problem| sign_up_page(&frame, &name, Some(&problem)), |login| go_on(&frame, login)))
}

pub async fn log_out(node: Data<Node>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let removal = accounts::log_out(&node, &request).await?;
    Ok(Frame::reopen(&node, &request).redirect("/").cookie(removal).finish())
}

/// Anyone can write a link to the login page, so `next` is followed only to a route of ours.
fn go_on(frame: &Frame<'_>, login: LoggedIn) -> HttpResponse {
    let is_ours = |route: &String| match route.as_bytes() {
        [b'/', first, rest @ ..] => first.is_ascii_alphanumeric() && rest.iter().all(u8::is_ascii_graphic),
        _ => false,
    };
    frame.redirect(frame.query("next").filter(is_ours).as_deref().unwrap_or("/")).cookie(login.cookie).finish()
}

/// The forms name no action, so they are sent to this same address, with its `next`.
fn login_page(frame: &Frame<'_>, sent: Option<&Fields>, refusal: Option<&Problem>) -> HttpResponse {
    let name = sent.map(|sent| sent.get("name")).unwrap_or_default();
    let tried_a_key = sent.is_some_and(|sent| !sent.get("key").is_empty());
    let content = html! {
        section.card.sheet {
            h1 { "Log in" }
            (complaint(refusal))
            form method="post" {
                (token_field())
                (name_field(&name))
                label.field {
                    "Password"
                    input type="password" name="password" required autocomplete="current-password";
                }
                button.primary { "Log in" }
            }
            details open[tried_a_key] {
                summary { "Use an API key instead" }
                form method="post" {
                    (token_field())
                    label.field {
                        "API key"
                        input type="password" name="key" required autocomplete="off" placeholder="spw_…";
                    }
                    button { "Log in with the key" }
                }
            }
        }
        p.hint {
            @if frame.node.settings.auth.sign_up {
                "No account yet? " a href=(frame.to("/signup")) { "Sign up" } "."
            } @else {
                "The operator makes accounts, with " code { "spillway user add NAME" } "."
            }
        }
    };
    frame.form_page("Log in", content, refusal)
}

fn sign_up_page(frame: &Frame<'_>, name: &str, refusal: Option<&Problem>) -> HttpResponse {
    let content = html! {
        form.card.sheet method="post" {
            (token_field())
            h1 { "Sign up" }
            p.quiet { "An account gives you private pastes, a list of your own, and API keys." }
            (complaint(refusal))
            (name_field(name))
            (new_password_field("Password"))
            button.primary { "Sign up" }
        }
        p.hint { "Have an account? " a href=(frame.to("/login")) { "Log in" } "." }
    };
    frame.form_page("Sign up", content, refusal)
}

fn name_field(name: &str) -> Markup {
    html! {
        label.field {
            "Name"
            input name="name" value=(name) required autofocus autocomplete="username" autocapitalize="off"
                spellcheck="false";
        }
    }
}

pub fn new_password_field(label: &str) -> Markup {
    html! {
        label.field {
            (label)
            input type="password" name="password" required autocomplete="new-password" minlength=(MIN_PASSWORD_CHARS)
                placeholder={ "At least " (MIN_PASSWORD_CHARS) " characters" };
        }
    }
}
