//! Logging in, by password or by API key; signing up; and logging out.

use actix_web::http::StatusCode;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse};
use maud::{Markup, html};
use spillway_domain::accounts::MIN_PASSWORD_CHARS;

use super::destination::Destination;
use super::{Page, error_notice, token_field};
use crate::accounts::{Accounts, LoggedIn, START_ROUTE};
use crate::body::Form;
use crate::http::{HttpResult, Problem};

pub async fn show_form(accounts: Data<Accounts>, page: Page) -> HttpResult {
    Ok(login_page(&accounts, &page, &Destination::of(&page.request), None, None))
}

pub async fn log_in(accounts: Data<Accounts>, page: Page, form: Form) -> HttpResult {
    let outcome = match form.text("key").trim() {
        "" => accounts.log_in(&page.request, form.text("name").trim(), &form.text("password")).await,
        api_key => accounts.log_in_with_key(&page.request, api_key).await,
    };
    let refused = |problem| login_page(&accounts, &page, &Destination::of(&page.request), Some(&form), Some(&problem));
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

/// The login page, with the reason why single sign-on failed.
pub fn refused(accounts: &Accounts, page: &Page, destination: &Destination, refusal: &Problem) -> HttpResponse {
    login_page(accounts, page, destination, None, Some(refusal))
}

fn go_to_next(page: &Page, login: LoggedIn) -> HttpResponse {
    page.redirect(Destination::of(&page.request).route()).cookie(login.cookie).finish()
}

fn login_page(
    accounts: &Accounts,
    page: &Page,
    destination: &Destination,
    form: Option<&Form>,
    refusal: Option<&Problem>,
) -> HttpResponse {
    let name = form.map(|form| form.text("name")).unwrap_or_default();
    let tried_a_key = form.is_some_and(|form| !form.text("key").is_empty());
    // A form with no action is sent to its page's own address, and so keeps the fragment even without the script.
    let action = (page.request.path() != "/login").then(|| page.url(destination.by_way_of("/login")));
    let by_password = html! {
        form method="post" action=[&action] {
            (token_field())
            (name_field(&name, accounts.sign_on.is_none()))
            label.field {
                "Password"
                input type="password" name="password" required autocomplete="current-password";
            }
            button.primary[accounts.sign_on.is_none()] { "Log in" }
        }
    };
    let content = html! {
        section.card.sheet data-destination=(page.url(destination.route())) {
            h1 { "Log in" }
            (error_notice(refusal))
            @if let Some(sign_on) = &accounts.sign_on {
                // With its host: the provider sends the browser back there, and the cookie must be there too.
                a.button.primary href={ (page.urls().base) (destination.by_way_of(START_ROUTE)) } rel="nofollow" {
                    "Log in with " (sign_on.settings().label)
                }
                details open[form.is_some() && !tried_a_key] { summary { "Use a password instead" } (by_password) }
            } @else {
                (by_password)
            }
            details open[tried_a_key] {
                summary { "Use an API key instead" }
                form method="post" action=[&action] {
                    (token_field())
                    label.field {
                        "API key"
                        input type="password" name="key" required autocomplete="off" placeholder="spw_…";
                    }
                    button { "Log in with the key" }
                }
            }
        }
        @if accounts.settings.sign_up {
            p.hint {
                "No account yet? " a href=(page.url(destination.by_way_of("/signup"))) data-login { "Sign up" } "."
            }
        } @else if accounts.sign_on.is_none() {
            p.hint { "The operator makes accounts, with " code { "spillway user add NAME" } "." }
        }
    };
    page.render_form("Log in", content, refusal)
}

fn sign_up_page(page: &Page, name: &str, refusal: Option<&Problem>) -> HttpResponse {
    let content = html! {
        form.card.sheet method="post" data-destination=(page.url(Destination::of(&page.request).route())) {
            (token_field())
            h1 { "Sign up" }
            p.quiet { "An account gives you private pastes, a list of your own, and API keys." }
            (error_notice(refusal))
            (name_field(name, true))
            (new_password_field("Password"))
            button.primary { "Sign up" }
        }
        p.hint { "Have an account? " a href=(page.login_url()) data-login { "Log in" } "." }
    };
    page.render_form("Sign up", content, refusal)
}

fn name_field(name: &str, has_focus: bool) -> Markup {
    html! {
        label.field {
            "Name"
            input name="name" value=(name) required autofocus[has_focus] autocomplete="username" autocapitalize="off"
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
