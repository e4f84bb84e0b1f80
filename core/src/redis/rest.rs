//! Upstash's REST protocol.

use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, stream};

use super::{Event, EventParser, Reply, Transport, Value};
use crate::http::{Endpoint, Http, Request, SYNC_TOKEN_HEADER};
use crate::platform::{BoxFuture, BoxStream, lock};
use crate::{Error, ErrorKind, Result, json};

pub struct Rest {
    endpoint: Endpoint,
    http: Arc<dyn Http>,
    sync_token: Mutex<Option<String>>,
}

impl Rest {
    pub fn new(url: &str, token: &str, http: Arc<dyn Http>) -> Result<Self> {
        Ok(Self {
            endpoint: Endpoint::new(url, token)?,
            http,
            sync_token: Mutex::default(),
        })
    }

    fn request(&self, path: &[&str], body: String) -> Request {
        let mut request = self.endpoint.request(path, body);
        let sync_token = lock(&self.sync_token).clone();
        request
            .headers
            .extend(sync_token.map(|token| (SYNC_TOKEN_HEADER, token)));
        request
    }

    /// A lone command has no path, and its reply is in no list.
    fn post(&self, path: &'static [&str], body: String) -> BoxFuture<'_, Result<Vec<Reply>>> {
        Box::pin(async move {
            let response = self.http.post(self.request(path, body)).await;
            let response = response.map_err(|error| self.endpoint.unreachable(error))?;
            if response.sync_token.is_some() {
                *lock(&self.sync_token) = response.sync_token;
            }
            let is_reply = |json: &Value| json.get("result").or(json.get("error")).is_some();
            match (response.status, serde_json::from_str(&response.body)) {
                (200 | 400, Ok(Value::Array(replies))) => {
                    replies.into_iter().map(|it| self.reply(it)).collect()
                }
                (200 | 400, Ok(json)) if is_reply(&json) => match self.reply(json)? {
                    reply if path.is_empty() => Ok(vec![reply]),
                    Ok(_) => Err(Error::unreadable("it does not answer each command")),
                    Err(refusal) => Err(super::errors::classify(&refusal)),
                },
                (200, _) => Err(Error::new(
                    ErrorKind::Unavailable,
                    format!("{} does not speak Redis's REST protocol", self.address()),
                )),
                (status, _) => Err(self.endpoint.refusal(status, &response.body)),
            }
        })
    }

    fn reply(&self, mut entry: Value) -> Result<Reply> {
        if let Some(error) = entry["error"].as_str() {
            return Ok(Err(self.endpoint.redact(error)));
        }
        let result = entry.get_mut("result").map(|result| Ok(result.take()));
        result.ok_or_else(|| Error::unreadable("it has no result"))
    }
}

impl Transport for Rest {
    fn address(&self) -> &str {
        self.endpoint.url()
    }

    fn send<'a>(&'a self, commands: &'a [&'a [&'a str]]) -> BoxFuture<'a, Result<Vec<Reply>>> {
        match commands {
            [command] => self.post(&[], json::write(*command)),
            _ => self.post(&["pipeline"], json::write(commands)),
        }
    }

    fn transaction<'a>(
        &'a self,
        commands: &'a [&'a [&'a str]],
    ) -> BoxFuture<'a, Result<Vec<Reply>>> {
        self.post(&["multi-exec"], json::write(commands))
    }

    fn subscribe<'a>(
        &'a self,
        channel: &'a str,
    ) -> BoxFuture<'a, Result<BoxStream<'static, Event>>> {
        Box::pin(async move {
            let mut request = self.request(&["subscribe", channel], String::new());
            request.headers.push(("accept", "text/event-stream".into()));
            let response = self.http.stream(request).await;
            let response = response.map_err(|error| self.endpoint.unreachable(error))?;
            if response.status != 200 {
                return Err(self.endpoint.refusal(response.status, "no subscription"));
            }
            let mut parser = EventParser::new(channel);
            let events = move |chunk: Vec<u8>| stream::iter(parser.feed(&chunk));
            Ok(Box::pin(response.body.flat_map(events)) as BoxStream<_>)
        })
    }
}
