//! One path and its methods. Any other method gets 405, and so does a write on a read node.

use std::future::ready;

use actix_web::dev::{AppService, HttpServiceFactory};
use actix_web::guard::Guard;
use actix_web::http::{Method, StatusCode};
use actix_web::middleware::from_fn;
use actix_web::{FromRequest, Handler, HttpRequest, HttpResponse, Resource, Responder, Route, web};

use super::{HttpResult, Problem, RouteMetrics, write_gate};

/// Which requests a node takes, and what it needs in order to be ready.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeRole {
    /// Serves reads, which includes burning pastes. Any other write gets 405.
    Read,
    /// Serves everything, and is ready only while the log answers.
    Write,
    /// Serves everything, and stays ready for reads while the log is down.
    All,
}

pub struct Endpoint {
    resource: Resource,
    role: NodeRole,
    allowed: Vec<Method>,
    left_to_write_nodes: Vec<Method>,
}

macro_rules! methods {
    ($($name:ident => $method:ident),*; is_write: $is_write:literal) => {$(
        pub fn $name<A: FromRequest + 'static>(self, handler: impl Handler<A, Output: Responder + 'static>) -> Self {
            self.on(Method::$method, web::to(handler), $is_write)
        }
    )*};
}

impl Endpoint {
    pub fn new(path: &str, role: NodeRole) -> Self {
        let resource = web::resource(path).app_data(RouteMetrics::default());
        Self { resource, role, allowed: Vec::new(), left_to_write_nodes: Vec::new() }
    }

    /// Leaves the requests that `guard` refuses to the routes that follow.
    pub fn guard(self, guard: impl Guard + 'static) -> Self {
        Self { resource: self.resource.guard(guard), ..self }
    }

    /// Answers HEAD too, with the same handler, which must then change nothing and count nothing.
    pub fn get<A: FromRequest + 'static>(self, handler: impl Handler<A, Output: Responder + 'static>) -> Self {
        self.on(Method::GET, web::to(handler.clone()), false).on(Method::HEAD, web::to(handler), false)
    }

    // Read nodes also take a POST that changes no more than a read does.
    methods!(post_that_reads => POST; is_write: false);
    methods!(post => POST, put => PUT, delete => DELETE; is_write: true);

    fn on(mut self, method: Method, route: Route, is_write: bool) -> Self {
        if is_write && self.role == NodeRole::Read {
            self.left_to_write_nodes.push(method);
        } else {
            let route = if is_write { route.wrap(from_fn(write_gate::gate)) } else { route };
            self.resource = self.resource.route(route.method(method.clone()));
            self.allowed.push(method);
        }
        self
    }
}

impl HttpServiceFactory for Endpoint {
    fn register(self, config: &mut AppService) {
        let Self { resource, allowed, left_to_write_nodes, .. } = self;
        let allow = allowed.iter().map(Method::as_str).collect::<Vec<_>>().join(", ");
        let refuse = move |request: HttpRequest| {
            let cause = if left_to_write_nodes.contains(request.method()) {
                "this node serves reads only: send writes to a write node"
            } else {
                "this route does not take that method"
            };
            ready(Err::<HttpResponse, _>(Problem::wrong_method(cause, allow.clone())))
        };
        resource.default_service(web::to(refuse)).register(config);
    }
}

pub async fn no_route() -> HttpResult {
    Err(Problem::new(StatusCode::NOT_FOUND, "no such route"))
}
