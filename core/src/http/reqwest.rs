use std::future::ready;

use futures_util::StreamExt;

use super::{Chunks, Http, Request, Response, SYNC_TOKEN_HEADER};
use crate::platform::BoxFuture;
use crate::{Error, ErrorKind, Result};

/// [`Http`] on a [`reqwest::Client`].
#[derive(Clone)]
pub struct Reqwest(pub reqwest::Client);

impl Reqwest {
    /// A transport with reqwest's default settings.
    pub fn new() -> Result<Self> {
        let client = reqwest::Client::builder().build();
        client.map(Self).map_err(failure)
    }

    async fn send(&self, request: Request) -> Result<Response<reqwest::Response>> {
        let mut builder = self.0.post(request.url).body(request.body);
        for (name, value) in request.headers {
            builder = builder.header(name, value);
        }
        let response = builder.send().await.map_err(failure)?;
        let sync_token = response.headers().get(SYNC_TOKEN_HEADER);
        Ok(Response {
            status: response.status().as_u16(),
            sync_token: sync_token.and_then(|token| Some(token.to_str().ok()?.into())),
            body: response,
        })
    }
}

impl Http for Reqwest {
    fn post(&self, request: Request) -> BoxFuture<'_, Result<Response<String>>> {
        #[cfg(target_arch = "wasm32")]
        let request = Request {
            body: super::uncacheable(request.body),
            ..request
        };
        Box::pin(async {
            let response = self.send(request).await?;
            Ok(Response {
                status: response.status,
                sync_token: response.sync_token,
                body: response.body.text().await.map_err(failure)?,
            })
        })
    }

    fn stream(&self, request: Request) -> BoxFuture<'_, Result<Response<Chunks>>> {
        Box::pin(async {
            let response = self.send(request).await?;
            let chunks = response.body.bytes_stream();
            let chunks = chunks.scan((), |(), chunk| ready(chunk.ok().map(Vec::from)));
            Ok(Response {
                status: response.status,
                sync_token: response.sync_token,
                body: Box::pin(chunks) as Chunks,
            })
        })
    }
}

fn failure(error: reqwest::Error) -> Error {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
    let root_cause = causes.last().map(ToString::to_string).unwrap_or_default();
    // A JavaScript error brings its stack along.
    let message = root_cause.lines().next().unwrap_or_default();
    if error.is_builder() {
        return Error::invalid(message);
    }
    // `fetch` does not tell a refused connection from a lost reply.
    #[cfg(not(target_arch = "wasm32"))]
    if error.is_connect() {
        return Error::outage(message);
    }
    Error::new(ErrorKind::OutcomeUnknown, message)
}
