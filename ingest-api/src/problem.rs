//! Why a request is refused, and the two ways to say it: a plain line, or an RFC 9457 document.

use std::borrow::Cow;
use std::fmt::Display;
use std::sync::atomic::{AtomicI64, Ordering};

use actix_web::dev::ServiceResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::{ALLOW, ContentType, RETRY_AFTER, WWW_AUTHENTICATE};
use actix_web::{HttpResponse, HttpResponseBuilder, ResponseError};
use serde_json::json;
use spillway_domain::{Invalid, StoreError, time};

const RETRY_AFTER_SECONDS: u32 = 1;
/// Enough of someone's input to recognise it in a message.
const QUOTED_CHARS: usize = 48;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{cause}")]
pub struct Problem {
    pub status: StatusCode,
    pub cause: Cow<'static, str>,
    allow: Option<String>,
}

impl Problem {
    pub fn new(status: StatusCode, cause: impl Into<Cow<'static, str>>) -> Self {
        Self { status, cause: cause.into(), allow: None }
    }

    pub fn invalid(cause: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub fn unauthorized(cause: &'static str) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, cause)
    }

    /// One answer for a paste that is unknown, expired, removed or someone else's, so that it tells nothing.
    pub fn no_paste() -> Self {
        Self::new(StatusCode::NOT_FOUND, "no such paste")
    }

    pub fn wrong_method(cause: impl Into<Cow<'static, str>>, allow: String) -> Self {
        Self { allow: Some(allow), ..Self::new(StatusCode::METHOD_NOT_ALLOWED, cause) }
    }

    pub fn unavailable(cause: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    }

    /// A store's failure. The client learns `cause`; the `details` may name hosts and paths, so only the log gets
    /// them, and once a second at most, since an outage fails every request.
    pub fn outage(cause: impl Into<Cow<'static, str>>, details: impl Display) -> Self {
        static LAST_LOGGED_SECOND: AtomicI64 = AtomicI64::new(0);
        let second = time::now().as_second();
        if LAST_LOGGED_SECOND.swap(second, Ordering::Relaxed) != second {
            tracing::warn!("answering 503: {details}");
        }
        Self::unavailable(cause)
    }

    /// Restates a reply as a problem document, if it is a refusal.
    pub fn as_document(reply: ServiceResponse) -> ServiceResponse {
        let Some(problem) = reply.response().error().and_then(|error| error.as_error::<Self>()) else { return reply };
        let document = json!({
            "type": "about:blank",
            "title": problem.status.canonical_reason(),
            "status": problem.status.as_u16(),
            "detail": problem.cause,
        });
        let restated = problem.head().content_type("application/problem+json").body(format!("{document}\n"));
        reply.into_response(restated)
    }

    fn head(&self) -> HttpResponseBuilder {
        let mut head = HttpResponse::build(self.status);
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            head.insert_header((RETRY_AFTER, RETRY_AFTER_SECONDS));
        }
        if self.status == StatusCode::UNAUTHORIZED {
            head.insert_header((WWW_AUTHENTICATE, "Bearer"));
        }
        if let Some(methods) = &self.allow {
            head.insert_header((ALLOW, methods.as_str()));
        }
        head
    }
}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        self.head().insert_header(ContentType::plaintext()).body(format!("{self}\n"))
    }
}

impl From<Invalid> for Problem {
    fn from(Invalid(cause): Invalid) -> Self {
        Self::invalid(cause)
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        match &error {
            StoreError::Unavailable { store, .. } => Self::outage(format!("{store} is unavailable: try again"), &error),
            StoreError::Refused(_) => Self::outage("a store refuses this node: its log tells the operator why", &error),
        }
    }
}

/// A client's own words, short and on one line.
pub fn quote(text: &str) -> String {
    format!("`{}`", text.chars().take(QUOTED_CHARS).collect::<String>().escape_debug())
}
