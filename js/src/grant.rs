use std::cell::RefCell;
use std::future::ready;

use fencepost::{Guard, Lease, Mode, Runtime};
use futures_util::FutureExt;
use js_sys::{Array, Promise};
use wasm_bindgen::prelude::*;

use crate::convert;
use crate::host::{Host, to_promise};

thread_local! {
    /// Locks whose objects were garbage-collected. Their work may still be running, so they are
    /// held until they are lost, and never released.
    static ABANDONED: RefCell<Vec<Guard>> = const { RefCell::new(Vec::new()) };
}

/// A held lock, or the part of one that was re-entered. `dispose` and `detach` free it.
#[wasm_bindgen]
pub struct GrantHandle {
    pub(crate) lease: Lease,
    guard: Option<Guard>,
    host: Host,
}

impl GrantHandle {
    pub fn new(guard: Guard, host: Host) -> Self {
        // Keeps the holder's request alive, so that its code gets as far as the release.
        if host.has_wait_until() {
            let lease = guard.clone();
            host.spawn(Box::pin(async move { drop(lease.lost().await) }));
        }
        Self {
            lease: guard.clone(),
            guard: Some(guard),
            host,
        }
    }
}

#[wasm_bindgen]
impl GrantHandle {
    #[wasm_bindgen(
        unchecked_return_type = "[[string, number | null], ...[string, number | null][]]"
    )]
    pub fn fences(&self) -> Array {
        // `Array.of` takes several times as long.
        let entry =
            |(name, fence): (&str, _)| Array::from_iter([name.into(), convert::number(fence)]);
        self.lease.fences().map(entry).collect()
    }

    #[wasm_bindgen(js_name = isShared)]
    pub fn is_shared(&self) -> bool {
        convert::is_shared(self.lease.mode())
    }

    /// Why the lock is no longer held.
    #[wasm_bindgen(unchecked_return_type = "Error | undefined")]
    pub fn loss(&self) -> JsValue {
        self.lease.check().err().map(convert::error).into()
    }

    /// Resolves once the lock is lost, released or detached.
    #[wasm_bindgen(unchecked_return_type = "Promise<void>")]
    pub fn ended(&self) -> Promise {
        let lease = self.lease.clone();
        to_promise(Box::pin(async move {
            lease.lost().await;
            Ok(JsValue::UNDEFINED)
        }))
    }

    #[wasm_bindgen(unchecked_return_type = "Promise<void>")]
    pub fn extend(&self, lease_ms: f64) -> Promise {
        let lease = self.lease.clone();
        self.host.promise(Box::pin(async move {
            settle(lease.extend(convert::duration(lease_ms)).await)
        }))
    }

    #[wasm_bindgen(js_name = markDone, unchecked_return_type = "Promise<void>")]
    pub fn mark_done(&self, keep_ms: f64) -> Promise {
        let lease = self.lease.clone();
        self.host.promise(Box::pin(async move {
            settle(lease.mark_done(convert::duration(keep_ms)).await)
        }))
    }

    /// A grant of `names` under this lease. Releasing it only checks that the lease still holds.
    pub fn reenter(&self, names: Vec<String>, is_shared: bool) -> Result<GrantHandle, JsValue> {
        let mode = if is_shared {
            Mode::Shared
        } else {
            Mode::Exclusive
        };
        let part = self.lease.reenter_as(names, mode, ready).now_or_never();
        let part = part.expect("re-entry waits only for its work");
        Ok(Self {
            lease: part.map_err(convert::error)?,
            guard: None,
            host: self.host.clone(),
        })
    }

    #[wasm_bindgen(unchecked_return_type = "Promise<void>")]
    pub fn release(&self) -> Promise {
        let released = match &self.guard {
            Some(guard) => guard.release(),
            None => Box::pin(ready(self.lease.check())),
        };
        self.host.promise(Box::pin(released.map(settle)))
    }

    /// Frees this grant. If its release has failed, that is tried once more in the background.
    pub fn dispose(mut self) {
        self.guard = None;
    }

    pub fn detach(mut self) -> String {
        self.guard.take().map(Guard::detach).unwrap_or_default()
    }
}

fn settle(outcome: fencepost::Result<()>) -> Result<JsValue, JsValue> {
    outcome.map(|()| JsValue::UNDEFINED).map_err(convert::error)
}

impl Drop for GrantHandle {
    fn drop(&mut self) {
        let Some(guard) = self.guard.take() else {
            return;
        };
        ABANDONED.with_borrow_mut(|guards| {
            if guards.len() == guards.capacity() {
                // Detaching sends nothing, and a Worker allows no I/O from a finalizer.
                let lost = guards.extract_if(.., |guard| !guard.is_held());
                lost.for_each(|guard| drop(guard.detach()));
                guards.reserve(guards.len());
            }
            guards.push(guard);
        });
    }
}
