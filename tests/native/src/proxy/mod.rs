//! A proxy that injects faults between a client and an HTTP server, or Redis itself.

mod resp;

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::handler::Handler;
use axum::http::{HeaderMap, Method, header};
use axum::response::Response;
use axum::serve::ListenerExt;
use futures_util::{StreamExt, future, stream};
use tokio::sync::watch;

use crate::background::Background;
use crate::redis::http_client;

/// A request that reached the proxy.
#[derive(Clone, Debug)]
pub struct Seen {
    pub path: String,
    pub body: String,
    method: Method,
    headers: HeaderMap,
}

impl Seen {
    pub fn is_subscribe(&self) -> bool {
        self.path.starts_with("/subscribe/") || self.path.starts_with("/psubscribe/")
    }
}

#[derive(Clone)]
pub enum Fault {
    /// Closes the connection without passing the request on.
    DropRequest,
    /// Passes the request on, then closes the connection.
    DropReply,
    /// Answers with this status and body, without passing the request on.
    Answer(u16, &'static str),
    DelayRequest(Duration),
    DelayReply(Duration),
    /// Passes the request on when the gate opens, even if the client has given up by then.
    HoldRequest(Gate),
    HoldReply(Gate),
}

/// Holds requests or replies until the test opens it.
#[derive(Clone, Default)]
pub struct Gate {
    is_open: watch::Sender<bool>,
    arrivals: watch::Sender<usize>,
}

impl Gate {
    pub fn open(&self) {
        self.is_open.send_replace(true);
    }

    /// Waits until something has come to the gate.
    pub async fn reached(&self) {
        crate::until("the gate to be reached", async || {
            *self.arrivals.borrow() > 0
        })
        .await;
    }

