//! What happens around every request: its id, CORS, `Server-Timing` and the log.

use std::fmt::Write;
use std::sync::Arc;

use fencepost::Runtime;
use fencepost_service::Span;
use worker::Env;
use worker::web_sys::{Headers, Request};

use crate::config::Config;
use crate::http::{Incoming, Reply, Source, read_body};
use crate::scope::Scope;
use crate::{host, log, peer, routes};

const LONGEST_REQUEST_ID: usize = 128;

pub async fn serve(request: Request, env: Env, runtime: Arc<dyn Runtime>) -> Reply {
    let config = match Config::of(env) {
        Ok(config) => config,
        Err(error) => {
            log::error("config", &error);
            return error.into();
        }
    };
    let scope = Scope { config, runtime };
    let started_ms = scope.runtime.now_ms();
    let headers = request.headers();
    let mut incoming = Incoming {
        id: request_id(&headers).unwrap_or_else(|| format!("{:016x}", scope.runtime.random())),
        method: request.method(),
        target: target(&request.url()).into(),
        authorization: host::header(&headers, "authorization"),
        idempotency_key: host::header(&headers, "idempotency-key"),
        source: host::header(&headers, peer::FORWARDED_HEADER)
            .map_or(Source::Caller, |_| Source::Peer),
        body: String::new(),
        hang_up: request.signal(),
    };
    let mut reply = match read_body(&request, &headers).await {
        Ok(body) => {
            incoming.body = body;
            routes::dispatch(&scope, &incoming).await
        }
        Err(error) => error.into(),
    };
    let duration_ms = scope.runtime.now_ms() - started_ms;
    record(&scope.config, &incoming, &reply, duration_ms);
    if !scope.config.cors.is_empty() {
        reply = scope
            .config
            .cors
            .grant(host::header(&headers, "origin"), reply);
    }
    let timing = server_timing(&reply.spans, duration_ms);
    reply
        .header("x-request-id", incoming.id)
        .header("server-timing", timing)
}

/// The caller's own id, if it is fit to stand in a header and a log.
fn request_id(headers: &Headers) -> Option<String> {
    host::header(headers, "x-request-id").filter(|id| {
        (1..=LONGEST_REQUEST_ID).contains(&id.len())
            && id.bytes().all(|byte| byte.is_ascii_graphic())
    })
}

/// The path and the query of a URL that the host has already normalised.
fn target(url: &str) -> &str {
    let path_at = url
        .match_indices('/')
        .nth(2)
        .map_or(url.len(), |(at, _)| at);
    &url[path_at..]
}

/// The time of each step, summed over the attempts.
fn server_timing(spans: &[Span], total_ms: u64) -> String {
    let mut header = String::new();
    for (at, span) in spans.iter().enumerate() {
        let is_same_step = |other: &&Span| other.name == span.name;
        if !spans[..at].iter().any(|earlier| is_same_step(&earlier)) {
            let steps = spans.iter().filter(is_same_step);
            let ms: u64 = steps
                .map(|step| step.end_ms.saturating_sub(step.start_ms))
                .sum();
            let _ = write!(header, "{};dur={ms}, ", span.name.as_str());
        }
    }
    let _ = write!(header, "total;dur={total_ms}");
    header
}

fn record(config: &Config, incoming: &Incoming, reply: &Reply, duration_ms: u64) {
    let has_failed = reply.status >= 500;
    let problem = reply.problem.as_ref();
    let line = log::Request {
        request_id: &incoming.id,
        instance: &config.instance,
        method: &incoming.method,
        path: incoming.path_and_query().0,
        status: reply.status,
        duration_ms,
        code: problem.map(|(code, _)| *code),
        detail: problem
            .filter(|_| has_failed)
            .map(|(_, detail)| detail.as_str()),
    };
    if has_failed {
        log::error("request", &line);
    } else if config.log_requests {
        log::info("request", &line);
    }
}
