//! Checks a request, and sends it the way that its path says.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use redis::{Pipeline, Value};
use subtle::ConstantTimeEq;
use tokio::time::timeout;

use crate::command::{self, Command};
use crate::events::{self, Topics};
use crate::failure::Failure;
use crate::policy::{self, CLIENT_TIMEOUT, MAX_REQUEST_BYTES};
use crate::reply::{Format, Outcome, outcome};
use crate::{Gateway, cors, unquote};

const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn handle(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let origin = cors::allowed_origin(&gateway.origins, &head.headers);
    let mut response = if origin.is_some() && head.method == Method::OPTIONS {
        cors::preflight(&head.headers)
    } else {
        route(&gateway, &head, body).await.into_response()
    };
    // One Redis always reads its own writes, so the token only has to be there to be echoed.
    let sync_token = gateway.replies_sent.fetch_add(1, Ordering::Relaxed);
    let headers = response.headers_mut();
    headers.insert("upstash-sync-token", sync_token.into());
    match origin {
        Some(origin) => cors::share(response, origin),
        None => response,
    }
}

async fn route(gateway: &Gateway, head: &Parts, body: Body) -> Result<Response, Failure> {
    if ![Method::POST, Method::GET, Method::PUT, Method::HEAD].contains(&head.method) {
        let message = "ERR the method must be GET, HEAD, POST or PUT";
        return Err(Failure::new(StatusCode::METHOD_NOT_ALLOWED, message));
    }
    let query = head.uri.query().unwrap_or_default();
    authorize(&gateway.token, head, query)?;
    let format = Format::requested(&head.headers)?;
    let body = timeout(CLIENT_TIMEOUT, read(body)).await.map_err(|_| {
        let message = format!("ERR the body did not arrive within {CLIENT_TIMEOUT:?}");
        Failure::new(StatusCode::REQUEST_TIMEOUT, message)
    })??;

    // A base URL saved with a trailing slash gives "//pipeline".
    let path = head.uri.path().trim_start_matches('/');
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    let command = match first.to_ascii_lowercase().as_str() {
        "subscribe" => return events::subscribe(gateway, Topics::Channels, rest).await,
        "psubscribe" => return events::subscribe(gateway, Topics::Patterns, rest).await,
        "pipeline" => {
            return Ok(format.many(pipeline(gateway, command::list_from_json(&body)?).await?));
        }
        "multi-exec" => {
            let replies = transaction(gateway, command::list_from_json(&body)?).await?;
            return Ok(format.without_resp2().many(replies));
        }
        "" => command::from_json(&body)?,
        _ => command::from_url(path, &body, query),
    };
    let reply = pipeline(gateway, vec![command]).await?.pop();
    Ok(format.one(reply.unwrap_or(Ok(Value::Nil))))
}

fn authorize(token: &str, head: &Parts, query: &str) -> Result<(), Failure> {
    let is_token = |offered: &str| unquote(offered).as_bytes().ct_eq(token.as_bytes()).into();
    let bearer = head.headers.get(header::AUTHORIZATION).and_then(|value| {
        let (scheme, offered) = value.to_str().ok()?.split_once(' ')?;
        let is_bearer = scheme.eq_ignore_ascii_case("bearer");
        is_bearer.then_some(offered)
    });
    let mut parameters = form_urlencoded::parse(query.as_bytes());
    if bearer.is_some_and(is_token)
        || parameters.any(|(name, offered)| name == "_token" && is_token(&offered))
    {
        return Ok(());
    }
    let message = "WRONGPASS invalid or missing auth token";
    Err(Failure::new(StatusCode::UNAUTHORIZED, message))
}

async fn read(body: Body) -> Result<Vec<u8>, Failure> {
    let mut chunks = body.into_data_stream();
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.next().await {
        let chunk: Bytes =
            chunk.map_err(|error| Failure::refused(format!("ERR unreadable body: {error}")))?;
        if bytes.len() + chunk.len() > MAX_REQUEST_BYTES {
            discard(chunks).await;
            let message =
                format!("ERR max request size exceeded. Limit: {MAX_REQUEST_BYTES} bytes");
            return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// A client that is cut off while it is still sending sees a broken pipe, and not the refusal.
async fn discard(mut chunks: BodyDataStream) {
    let rest = async { while let Some(Ok(_)) = chunks.next().await {} };
    drop(timeout(DISCARD_TIMEOUT, rest).await);
}

/// A refused command fails alone; the others run.
async fn pipeline(gateway: &Gateway, commands: Vec<Command>) -> Result<Vec<Outcome>, Failure> {
    let mut batch = Pipeline::with_capacity(commands.len());
    let queued: Vec<_> = commands
        .into_iter()
        .map(|command| enqueue(gateway, &mut batch, command))
        .collect();
    let mut replies = gateway.link.send(batch).await?.into_iter();
    let outcomes = queued
        .into_iter()
        .map(|queued| queued?.settle(&mut replies));
    Ok(outcomes.collect())
}

/// A command that is refused, here or by Redis, discards them all.
async fn transaction(gateway: &Gateway, commands: Vec<Command>) -> Result<Vec<Outcome>, Failure> {
    // One batch reaches Redis whole, so no other request's command falls inside the transaction.
    let mut batch = Pipeline::with_capacity(commands.len() + 2);
    batch.cmd("MULTI");
    let queued = commands
        .into_iter()
        .map(|command| enqueue(gateway, &mut batch, command))
        .collect::<Result<Vec<_>, _>>()?;
    batch.cmd("EXEC");

    let mut executed = Value::Nil;
    for reply in gateway.link.send(batch).await? {
        executed = outcome(reply)?;
    }
    let mut replies = executed.into_sequence().unwrap_or_default().into_iter();
    let outcomes = queued.into_iter().map(|queued| queued.settle(&mut replies));
    Ok(outcomes.collect())
}

fn enqueue(
    gateway: &Gateway,
    batch: &mut Pipeline,
    mut command: Command,
) -> Result<Queued, Failure> {
    policy::admit(&mut command)?;
    let script_sha = gateway.scripts.adapt(&mut command);
    let mut packed = redis::Cmd::new();
    for argument in &command {
        packed.arg(argument.as_slice());
    }
    batch.add_command(packed);
    Ok(Queued { script_sha })
}

/// A command that waits for its reply.
struct Queued {
    /// What to answer in place of the SHA of a rewritten script.
    script_sha: Option<Vec<u8>>,
}

impl Queued {
    fn settle(self, replies: &mut impl Iterator<Item = Value>) -> Outcome {
        let reply = outcome(replies.next().unwrap_or_default())?;
        Ok(self.script_sha.map_or(reply, Value::BulkString))
    }
}
