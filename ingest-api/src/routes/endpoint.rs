//! One path and its methods. Any other method gets 405, and so does a write on a read node.

use std::future::ready;

use actix_web::dev::{AppService, HttpServiceFactory};
use actix_web::guard::Guard;
use actix_web::http::Method;
use actix_web::{FromRequest, Handler, HttpRequest, HttpResponse, Resource, Responder, web};

use crate::NodeRole;
use crate::problem::Problem;
use crate::server::meter::RouteMeter;

pub struct Endpoint {
    resource: Resource,
    role: NodeRole,
    allowed: Vec<Method>,
    left_to_write_nodes: Vec<Method>,
}

macro_rules! methods {
    ($($name:ident => $method:ident),*) => {$(
        pub fn $name<A: FromRequest + 'static>(self, handler: impl Handler<A, Output: Responder + 'static>) -> Self {
            self.on(Method::$method, handler)
        }
    )*};
}

impl Endpoint {
    pub fn new(path: &str, role: NodeRole) -> Self {
        let resource = web::resource(path).app_data(RouteMeter::default());
        Self { resource, role, allowed: Vec::new(), left_to_write_nodes: Vec::new() }
    }

    /// Leaves the requests that `guard` refuses to the routes that follow.
    pub fn guard(self, guard: impl Guard + 'static) -> Self {
        Self { resource: self.resource.guard(guard), ..self }
    }

    methods!(get => GET, head => HEAD, post => POST, put => PUT, delete => DELETE);

    /// A POST that changes no more than a read does, so that read nodes take it too.
    pub fn post_that_reads<A: FromRequest + 'static>(
        self,
        handler: impl Handler<A, Output: Responder + 'static>,
    ) -> Self {
        self.allow(Method::POST, handler)
    }

    fn on<A: FromRequest + 'static>(
        mut self,
        method: Method,
        handler: impl Handler<A, Output: Responder + 'static>,
    ) -> Self {
        if self.role == NodeRole::Read && !method.is_safe() {
            self.left_to_write_nodes.push(method);
            return self;
        }
        self.allow(method, handler)
    }

    fn allow<A: FromRequest + 'static>(
        mut self,
        method: Method,
        handler: impl Handler<A, Output: Responder + 'static>,
    ) -> Self {
        self.resource = self.resource.route(web::method(method.clone()).to(handler));
        self.allowed.push(method);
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