    async fn pass(&self) {
        self.arrivals.send_modify(|count| *count += 1);
        drop(self.is_open.subscribe().wait_for(|open| *open).await);
    }
}

struct Rule {
    matches: Box<dyn Fn(&Seen) -> bool + Send>,
    fault: Fault,
    uses_left: usize,
}

struct Shared {
    upstream: String,
    client: reqwest::Client,
    rules: Mutex<Vec<Rule>>,
    seen: Mutex<Vec<Seen>>,
    faults_injected: AtomicUsize,
    drops_pushes: AtomicBool,
    stream_cuts: watch::Sender<()>,
}

pub struct Proxy {
    server: Background,
    shared: Arc<Shared>,
}

impl Proxy {
    pub fn start(upstream_url: &str) -> Self {
        let shared = Arc::new(Shared {
            upstream: upstream_url.to_owned(),
            client: http_client(),
            rules: Mutex::default(),
            seen: Mutex::default(),
            faults_injected: AtomicUsize::new(0),
            drops_pushes: AtomicBool::new(false),
            stream_cuts: watch::Sender::default(),
        });
        if upstream_url.starts_with("redis://") {
            let relayed = shared.clone();
            let mut server = Background::serve(|listener| resp::serve(listener, relayed));
            server.url = server.url.replace("http", "redis");
            return Self { server, shared };
        }
        let service = handle.with_state(shared.clone()).into_make_service();
        let server = Background::serve(|listener| {
            let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
            axum::serve(listener, service).into_future()
        });
        Self { server, shared }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// Applies the fault to the next request that matches. The oldest matching rule wins.
    pub fn once(&self, fault: Fault, matches: impl Fn(&Seen) -> bool + Send + 'static) {
        self.times(1, fault, matches);
    }

    pub fn always(&self, fault: Fault, matches: impl Fn(&Seen) -> bool + Send + 'static) {
        self.times(usize::MAX, fault, matches);
    }

    pub fn times(
        &self,
        uses: usize,
        fault: Fault,
        matches: impl Fn(&Seen) -> bool + Send + 'static,
    ) {
        self.shared.rules.lock().unwrap().push(Rule {
            matches: Box::new(matches),
            fault,
            uses_left: uses,
        });
    }

    /// Subscriptions are still confirmed, but deliver no message.
    pub fn drop_pushes(&self) {
        self.shared.drops_pushes.store(true, SeqCst);
    }

    /// Ends the event streams that are open now.
    pub fn cut_streams(&self) {
        self.shared.stream_cuts.send_replace(());
    }

    /// Ends the streams and drops every request, until [`Self::heal`].
    pub fn cut_off(&self) {
        self.heal();
        self.always(Fault::DropRequest, |_| true);
        self.cut_streams();
    }

    /// Removes every rule, and delivers pushes again.
    pub fn heal(&self) {
        self.shared.rules.lock().unwrap().clear();
        self.shared.drops_pushes.store(false, SeqCst);
    }

    /// Every request so far, dropped ones included.
    pub fn seen(&self) -> Vec<Seen> {
        self.shared.seen.lock().unwrap().clone()
    }

    pub fn count(&self, matches: impl Fn(&Seen) -> bool) -> usize {
        let seen = self.shared.seen.lock().unwrap();
        seen.iter().filter(|request| matches(request)).count()
    }

    /// How many requests met a rule, so that a test can tell that its fault happened.
    pub fn faults_injected(&self) -> usize {
        self.shared.faults_injected.load(SeqCst)
    }

    /// Sends an earlier request again, as a late duplicate, and gives the reply's body.
    pub async fn replay(&self, request: &Seen) -> String {
        if self.shared.upstream.starts_with("redis://") {
            return resp::replay(&self.shared, request).await.unwrap();
        }
        let reply = send(&http_client(), &self.shared.upstream, request).await;
        reply.unwrap().text().await.unwrap()
    }
}

impl Shared {
    fn fault_for(&self, request: &Seen) -> Option<Fault> {
        let mut rules = self.rules.lock().unwrap();
        let mut live = rules.iter_mut().filter(|rule| rule.uses_left > 0);
        let rule = live.find(|rule| (rule.matches)(request))?;
        rule.uses_left -= 1;
        self.faults_injected.fetch_add(1, SeqCst);
        Some(rule.fault.clone())
    }
}

async fn handle(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else {
        return hang_up();
    };
    let request = Seen {
        path: head.uri.to_string(),
        body: String::from_utf8_lossy(&body).into_owned(),
        method: head.method,
        headers: head.headers,
    };
    shared.seen.lock().unwrap().push(request.clone());
    // In a task, so that a request on its way still arrives after its client hung up.
    let relayed = tokio::spawn(relay(shared, request)).await;
    relayed.ok().flatten().unwrap_or_else(hang_up)
}

async fn relay(shared: Arc<Shared>, request: Seen) -> Option<Response> {
    let fault = shared.fault_for(&request);
    let mut cuts = shared.stream_cuts.subscribe();
    match &fault {
        Some(Fault::DropRequest) => return None,
        Some(Fault::Answer(status, body)) => {
            return Response::builder()
                .status(*status)
                .body((*body).into())
                .ok();
        }
        Some(Fault::DelayRequest(delay)) => tokio::time::sleep(*delay).await,
        Some(Fault::HoldRequest(gate)) => gate.pass().await,
        _ => {}
    }
    let reply = send(&shared.client, &shared.upstream, &request)
        .await
        .ok()?;
    match &fault {
        Some(Fault::DropReply) => return None,
        Some(Fault::DelayReply(delay)) => tokio::time::sleep(*delay).await,
        Some(Fault::HoldReply(gate)) => gate.pass().await,
        _ => {}
    }
    let mut response = Response::builder().status(reply.status());
    *response.headers_mut()? = reply.headers().clone();
    response.headers_mut()?.remove(header::TRANSFER_ENCODING);
    if !request.is_subscribe() {
        return response.body(reply.bytes().await.ok()?.into()).ok();
    }
    // The gateway sends the confirmation as a chunk of its own, before any message.
    let events = reply
        .bytes_stream()
        .enumerate()
        .filter_map(move |(index, chunk)| {
            let is_dropped = index > 0 && shared.drops_pushes.load(SeqCst);
            future::ready((!is_dropped).then_some(chunk))
        });
    let cut = async move { cuts.changed().await };
    response
        .body(Body::from_stream(events.take_until(cut)))
        .ok()
}

async fn send(
    client: &reqwest::Client,
    upstream: &str,
    request: &Seen,
) -> reqwest::Result<reqwest::Response> {
    client
        .request(request.method.clone(), [upstream, &request.path].concat())
        .headers(request.headers.clone())
        .body(request.body.clone())
        .send()
        .await
}

/// A body that fails at once makes the server close the connection before it sends anything.
fn hang_up() -> Response {
    let failure = Err::<Vec<u8>, _>(io::Error::other("dropped by the proxy"));
    Response::new(Body::from_stream(stream::iter([failure])))
}
