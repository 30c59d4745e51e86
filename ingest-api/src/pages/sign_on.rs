//! The way to the provider of single sign-on, and back. Both are links, not forms: the pages' policy lets no form
//! lead to another site. So a load balancer may send them to read nodes, which take them.

use actix_web::HttpResponse;
use actix_web::http::header::LOCATION;
use actix_web::web::Data;

use super::destination::Destination;
use super::{Page, login};
use crate::accounts::Accounts;
use crate::http::{HttpResult, Problem};

pub async fn start(accounts: Data<Accounts>, page: Page) -> HttpResult {
    accounts.require_sign_on()?;
    let destination = Destination::of(&page.request);
    Ok(match accounts.begin_sign_on(&page.request, destination.route()).await {
        Ok((url, attempt)) => HttpResponse::SeeOther().insert_header((LOCATION, url.as_str())).cookie(attempt).finish(),
        Err(problem) => login::refused(&accounts, &page, &destination, &problem),
    })
}

pub async fn callback(accounts: Data<Accounts>, page: Page) -> HttpResult {
    let callback = match accounts.require_sign_on()?.callback(&page.request) {
        Ok(callback) => callback,
        Err(problem) => return Ok(login::refused(&accounts, &page, &Destination::new("/"), &problem)),
    };
    let destination = Destination::new(callback.destination());
    let mut reply = match accounts.finish_sign_on(&page.request, &callback).await {
        Ok(login) => page.redirect(destination.route()).cookie(login.cookie).finish(),
        Err(problem) => login::refused(&accounts, &page, &destination, &problem),
    };
    reply.add_cookie(&callback.removal).map_err(|error| Problem::outage("the page could not be made", error))?;
    Ok(reply)
}
