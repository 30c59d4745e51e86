//! What surrounds every page: its viewer, the head, the navigation and the headers.

use std::fmt::Display;
use std::sync::Arc;

use actix_web::dev::Payload;
use actix_web::http::Method;
use actix_web::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, HeaderValue, LOCATION, REFERRER_POLICY};
use actix_web::web::Data;
use actix_web::{FromRequest, HttpMessage, HttpRequest, HttpResponse, HttpResponseBuilder, ResponseError};
use bytes::Bytes;
use futures::future::LocalBoxFuture;
use maud::{DOCTYPE, Markup, html};
use spillway_domain::accounts::Role;
use spillway_domain::paste::PasteId;

use super::destination::{Destination, is_login_route};
use super::{Icon, assets};
use crate::auth::{Caller, Callers, require_role};
use crate::backpressure::{Class, MemoryBudget};
use crate::events::{EventBuffer, Visit};
use crate::http::{HttpResult, Links, Problem, Urls, app_data, query_parameter};

/// The content security policy allows nothing inline or external, so injected markup could run and send nothing.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// The navigation's routes, each with its name and the role that it needs.
const SECTIONS: [(&str, &str, Option<Role>); 7] = [
    ("/", "New", None),
    ("/public", "Public", None),
    ("/trending", "Trending", None),
    ("/mine", "My pastes", Some(Role::User)),
    ("/sql", "SQL", Some(Role::Analyst)),
    ("/pipeline", "Pipeline", Some(Role::Admin)),
    ("/reports", "Reports", Some(Role::Admin)),
];

pub struct Layout {
    pub links: Arc<Links>,
    pub callers: Arc<Callers>,
    pub budget: MemoryBudget,
    pub events: Arc<EventBuffer>,
}

/// Extracts a request for a page, with its viewer, and renders the reply within the layout.
pub struct Page {
    layout: Data<Layout>,
    pub request: HttpRequest,
    pub viewer: Option<Caller>,
}

impl FromRequest for Page {
    type Error = Problem;
    type Future = LocalBoxFuture<'static, HttpResult<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let request = request.clone();
        Box::pin(async move { Self::open(&request).await })
    }
}

impl Page {
    pub async fn open(request: &HttpRequest) -> HttpResult<Self> {
        let callers = &app_data::<Layout>(request).callers;
        let viewer = if is_login_route(request.path()) {
            callers.identify_for_login(request).await?
        } else {
            callers.identify(request).await?
        };
        if let Some(viewer) = viewer {
            request.extensions_mut().insert(viewer);
        }
        Ok(Self::reopen(request))
    }

    /// A page with the viewer that [`Self::open`] found for this request, if it got that far.
    pub fn reopen(request: &HttpRequest) -> Self {
        let viewer = request.extensions().get::<Caller>().cloned();
        Self { layout: Data::clone(app_data(request)), request: request.clone(), viewer }
    }

    pub fn require(&self, role: Role) -> HttpResult<Caller> {
        require_role(self.viewer.clone(), role)
    }

    pub fn viewer_is(&self, role: Role) -> bool {
        self.viewer.as_ref().is_some_and(|viewer| viewer.role.includes(role))
    }

    /// A link to one of our routes. It has no host, so it works under whichever host name the browser used.
    pub fn url(&self, route: impl Display) -> String {
        format!("{}{route}", self.layout.links.path)
    }

    /// A link to the login page, which then leads back here. With `data-login`, it also keeps the fragment.
    pub fn login_url(&self) -> String {
        self.url(Destination::of(&self.request).by_way_of("/login"))
    }

    pub fn urls(&self) -> Urls {
        self.layout.links.of(&self.request)
    }

    pub fn query(&self, name: &str) -> Option<String> {
        query_parameter(&self.request, name)
    }

    pub fn redirect(&self, route: impl Display) -> HttpResponseBuilder {
        let mut reply = HttpResponse::SeeOther();
        reply.insert_header((LOCATION, self.url(route)));
        reply
    }

    /// `target` is `detail` for a paste's own page, and `screen` for any other.
    pub fn count_visit(&self, target: &'static str, paste: Option<PasteId>) {
        if self.request.method() != Method::HEAD {
            let visit = Visit::new(&self.request, self.viewer.as_ref());
            self.layout.events.record_visit(target, paste, visit);
        }
    }

    pub fn render(&self, title: &str, content: Markup) -> HttpResponse {
        self.render_form(title, content, None)
    }

    /// Says that a form's work is done, and offers a new paste.
    pub fn render_done(&self, title: &str, heading: &str, text: &str) -> HttpResponse {
        let next = html! { a.button href=(self.url("/")) { "New paste" } };
        self.render(title, html! { section.card.message { (Icon::TICK) h1 { (heading) } p { (text) } (next) } })
    }

    /// Renders with the status and headers of `refusal`, if the page shows one.
    pub fn render_form(&self, title: &str, content: Markup, refusal: Option<&Problem>) -> HttpResponse {
        let head = refusal.map_or_else(|| HttpResponse::Ok().finish(), Problem::error_response);
        as_page(head, self.document(title, content).0.into())
    }

    /// For a page of users' data, whose bytes count toward the node's budget until they are sent.
    pub fn render_large(&self, class: Class, title: &str, content: Markup) -> HttpResult {
        self.render_large_form(class, title, content, None)
    }

    pub fn render_large_form(
        &self,
        class: Class,
        title: &str,
        content: Markup,
        refusal: Option<&Problem>,
    ) -> HttpResult {
        let document = self.layout.budget.hold_reply(class, &self.request, self.document(title, content).0.into())?;
        Ok(as_page(refusal.map_or_else(|| HttpResponse::Ok().finish(), Problem::error_response), document))
    }

    fn document(&self, title: &str, content: Markup) -> Markup {
        let asset = |name| self.url(assets::route(name));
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
                a.brand href=(self.url("/")) { img src=(self.url(assets::route("icon.svg"))) alt=""; "Spillway" }
                nav aria-label="Sections" {
                    @for (route, name, role) in SECTIONS {
                        @if role.is_none_or(|role| self.viewer_is(role)) {
                            a href=(self.url(route)) aria-current=[current(route)] { (name) }
                        }
                    }
                }
                @match &self.viewer {
                    Some(viewer) => a.viewer href=(self.url("/account")) { (Icon::PERSON) span { (viewer.name) } },
                    None => a.viewer href=(self.login_url()) data-login { "Log in" },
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
