//! The way to the list of sandboxes, which is in D1 whatever their database, and their caps.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use fencepost_service::{Code, DatabaseKind, Error, Result, SandboxCaps, Sandboxes, Time};

use crate::caller::{Caller, TokenHash, unauthorized};
use crate::scope::Scope;
use crate::vars::{self, Vars};

pub const USUAL_CAPS: SandboxCaps = SandboxCaps {
    open: Some(200),
    requests: Some(2000),
    life_ms: 15 * 60 * 1000,
};
const LIFTED_CAPS: SandboxCaps = SandboxCaps {
    open: None,
    requests: None,
    life_ms: 7 * 24 * 60 * 60 * 1000,
};
const MOST_REMEMBERED: usize = 1000;
/// A body counts as one more request for each of these, since it may ask for many rows.
const BYTES_PER_REQUEST: usize = 1024;

thread_local! {
    /// A sandbox never changes, so an isolate need read it only once.
    static REMEMBERED: RefCell<BTreeMap<TokenHash, Rc<Caller>>> = RefCell::default();
}

/// `None` if sandboxes are off.
pub fn read_caps(vars: Vars) -> Result<Option<SandboxCaps>> {
    let base = match vars.word("SANDBOXES").as_deref() {
        None => return Ok(None),
        Some("unlimited") => LIFTED_CAPS,
        Some(word) => match vars::as_flag(word) {
            Some(true) => USUAL_CAPS,
            Some(false) => return Ok(None),
            None => return Err(vars::wrong("SANDBOXES", "on, off or unlimited", word)),
        },
    };
    let cap = |name| Ok::<_, Error>(vars.number(name, 1..=1_000_000_000)?.map(|cap| cap as u32));
    let life_ms = cap("SANDBOX_LIFE_SECONDS")?.map(|seconds| u64::from(seconds) * 1000);
    Ok(Some(SandboxCaps {
        open: cap("SANDBOX_LIMIT")?.or(base.open),
        requests: cap("SANDBOX_REQUESTS")?.or(base.requests),
        life_ms: life_ms.unwrap_or(base.life_ms),
    }))
}

pub fn list(scope: &Scope) -> Result<Sandboxes> {
    let off = || {
        Error::new(
            Code::NotFound,
            "sandboxes are off in this deployment: SANDBOXES turns them on",
        )
    };
    list_with(scope, scope.config.sandboxes.ok_or_else(off)?)
}

pub fn list_with(scope: &Scope, caps: SandboxCaps) -> Result<Sandboxes> {
    let sql = scope.database(DatabaseKind::D1)?.sql();
    Ok(Sandboxes {
        sql,
        runtime: scope.runtime.clone(),
        caps,
    })
}

/// The live sandbox that `token` opens.
pub async fn find(scope: &Scope, token: &str, hash: TokenHash) -> Result<Rc<Caller>> {
    if scope.config.sandboxes.is_none() {
        return Err(unauthorized("this deployment opens no sandbox"));
    }
    let now = Time::from_ms(scope.runtime.now_ms() as i64);
    let known = REMEMBERED.with_borrow(|known| known.get(&hash).cloned());
    if let Some(caller) = known.filter(|caller| caller.expires_at > Some(now)) {
        return Ok(caller);
    }
    let caller = Rc::new(Caller::sandbox(list(scope)?.find(token).await?));
    Ok(REMEMBERED.with_borrow_mut(|known| {
        if known.len() >= MOST_REMEMBERED {
            known.pop_first();
        }
        known.entry(hash).or_insert(caller).clone()
    }))
}

/// What a request with a body of this length counts as.
pub fn cost(body_bytes: usize) -> u32 {
    1 + (body_bytes / BYTES_PER_REQUEST) as u32
}
