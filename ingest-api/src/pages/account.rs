//! One's own account: its API keys and its password.

use actix_web::HttpResponse;
use actix_web::web::Data;
use maud::{Markup, html};
use spillway_domain::accounts::{ApiKey, MAX_LABEL_CHARS, User};
use spillway_domain::time::{self, Period};

use super::destination::Destination;
use super::login::new_password_field;
use super::{Icon, Page, copyable, error_notice, humanize, token_field};
use crate::accounts::Accounts;
use crate::body::Form;
use crate::http::{HttpResult, Problem};

/// How long the browser that set a password is told so.
const NEW_PASSWORD_SHOWN_FOR: Period = Period::seconds(30);

/// The notice comes from the session, so no link can claim a change that was not made.
pub async fn show(accounts: Data<Accounts>, page: Page) -> HttpResult {
    let password_set_at = accounts.session_start(&page.request).await?.password_set_at;
    let notice = html! {
        @if password_set_at.is_some_and(|at| at > NEW_PASSWORD_SHOWN_FOR.before(time::now())) {
            p.notice.good { (Icon::TICK) span { "Your password is set, and every other browser is logged out." } }
        }
    };
    render(&accounts, &page, Ok(notice)).await
}

/// Answers with the page itself, since no later request could learn the key.
pub async fn add_key(accounts: Data<Accounts>, page: Page, form: Form) -> HttpResult {
    let label = form.text("label");
    let notice = accounts.add_key(&page.request, label.trim()).await.map(|made| {
        html! {
            div.notice.good {
                (Icon::TICK) span { "Copy your key: it is shown only once." }
                (copyable("key", "New API key", &made.secret))
            }
        }
    });
    render(&accounts, &page, notice).await
}

pub async fn revoke_key(accounts: Data<Accounts>, page: Page, form: Form) -> HttpResult {
    let id = form.text("id");
    let user = accounts.current(&page.request).await?;
    if user.keys.len() == 1 && !user.has_password() && !user.has_sign_on() {
        let cause = "that key is your only way in: first make another, or set a password";
        return render(&accounts, &page, Err(Problem::invalid(cause))).await;
    }
    let start = accounts.session_start(&page.request).await?;
    let own = user.keys.iter().find(|key| key.id == id && start.was_by(key));
    if let Some(key) = own.filter(|_| form.text("confirmed").is_empty()) {
        return Ok(confirm_revoking(&page, key));
    }
    match accounts.revoke_key(&page.request, &id).await {
        Ok(()) if own.is_some() => {
            let removal = accounts.log_out(&page.request).await?;
            Ok(page.redirect(Destination::new("/account").by_way_of("/login")).cookie(removal).finish())
        }
        Ok(()) => Ok(page.redirect("/account").finish()),
        Err(problem) => render(&accounts, &page, Err(problem)).await,
    }
}

fn confirm_revoking(page: &Page, key: &ApiKey) -> HttpResponse {
    let content = html! {
        form.card.sheet method="post" action=(page.url("/account/revoke")) {
            (token_field())
            input type="hidden" name="id" value=(key.id);
            h1 { "Revoke this key and log out?" }
            p.quiet {
                "You logged in with " @if key.label.is_empty() { "this key" } @else { "“" bdi { (key.label) } "”" }
                ", so revoking it logs you out. To log in again, you need your password or another key."
            }
            div.actions {
                button.danger name="confirmed" value="true" { "Revoke and log out" }
                a.button href=(page.url("/account")) { "Keep it" }
            }
        }
    };
    page.render_form("Revoke this key?", content, None)
}

pub async fn change_password(accounts: Data<Accounts>, page: Page, form: Form) -> HttpResult {
    let current = Some(form.text("current")).filter(|current| !current.is_empty());
    match accounts.change_password(&page.request, current.as_deref(), &form.text("password")).await {
        Ok(login) => Ok(page.redirect("/account").cookie(login.cookie).finish()),
        Err(problem) => render(&accounts, &page, Err(problem)).await,
    }
}

/// `notice` is the outcome of the last form.
async fn render(accounts: &Accounts, page: &Page, notice: HttpResult<Markup>) -> HttpResult {
    let user = accounts.current(&page.request).await?;
    let content = html! {
        div.column {
            header.heading.split {
                div {
                    h1 { (user.name.as_str()) span.badge { (user.role.name()) } }
                    p.quiet {
                        "Joined " (humanize::relative(user.created_at))
                        @if user.has_sign_on() { ", by single sign-on" }
                    }
                }
                form method="post" action=(page.url("/logout")) { button { "Log out" } }
            }
            @match &notice { Ok(notice) => (notice), Err(problem) => (error_notice(Some(problem))), }
            (keys(page, &user))
            @if !user.has_sign_on() { (password(page, &user)) }
        }
    };
    Ok(page.render_form("Account", content, notice.as_ref().err()))
}

fn password(page: &Page, user: &User) -> Markup {
    html! {
        section.card.panel {
            header { h2 { "Password" } }
            form.row method="post" action=(page.url("/account/password")) {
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
}

fn keys(page: &Page, user: &User) -> Markup {
    html! {
        section.card.panel {
            header { h2 { "API keys" } }
            p.quiet { "A key acts as you. Send it as " code { "Authorization: Bearer KEY" } "." }
            @if let Some(until) = user.keys_until() {
                p.quiet { "Unless you log in again, your keys stop working " (humanize::relative(until)) "." }
            }
            ul.entries {
                @for key in &user.keys {
                    li {
                        div { bdi.name { (key.label) } ul.facts { li { "made " (humanize::relative(key.created_at)) } } }
                        form method="post" action=(page.url("/account/revoke")) {
                            (token_field())
                            button name="id" value=(key.id) aria-label={ "Revoke " (key.label) } { "Revoke" }
                        }
                    }
                }
            }
            form.row method="post" action=(page.url("/account/keys")) {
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
