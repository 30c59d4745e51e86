//! One's own account: its API keys and its password.

use actix_web::web::Data;
use maud::{Markup, html};
use spillway_domain::accounts::{MAX_LABEL_CHARS, User};

use super::login::new_password_field;
use super::{Icon, Page, copyable, error_notice, humanize, token_field};
use crate::accounts::Accounts;
use crate::body::Form;
use crate::http::{HttpResult, Problem};

pub async fn show(accounts: Data<Accounts>, page: Page) -> HttpResult {
    let notice = html! {
        @if page.request.query_string() == "password" {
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
    if user.keys.len() == 1 && !user.has_password() {
        let cause = "that key is your only way in: first make another, or set a password";
        return render(&accounts, &page, Err(Problem::invalid(cause))).await;
    }
    match accounts.revoke_key(&page.request, &id).await {
        Ok(()) => Ok(page.redirect("/account").finish()),
        Err(problem) => render(&accounts, &page, Err(problem)).await,
    }
}

pub async fn change_password(accounts: Data<Accounts>, page: Page, form: Form) -> HttpResult {
    let current = Some(form.text("current")).filter(|current| !current.is_empty());
    match accounts.change_password(&page.request, current.as_deref(), &form.text("password")).await {
        Ok(login) => Ok(page.redirect("/account?password").cookie(login.cookie).finish()),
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
                    p.quiet { "Joined " (humanize::relative(user.created_at)) }
                }
                form method="post" action=(page.url("/logout")) { button { "Log out" } }
            }
            @match &notice { Ok(notice) => (notice), Err(problem) => (error_notice(Some(problem))), }
            (keys(page, &user))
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
    };
    Ok(page.render_form("Account", content, notice.as_ref().err()))
}

fn keys(page: &Page, user: &User) -> Markup {
    html! {
        section.card.panel {
            header { h2 { "API keys" } }
            p.quiet { "A key acts as you. Send it as " code { "Authorization: Bearer KEY" } "." }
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
