use std::sync::Arc;

use super::{QueueHost, Waking};
use crate::http::{Endpoint, Http};
use crate::platform::BoxFuture;
use crate::queue::{Operation, Outcome};
use crate::{Error, ErrorKind, Result};

/// Locks kept by a Fencepost Worker, in its Durable Objects. It needs no Redis.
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

    /// A client on a transport of your own.
    pub fn with_http(url: &str, token: &str, http: Arc<dyn Http>) -> Result<Self> {
        let endpoint = Endpoint::new(url, token)?;
        Ok(Self { endpoint, http })
    }

    async fn post(&self, name: &str, operation: Operation) -> Result<Outcome> {
        // URL parsers resolve these, however they are escaped.
        if matches!(name, "." | "..") {
            return Err(Error::invalid("a lock name must not be \".\" or \"..\""));
        }
        let body = serde_json::to_string(&operation).map_err(Error::unreadable)?;
        let request = self.endpoint.request(&["v1", "locks", name, "queue"], body);
        let response = self.http.post(request).await;
        let response = response.map_err(|error| self.endpoint.unreachable(error))?;
        if response.status == 200 {
            return serde_json::from_str(&response.body).map_err(|_| {
                let message = format!("{} is not a Fencepost Worker", self.endpoint.url());
                Error::new(ErrorKind::Unavailable, message)
            });
        }
        let problem: serde_json::Value = serde_json::from_str(&response.body).unwrap_or_default();
        Err(match (response.status, problem["detail"].as_str()) {
            (400, Some(detail)) => Error::invalid(self.endpoint.redact(detail)),
            (status, detail) => self
                .endpoint
                .refusal(status, detail.unwrap_or(&response.body)),
        })
    }
}

impl QueueHost for Remote {
    fn waking(&self) -> Waking {
        Waking::LongPoll
    }

    fn apply<'a>(&'a self, name: &'a str, operation: Operation) -> BoxFuture<'a, Result<Outcome>> {
        Box::pin(self.post(name, operation))
    }
}
