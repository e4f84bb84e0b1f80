//! Calls the HTTP API, and tries again while it is busy or silent.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Arg, ArgMatches};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use reqwest::{RequestBuilder, Url, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub const HELP: &str = "The variable API_TOKEN has the deployment's token.";
/// The pauses between them add up to 16 s.
const MOST_SENDS: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(125);
const LONGEST_CONNECT: Duration = Duration::from_secs(10);
const LONGEST_REQUEST: Duration = Duration::from_secs(60);

pub fn argument() -> Arg {
    Arg::new("url")
        .long("url")
        .value_name("URL")
        .help("The deployment, such as https://shop.example.com")
        .env("FENCEPOST_URL")
        .hide_env_values(true)
        .global(true)
}

pub struct Client {
    http: reqwest::Client,
    base: Url,
}

/// A list that is being read.
pub struct Pages<'a> {
    client: &'a Client,
    /// `None` after the last.
    cursor: Option<String>,
    url: Url,
}

#[derive(Deserialize)]
struct Page<T> {
    items: Vec<T>,
    next: Option<String>,
}

#[derive(Deserialize)]
struct Problem {
    code: String,
    detail: String,
}

enum Failure {
    Passing(anyhow::Error),
    Final(anyhow::Error),
}

impl Client {
    pub fn new(matches: &ArgMatches) -> Result<Self> {
        let url = matches.get_one::<String>("url");
        let url = url.context("set FENCEPOST_URL to the deployment's URL")?;
        let base = Url::parse(url.trim()).ok();
        let base = (base.filter(|url| matches!(url.scheme(), "http" | "https")))
            .context("FENCEPOST_URL must be a URL that starts with https:// or http://")?;
        ensure!(
            base.username().is_empty() && base.password().is_none() && base.query().is_none(),
            "FENCEPOST_URL takes no user, password or query: the token goes in API_TOKEN"
        );
        let token = std::env::var("API_TOKEN").unwrap_or_default();
        ensure!(
            !token.trim().is_empty(),
            "set API_TOKEN to the deployment's token"
        );
        let mut bearer = HeaderValue::from_str(&format!("Bearer {}", token.trim()))
            .context("API_TOKEN has a character that a header cannot carry")?;
        bearer.set_sensitive(true);
        let http = reqwest::Client::builder()
            .default_headers(HeaderMap::from_iter([(AUTHORIZATION, bearer)]))
            .user_agent(concat!("fencepost/", env!("CARGO_PKG_VERSION")))
            // Following one would turn a POST into a GET.
            .redirect(redirect::Policy::none())
            .connect_timeout(LONGEST_CONNECT)
            .timeout(LONGEST_REQUEST);
        let http = http.build()?;
        Ok(Self { http, base })
    }

    /// The deployment's URL, however it was spelled.
    pub fn name(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }

    pub fn list(&self, path: &str, query: &[(&str, &str)]) -> Pages<'_> {
        let mut url = self.url(path);
        (url.query_pairs_mut().extend_pairs(query)).append_pair("limit", "1000");
        Pages {
            client: self,
            cursor: Some(String::new()),
            url,
        }
    }

    /// However often this is called with one `key`, it takes effect once.
    pub async fn post<T: DeserializeOwned>(&self, path: &str, key: &str, json: &str) -> Result<T> {
        let request = || {
            (self.http.post(self.url(path)).body(json.to_owned()))
                .header(CONTENT_TYPE, "application/json")
                .header("idempotency-key", key)
        };
        self.send(request).await
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        url
    }

    async fn send<T: DeserializeOwned>(&self, request: impl Fn() -> RequestBuilder) -> Result<T> {
        let mut sends = 1;
        loop {
            match send_once(request()).await {
                Ok(reply) => return Ok(reply),
                Err(Failure::Passing(_)) if sends < MOST_SENDS => {
                    tokio::time::sleep(FIRST_PAUSE * (1 << (sends - 1))).await;
                    sends += 1;
                }
                Err(Failure::Passing(cause) | Failure::Final(cause)) => {
                    return Err(cause.context(self.name().to_owned()));
                }
            }
        }
    }
}

impl Pages<'_> {
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<Vec<T>>> {
        let Some(cursor) = &self.cursor else {
            return Ok(None);
        };
        let mut url = self.url.clone();
        url.query_pairs_mut().append_pair("cursor", cursor);
        let page: Page<T> = (self.client.send(|| self.client.http.get(url.clone()))).await?;
        self.cursor = page.next;
        Ok(Some(page.items))
    }
}

async fn send_once<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Failure> {
    let unanswered = |error: reqwest::Error| Failure::Passing(error.without_url().into());
    let response = request.send().await.map_err(unanswered)?;
    let status = response.status();
    if let Some(target) = response.headers().get(LOCATION) {
        let cause = anyhow!("it redirects to {target:?}: set FENCEPOST_URL to the final address");
        return Err(Failure::Final(cause));
    }
    let body = response.bytes().await.map_err(unanswered)?;
    if status.is_success() {
        let reply = serde_json::from_slice(&body).context("its reply is not one of Fencepost's");
        return reply.map_err(Failure::Final);
    }
    let cause = match serde_json::from_slice(&body) {
        Ok(Problem { code, detail }) => anyhow!("{code}: {detail}"),
        Err(_) => anyhow!("it answered {status}"),
    };
    Err(match status.as_u16() {
        408 | 429 | 500.. => Failure::Passing(cause),
        _ => Failure::Final(cause),
    })
}
