use std::sync::Arc;

use serde::Deserialize;

use super::{QueueHost, Waking};
use crate::http::{Endpoint, Http};
use crate::platform::BoxFuture;
use crate::queue::{NamedOperation, Operation, Outcome};
use crate::{Error, ErrorKind, Result, json};

/// Locks kept by a Fencepost Worker in its Durable Objects, or by a server in its database. It needs no Redis.
pub struct Remote {
    endpoint: Endpoint,
    http: Arc<dyn Http>,
}

impl Remote {
    /// A client of the Worker at `url`, with its API token or a sandbox's.
    #[cfg(feature = "reqwest")]
    pub fn new(url: &str, token: &str) -> Result<Self> {
        Self::with_http(url, token, Arc::new(crate::http::Reqwest::new()?))
    }

    /// A client on another transport.
    #[doc(hidden)]
    pub fn with_http(url: &str, token: &str, http: Arc<dyn Http>) -> Result<Self> {
        let endpoint = Endpoint::new(url, token)?;
        Ok(Self { endpoint, http })
    }

    async fn step(&self, name: &str, operation: Operation) -> Result<Outcome> {
        // URL parsers resolve these, however they are escaped.
        if matches!(name, "." | "..") {
            return Err(Error::invalid("a lock name must not be \".\" or \"..\""));
        }
        let path = ["v1", "locks", name, "queue"];
        let reply = self.post(&path, json::write(&operation)).await?;
        json::read(&reply).ok_or_else(|| self.stranger())
    }

    async fn step_each(&self, batch: &[NamedOperation]) -> Result<Vec<Result<Outcome>>> {
        #[derive(Deserialize)]
        struct Reply {
            outcomes: Vec<Option<Outcome>>,
        }
        let body = format!(r#"{{"operations":{}}}"#, json::write(batch));
        let reply = self.post(&["v1", "locks", "batch"], body).await?;
        let reply = json::read::<Reply>(&reply);
        let reply = reply.filter(|reply| reply.outcomes.len() == batch.len());
        let silent = || {
            Error::new(
                ErrorKind::OutcomeUnknown,
                "the lock's object did not answer",
            )
        };
        let outcomes = reply.ok_or_else(|| self.stranger())?.outcomes.into_iter();
        Ok(outcomes.map(|outcome| outcome.ok_or_else(silent)).collect())
    }

    async fn names(&self, prefix: &str) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Reply {
            names: Option<Vec<String>>,
        }
        let body = format!(r#"{{"prefix":{}}}"#, json::write(prefix));
        let reply = self.post(&["v1", "locks", "names"], body).await?;
        let reply = json::read::<Reply>(&reply).ok_or_else(|| self.stranger())?;
        reply.names.ok_or_else(Error::cannot_list)
    }

    async fn post(&self, path: &[&str], body: String) -> Result<String> {
        let response = self.http.post(self.endpoint.request(path, body)).await;
        let response = response.map_err(|error| self.endpoint.unreachable(error))?;
        if response.status == 200 {
            return Ok(response.body);
        }
        let problem: serde_json::Value = serde_json::from_str(&response.body).unwrap_or_default();
        Err(match (response.status, problem["detail"].as_str()) {
            (400, Some(detail)) => Error::invalid(self.endpoint.redact(detail)),
            (status, detail) => self
                .endpoint
                .refusal(status, detail.unwrap_or(&response.body)),
        })
    }

    fn stranger(&self) -> Error {
        let message = format!("{} is not a Fencepost Worker", self.endpoint.url());
        Error::new(ErrorKind::Unavailable, message)
    }
}

impl QueueHost for Remote {
    fn waking(&self) -> Waking {
        Waking::LongPoll
    }

    fn apply<'a>(&'a self, name: &'a str, operation: Operation) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(self.step(name, operation))
    }

    fn apply_each(&self, batch: Vec<NamedOperation>) -> BoxFuture<'_, Vec<Result<Outcome>>> {
        Box::pin(async move {
            let outcomes = self.step_each(&batch).await;
            outcomes.unwrap_or_else(|error| vec![Err(error); batch.len()])
        })
    }

    fn names_in_use<'a>(&'a self, prefix: &'a str) -> Option<BoxFuture<'a, Result<Vec<String>>>> {
        Some(Box::pin(self.names(prefix)))
    }
}
