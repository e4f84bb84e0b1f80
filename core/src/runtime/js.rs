use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

use wasm_bindgen::prelude::*;

use super::{CLOCK, Runtime, system_random};
use crate::platform::BoxFuture;

/// `setTimeout` fires at once when given more than this.
const LONGEST_TIMER_MS: u64 = i32::MAX as u64;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(callback: &Closure<dyn FnMut()>, ms: f64) -> JsValue;

    #[wasm_bindgen(js_name = clearTimeout)]
    fn clear_timeout(handle: &JsValue);

    #[wasm_bindgen(js_namespace = performance, js_name = now)]
    fn monotonic_ms() -> f64;

    #[wasm_bindgen(thread_local_v2, js_namespace = globalThis, js_name = WebSocketPair)]
    static WORKERD_ONLY_GLOBAL: JsValue;
}

pub struct System;

impl Runtime for System {
    fn now_ms(&self) -> u64 {
        CLOCK.read(js_sys::Date::now() as u64, monotonic_ms() as u64)
    }

    fn sleep(&self, mut ms: u64) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            while ms > LONGEST_TIMER_MS {
                timer(LONGEST_TIMER_MS).await;
                ms -= LONGEST_TIMER_MS;
            }
            timer(ms).await;
        })
    }

    fn random(&self) -> u64 {
        system_random()
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        wasm_bindgen_futures::spawn_local(task);
    }

    fn is_request_scoped(&self) -> bool {
        WORKERD_ONLY_GLOBAL.with(|global| !global.is_undefined())
    }
}

/// Clears its timer when dropped, since a pending one keeps Node alive.
struct Timeout(JsValue);

impl Drop for Timeout {
    fn drop(&mut self) {
        clear_timeout(&self.0);
    }
}

async fn timer(ms: u64) {
    let shared = Rc::new((Cell::new(false), Cell::new(None::<Waker>)));
    let (fired, waker) = &*shared;
    let callback = Closure::new({
        let shared = shared.clone();
        move || {
            let (fired, waker) = &*shared;
            fired.set(true);
            waker.take().into_iter().for_each(Waker::wake);
        }
    });
    let _timeout = Timeout(set_timeout(&callback, ms as f64));
    poll_fn(|context| {
        waker.set(Some(context.waker().clone()));
        if fired.get() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await;
}
