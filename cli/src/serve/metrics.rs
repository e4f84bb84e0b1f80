//! `/metrics`, for Prometheus. No label holds anything that a caller chose.

use std::time::Duration;

use axum::body::Body;
use axum::http::{Response, header};
use axum::response::IntoResponse;
use fencepost_api::Served;
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Route {
    route: &'static str,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Answer {
    route: &'static str,
    status: u16,
    code: &'static str,
}

pub struct Metrics {
    registry: Registry,
    requests: Family<Answer, Counter>,
    durations: Family<Route, Histogram>,
    batch_sizes: Histogram,
    conflicts: Counter,
    pub connections: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("fencepost"),
            requests: Family::default(),
            durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 2.0, 16))
            }),
            batch_sizes: Histogram::new(exponential_buckets(1.0, 2.0, 9)),
            conflicts: Counter::default(),
            connections: Gauge::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("requests", "Requests answered", metrics.requests.clone());
        registry.register(
            "request_duration_seconds",
            "From a request's head to its answer",
            metrics.durations.clone(),
        );
        registry.register(
            "batch_size",
            "For each write, how many were decided together",
            metrics.batch_sizes.clone(),
        );
        registry.register(
            "conflicts",
            "Writes decided again because a commit failed",
            metrics.conflicts.clone(),
        );
        registry.register(
            "connections",
            "Open connections from clients",
            metrics.connections.clone(),
        );
        metrics
    }

    pub fn record(&self, response: &Response<Body>, duration: Duration) {
        let Some(served) = response.extensions().get::<Served>() else {
            return;
        };
        let route = served.route.unwrap_or("none");
        let answer = Answer {
            route,
            status: response.status().as_u16(),
            code: served.code.map_or("ok", |code| code.as_str()),
        };
        self.requests.get_or_create(&answer).inc();
        (self.durations.get_or_create(&Route { route })).observe(duration.as_secs_f64());
        if let Some(trace) = served.trace.as_ref().filter(|it| it.batch_size > 0) {
            self.batch_sizes.observe(trace.batch_size.into());
            (self.conflicts).inc_by(trace.attempts.saturating_sub(1).into());
        }
    }

    pub fn page(&self) -> Response<Body> {
        let mut page = String::new();
        text::encode(&mut page, &self.registry).expect("a string takes any text");
        ([(header::CONTENT_TYPE, OPEN_METRICS)], page).into_response()
    }
}
