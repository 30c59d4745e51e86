//! Requests' counts and latencies. The labels are patterns and known methods, so clients cannot multiply the series.

use std::cell::{OnceCell, RefCell};
use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use metrics::{Counter, Histogram};

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "DELETE", "PATCH", "OPTIONS"];

/// One route's series on one request thread. It keeps their handles, since finding one by its labels is slow.
#[derive(Default)]
pub struct RouteMeter {
    route: OnceCell<String>,
    series: RefCell<Vec<Series>>,
}

struct Series {
    method: &'static str,
    status: StatusCode,
    requests: Counter,
    seconds: Histogram,
}

impl RouteMeter {
    /// For the paths that match no route.
    pub fn unrouted() -> Self {
        Self { route: String::from("none").into(), ..Self::default() }
    }

    /// Such as `/raw/{key}`.
    pub fn route(&self, request: &HttpRequest) -> &str {
        self.route.get_or_init(|| request.match_pattern().unwrap_or_default())
    }

    pub fn record(&self, request: &HttpRequest, status: StatusCode, took: Duration) {
        let (method, mut all) = (method_name(request), self.series.borrow_mut());
        let series = match all.iter().position(|series| series.status == status && series.method == method) {
            Some(place) => &all[place],
            None => all.push_mut(Series::new(self.route(request), method, status)),
        };
        series.requests.increment(1);
        series.seconds.record(took);
    }
}

impl Series {
    fn new(route: &str, method: &'static str, status: StatusCode) -> Self {
        let labels = [("route", route.to_owned()), ("method", method.into()), ("status", status.as_str().into())];
        Self {
            method,
            status,
            requests: metrics::counter!("spillway_http_requests_total", &labels),
            seconds: metrics::histogram!("spillway_http_request_duration_seconds", &labels),
        }
    }
}

pub fn method_name(request: &HttpRequest) -> &'static str {
    METHODS.into_iter().find(|known| *known == request.method().as_str()).unwrap_or("other")
}
