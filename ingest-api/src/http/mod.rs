//! What every layer needs of HTTP: errors, links, the client's address, and readers of headers, paths and JSON.

mod client_address;
mod endpoint;
mod file_reply;
mod headers;
mod json;
mod links;
mod paste_path;
mod problem;
mod route_metrics;
mod untrusted_proxy;
mod write_gate;

use actix_web::HttpRequest;
use actix_web::web::Data;

pub use self::client_address::{TrustedProxies, client_address};
pub use self::endpoint::{Endpoint, NodeRole, no_route};
pub use self::file_reply::{download_reply, file_reply};
pub use self::headers::{idempotency_key, is_browser, is_prefetch, lists_tag, paste_token};
pub use self::json::{BYTE_ORDER_MARK, Member, Object, replace_lone_surrogates};
pub use self::links::{Links, Urls, path_segment, reachable};
pub use self::paste_path::{
    RevisionQuery, extension, key_and_extension, key_in_path, query_parameter, revision_in_query,
};
pub use self::problem::{DOCUMENT_TYPE, Document, HttpResult, Problem, quote};
pub use self::route_metrics::{RouteMetrics, method_name};
pub use self::untrusted_proxy::{ProxyDetector, UntrustedProxy};
pub use self::write_gate::unless_paused;

/// Looks up a value that `wiring` registered: for extractors, and for branches that a cached read must not pay for.
pub fn app_data<T: 'static>(request: &HttpRequest) -> &Data<T> {
    request.app_data().expect("`wiring` registers it")
}
