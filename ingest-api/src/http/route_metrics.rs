//! Requests' counts and latencies. The labels are patterns and known methods, so clients cannot multiply the series.

use std::cell::{OnceCell, RefCell};
use std::time::Duration;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use metrics::{Counter, Histogram};

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "DELETE", "PATCH", "OPTIONS"];

/// One route's series on one request thread. The handles are kept, since finding a series by its labels is slow.
#[derive(Default)]
pub struct RouteMetrics {
    route: OnceCell<String>,
    series: RefCell<Vec<Series>>,
}

struct Series {
    method: &'static str,
    status: StatusCode,
    requests: Counter,
    seconds: Histogram,
}

impl RouteMetrics {
    /// For the paths that match no route.
    pub fn unrouted() -> Self {
        Self { route: String::from("none").into(), ..Self::default() }
    }

    /// The route's pattern, such as `/raw/{key}`.
    pub fn route(&self, request: &HttpRequest) -> &str {
        self.route.get_or_init(|| request.match_pattern().unwrap_or_default())
    }

    pub fn record(&self, request: &HttpRequest, status: StatusCode, took: Duration) {
        let (method, mut all) = (method_name(request), self.series.borrow_mut());
        let series = match all.iter().position(|series| series.status == status && series.method == method) {
            Some(index) => &all[index],
            None => {
                let route = self.route(request).to_owned();
                let labels = [("route", route), ("method", method.into()), ("status", status.as_str().into())];
                let requests = metrics::counter!("spillway_http_requests_total", &labels);
                let seconds = metrics::histogram!("spillway_http_request_duration_seconds", &labels);
                all.push_mut(Series { method, status, requests, seconds })
            }
        };
        series.requests.increment(1);
        series.seconds.record(took);
    }
}

pub fn method_name(request: &HttpRequest) -> &'static str {
    METHODS.into_iter().find(|known| *known == request.method().as_str()).unwrap_or("other")
}
