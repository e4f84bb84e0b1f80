//! The runtime of a client: the system's, with every task accounted for.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use fencepost::platform::BoxFuture;
use fencepost::{Notify, Runtime, runtime};
use js_sys::{Function, Promise};
use wasm_bindgen::JsValue;

use crate::task::{self, Work};

/// Longer than a release takes with its resends. Only a task that vanished with its request of a
/// Worker makes anyone wait this long.
const LONGEST_DRAIN_MS: u64 = 7_000;

#[derive(Clone)]
pub struct Host {
    system: Arc<dyn Runtime>,
    tasks: Rc<Tasks>,
    wait_until: Option<Function>,
}

#[derive(Default)]
struct Tasks {
    running: Cell<usize>,
    none_left: Notify,
}

impl Host {
    pub fn new() -> Self {
        Self {
            system: runtime::system(),
            tasks: Rc::default(),
            wait_until: None,
        }
    }

    /// The same host, which also hands the promise of each task to `wait_until`.
    pub fn with_wait_until(&self, wait_until: Option<Function>) -> Self {
        Self {
            wait_until,
            ..self.clone()
        }
    }

    pub fn has_wait_until(&self) -> bool {
        self.wait_until.is_some()
    }

    /// Runs a task whose outcome JavaScript waits for.
    pub fn promise(&self, work: Work) -> Promise {
        let tasks = self.tasks.clone();
        tasks.running.update(|running| running + 1);
        let counted = async move {
            let outcome = work.await;
            tasks.running.update(|running| running - 1);
            if tasks.running.get() == 0 {
                tasks.none_left.notify_waiters();
            }
            outcome
        };
        task::spawn(Box::pin(counted), self.wait_until.as_ref())
    }

    /// Resolves once no task is running.
    pub fn drained(&self) -> Promise {
        let Self { system, tasks, .. } = self.clone();
        to_promise(Box::pin(async move {
            let is_idle = || (tasks.running.get() == 0).then_some(());
            let idle = tasks.none_left.until(is_idle);
            system.timeout(LONGEST_DRAIN_MS, idle).await;
            Ok(JsValue::UNDEFINED)
        }))
    }
}

/// Runs a task that neither `close` nor a request waits for.
pub fn to_promise(work: Work) -> Promise {
    task::spawn(work, None)
}

impl Runtime for Host {
    fn now_ms(&self) -> u64 {
        self.system.now_ms()
    }

    fn sleep(&self, ms: u64) -> BoxFuture<'static, ()> {
        self.system.sleep(ms)
    }

    fn random(&self) -> u64 {
        self.system.random()
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        drop(self.promise(Box::pin(async {
            task.await;
            Ok(JsValue::UNDEFINED)
        })));
    }

    fn is_request_scoped(&self) -> bool {
        self.system.is_request_scoped()
    }
}
