//! What surrounds every page: who is looking, the head, the navigation and the headers.

use std::fmt::Display;

use actix_web::http::Method;
use actix_web::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, HeaderValue, LOCATION, REFERRER_POLICY};
use actix_web::{HttpMessage, HttpRequest, HttpResponse, HttpResponseBuilder, ResponseError};
use bytes::Bytes;
use maud::{DOCTYPE, Markup, html};
use spillway_domain::accounts::Role;
use spillway_domain::paste::PasteId;

use super::assets;
use super::parts::Icon;
use crate::budget::Class;
use crate::callers::Caller;
use crate::events::Visit;
use crate::node::Node;
use crate::problem::Problem;

/// Nothing inline and nothing from elsewhere: markup that slipped through could run nothing and send nothing.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Each with the role that it needs.
const SECTIONS: [(&str, &str, Option<Role>); 7] = [
    ("/", "New", None),
    ("/public", "Public", None),
    ("/trending", "Trending", None),
    ("/mine", "My pastes", Some(Role::User)),
    ("/sql", "SQL", Some(Role::Analyst)),
    ("/pipeline", "Pipeline", Some(Role::Admin)),
    ("/reports", "Reports", Some(Role::Admin)),
];

pub struct Frame<'a> {
    pub node: &'a Node,
    pub request: &'a HttpRequest,
    pub viewer: Option<Caller>,
}

impl<'a> Frame<'a> {
    pub async fn open(node: &'a Node, request: &'a HttpRequest) -> Result<Self, Problem> {
        if let Some(viewer) = node.callers.identify(request).await? {
            request.extensions_mut().insert(viewer);
        }
        Ok(Self::reopen(node, request))
    }

    /// For a page that only `role` may see.
    pub async fn open_for(role: Role, node: &'a Node, request: &'a HttpRequest) -> Result<Self, Problem> {
        let frame = Self::open(node, request).await?;
        node.callers.require(request, role).await?;
        Ok(frame)
    }

    /// With the viewer that [`Self::open`] found for this request, if it got that far.
    pub fn reopen(node: &'a Node, request: &'a HttpRequest) -> Self {
        Self { node, request, viewer: request.extensions().get::<Caller>().cloned() }
    }

    pub fn viewer_is(&self, role: Role) -> bool {
        self.viewer.as_ref().is_some_and(|viewer| viewer.role.includes(role))
    }

    /// A link to one of our routes. It names no host, so it works under whichever name the browser came by.
    pub fn to(&self, route: impl Display) -> String {
        format!("{}{route}", self.node.links.path)
    }

    pub fn query(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.request.query_string().as_bytes());
        pairs.find(|(found, _)| found == name).map(|(_, value)| value.into_owned())
    }

    pub fn redirect(&self, route: impl Display) -> HttpResponseBuilder {
        let mut reply = HttpResponse::SeeOther();
        reply.insert_header((LOCATION, self.to(route)));
        reply
    }

    /// `target` is `detail` for a paste's own page, and `screen` for any other.
    pub fn count_visit(&self, target: &'static str, paste: Option<PasteId>) {
        if self.request.method() != Method::HEAD {
            let visit = Visit::new(self.request, self.viewer.as_ref());
            self.node.events.record_visit(target, paste, visit);
        }
    }

    pub fn page(&self, title: &str, content: Markup) -> HttpResponse {
        self.form_page(title, content, None)
    }

    /// With the status and headers of `refusal`, if the page shows one.
    pub fn form_page(&self, title: &str, content: Markup, refusal: Option<&Problem>) -> HttpResponse {
        let head = refusal.map_or_else(|| HttpResponse::Ok().finish(), Problem::error_response);
        as_page(head, self.document(title, content).0.into())
    }

    /// For a page of users' data, whose bytes count toward the node's budget until they are sent.
    pub fn large_page(&self, class: Class, title: &str, content: Markup) -> Result<HttpResponse, Problem> {
        let document = self.document(title, content).0.into_bytes();
        let reservation = self.node.budget.reserve(class, self.request, document.len())?;
        Ok(as_page(HttpResponse::Ok().finish(), reservation.carry(document)))
    }

    fn document(&self, title: &str, content: Markup) -> Markup {
        let asset = |name| self.to(assets::route(name));
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta name="color-scheme" content="light dark";
                    // An unlisted paste whose link leaks must not become searchable.
                    @if self.request.path() != "/" { meta name="robots" content="noindex"; }
                    title { (title) " · Spillway" }
                    link rel="icon" href=(asset("icon.svg"));
                    link rel="stylesheet" href=(asset("spillway.css"));
                    script type="module" src=(asset("spillway.js")) {}
                }
                body {
                    a.skip href="#content" { "Skip to the content" }
                    (self.masthead())
                    main #content { (content) }
                }
            }
        }
    }

    fn masthead(&self) -> Markup {
        let current = |route: &str| (self.request.path() == route).then_some("page");
        html! {
            header.masthead {
                a.brand href=(self.to("/")) { img src=(self.to(assets::route("icon.svg"))) alt=""; "Spillway" }
                nav aria-label="Sections" {
                    @for (route, name, role) in SECTIONS {
                        @if role.is_none_or(|role| self.viewer_is(role)) {
                            a href=(self.to(route)) aria-current=[current(route)] { (name) }
                        }
                    }
                }
                @match &self.viewer {
                    Some(viewer) => a.viewer href=(self.to("/account")) { (Icon::Person) span { (viewer.name) } },
                    None => a.viewer href=(self.to("/login")) { "Log in" },
                }
            }
        }
    }
}

fn as_page(mut head: HttpResponse, document: Bytes) -> HttpResponse {
    let headers = head.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
    headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    // A paste's address is its secret. `no-referrer` would also blank the `Origin` by which our forms are known.
    headers.insert(REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    head.set_body(document).map_into_boxed_body()
}
