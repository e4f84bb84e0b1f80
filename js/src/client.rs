use std::cell::OnceCell;
use std::future::pending;
use std::sync::Arc;

use fencepost::runtime::{first, settled};
use fencepost::store::Store;
use fencepost::{Locks, Options, Runtime};
use js_sys::{Array, Function, Promise};
use wasm_bindgen::prelude::*;

use crate::convert;
use crate::grant::GrantHandle;
use crate::host::Host;

#[wasm_bindgen]
extern "C" {
    /// A request's options, whose types have been checked.
    #[wasm_bindgen(typescript_type = r#"import("../lib/arguments.js").Terms"#)]
    pub type Terms;

    #[wasm_bindgen(method, getter, js_name = waitMs)]
    fn wait_ms(this: &Terms) -> f64;
    #[wasm_bindgen(method, getter, js_name = leaseMs)]
    fn lease_ms(this: &Terms) -> Option<f64>;
    #[wasm_bindgen(method, getter)]
    fn permits(this: &Terms) -> Option<u32>;
    #[wasm_bindgen(method, getter)]
    fn shared(this: &Terms) -> bool;
    #[wasm_bindgen(method, getter)]
    fn renew(this: &Terms) -> bool;
    #[wasm_bindgen(method, getter)]
    fn steal(this: &Terms) -> bool;
    #[wasm_bindgen(method, getter, js_name = maxHoldMs)]
    fn max_hold_ms(this: &Terms) -> Option<f64>;
    #[wasm_bindgen(method, getter)]
    fn label(this: &Terms) -> Option<String>;
    #[wasm_bindgen(method, getter, js_name = keepMs)]
    fn keep_ms(this: &Terms) -> Option<f64>;
    #[wasm_bindgen(method, getter)]
    fn stands(this: &Terms) -> Option<bool>;
}

impl Terms {
    fn options(&self) -> Options {
        let mut options = Options::new().renew(self.renew()).steal(self.steal());
        if let Some(lease_ms) = self.lease_ms() {
            options = options.lease(convert::duration(lease_ms));
        }
        if let Some(max_hold_ms) = self.max_hold_ms() {
            options = options.max_hold(convert::duration(max_hold_ms));
        }
        if let Some(permits) = self.permits() {
            options = options.permits(permits);
        } else if self.shared() {
            options = options.shared();
        }
        options.wait(convert::duration(self.wait_ms()))
    }
}

#[wasm_bindgen]
pub struct Client {
    locks: Locks,
    host: Host,
    /// Made on first use: a Worker has no randomness while its module loads.
    id: OnceCell<String>,
}

impl Client {
    pub fn of(store: Arc<dyn Store>, host: Host) -> Self {
        Self {
            locks: Locks::with_store(store),
            host,
            id: OnceCell::new(),
        }
    }

    fn in_context(&self, wait_until: Option<Function>) -> (Locks, Host) {
        let host = self.host.with_wait_until(wait_until);
        (self.locks.with_runtime(Arc::new(host.clone())), host)
    }
}

#[wasm_bindgen]
impl Client {
    /// Gives nothing if there is no work for `once`, or `cancelled` resolves first.
    #[wasm_bindgen(unchecked_return_type = "Promise<GrantHandle | undefined>")]
    pub fn acquire(
        &self,
        names: Vec<String>,
        terms: &Terms,
        wait_until: Option<Function>,
        cancelled: Option<Promise>,
    ) -> Promise {
        let (mut locks, host) = self.in_context(wait_until);
        if let Some(label) = terms.label() {
            locks = locks.labelled(&label);
        }
        let (options, stands) = (terms.options().waiting_since(host.now_ms()), terms.stands());
        let keep = terms.keep_ms().map(convert::duration);
        let guard = async move {
            match (keep, stands) {
                (Some(keep), _) => locks.acquire_unless_done(&names[0], keep, options).await,
                (_, Some(true)) => locks.stand(&names[0], options).await.map(Some),
                _ => locks.acquire(names, options).await.map(Some),
            }
        };
        let cancelled = async {
            match cancelled {
                Some(cancelled) => settled(cancelled).await,
                None => pending().await,
            }
        };
        host.clone().promise(Box::pin(first(cancelled, async {
            let guard = guard.await.map_err(convert::error)?;
            Ok(guard.map(|guard| GrantHandle::new(guard, host)).into())
        })))
    }

    #[wasm_bindgen(unchecked_return_type = "Promise<GrantHandle>")]
    pub fn resume(&self, lease: String, wait_until: Option<Function>) -> Promise {
        let (locks, host) = self.in_context(wait_until);
        host.clone().promise(Box::pin(async move {
            let guard = locks.resume(&lease).await.map_err(convert::error)?;
            Ok(GrantHandle::new(guard, host).into())
        }))
    }

    #[wasm_bindgen(unchecked_return_type = r#"Promise<import("../lib/types.js").LockStatus>"#)]
    pub fn inspect(&self, name: String) -> Promise {
        let locks = self.locks.clone();
        self.host.promise(Box::pin(async move {
            let status = locks.inspect(&name).await;
            status.map(convert::status).map_err(convert::error)
        }))
    }

    #[wasm_bindgen(unchecked_return_type = "Promise<string[]>")]
    pub fn list(&self, prefix: String) -> Promise {
        let locks = self.locks.clone();
        self.host.promise(Box::pin(async move {
            let names = locks.list(&prefix).await.map_err(convert::error)?;
            Ok(Array::from_iter(names.into_iter().map(JsValue::from)).into())
        }))
    }

    /// A task, so that it comes after the first step of every earlier request.
    #[wasm_bindgen(
        unchecked_return_type = r#"Promise<{ name: string, mode: "exclusive" | "shared", isHeld: boolean }[]>"#
    )]
    pub fn query(&self) -> Promise {
        let locks = self.locks.clone();
        self.host.promise(Box::pin(async move {
            let requests: Array = locks.query().iter().map(convert::request).collect();
            Ok(requests.into())
        }))
    }

    pub fn id(&self) -> String {
        let host: &dyn Runtime = &self.host;
        self.id.get_or_init(|| host.unique_id()).clone()
    }

    /// Resolves once the cancelled waits have left their queues.
    #[wasm_bindgen(unchecked_return_type = "Promise<void>")]
    pub fn close(&self) -> Promise {
        self.locks.close();
        self.host.drained()
    }
}
