//! Logging in, by password or by API key; signing up; and logging out.

use actix_web::http::StatusCode;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use maud::{Markup, html};
use spillway_domain::accounts::MIN_PASSWORD_CHARS;
use url::form_urlencoded::byte_serialize;

use super::{Page, error_notice, token_field};
use crate::accounts::{Accounts, LoggedIn};
use crate::body::Form;
use crate::http::{HttpResult, Problem};

/// The login page, which then leads to what `request` asked for.
pub fn route_back_to(request: &HttpRequest) -> String {
    let asked = request.uri().path_and_query().map_or("/", |asked| asked.as_str());
    format!("/login?next={}", byte_serialize(asked.as_bytes()).collect::<String>())
}

pub async fn show_form(accounts: Data<Accounts>, page: Page) -> HttpResult {
    Ok(login_page(&accounts, &page, None, None))
}

pub async fn log_in(accounts: Data<Accounts>, page: Page, form: Form) -> HttpResult {
    let outcome = match form.text("key").trim() {
        "" => accounts.log_in(&page.request, form.text("name").trim(), &form.text("password")).await,
        api_key => accounts.log_in_with_key(&page.request, api_key).await,
    };
    let refused = |problem| login_page(&accounts, &page, Some(&form), Some(&problem));
    Ok(outcome.map_or_else(refused, |login| go_to_next(&page, login)))
}

pub async fn sign_up_form(accounts: Data<Accounts>, page: Page) -> HttpResult {
    if !accounts.settings.sign_up {
        return Err(Problem::new(StatusCode::FORBIDDEN, "on this server, accounts are made by its operator"));
    }
    Ok(sign_up_page(&page, "", None))
}

pub async fn sign_up(accounts: Data<Accounts>, page: Page, form: Form) -> HttpResult {
    let name = form.text("name");
    let outcome = accounts.sign_up(&page.request, name.trim(), &form.text("password")).await;
    Ok(outcome.map_or_else(|problem| sign_up_page(&page, &name, Some(&problem)), |login| go_to_next(&page, login)))
}

pub async fn log_out(accounts: Data<Accounts>, request: HttpRequest) -> HttpResult {
    let removal = accounts.log_out(&request).await?;
    Ok(Page::reopen(&request).redirect("/").cookie(removal).finish())
}

/// Anyone can write a link to the login page, so `next` is followed only to a route of ours.
fn go_to_next(page: &Page, login: LoggedIn) -> HttpResponse {
    let is_ours = |route: &String| match route.as_bytes() {
        [b'/', first, rest @ ..] => first.is_ascii_alphanumeric() && rest.iter().all(u8::is_ascii_graphic),
        _ => false,
    };
    page.redirect(page.query("next").filter(is_ours).as_deref().unwrap_or("/")).cookie(login.cookie).finish()
}

/// The forms name no action, so they are sent to this same address, with its `next`.
fn login_page(accounts: &Accounts, page: &Page, form: Option<&Form>, refusal: Option<&Problem>) -> HttpResponse {
    let name = form.map(|form| form.text("name")).unwrap_or_default();
    let tried_a_key = form.is_some_and(|form| !form.text("key").is_empty());
    let content = html! {
        section.card.sheet {
            h1 { "Log in" }
            (error_notice(refusal))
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
            @if accounts.settings.sign_up {
                "No account yet? " a href=(page.url("/signup")) { "Sign up" } "."
            } @else {
                "The operator makes accounts, with " code { "spillway user add NAME" } "."
            }
        }
    };
    page.render_form("Log in", content, refusal)
}

fn sign_up_page(page: &Page, name: &str, refusal: Option<&Problem>) -> HttpResponse {
    let content = html! {
        form.card.sheet method="post" {
            (token_field())
            h1 { "Sign up" }
            p.quiet { "An account gives you private pastes, a list of your own, and API keys." }
            (error_notice(refusal))
            (name_field(name))
            (new_password_field("Password"))
            button.primary { "Sign up" }
        }
        p.hint { "Have an account? " a href=(page.url("/login")) { "Log in" } "." }
    };
    page.render_form("Sign up", content, refusal)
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
