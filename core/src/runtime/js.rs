use std::cell::RefCell;

use js_sys::Function;
use wasm_bindgen::prelude::*;

use super::clock::CLOCK;
use super::{Callback, Runtime};
use crate::platform::BoxFuture;

/// `setTimeout` fires at once when given more than this.
const LONGEST_TIMER_MS: u64 = i32::MAX as u64;

/// Each call for random bytes is slow, so this many numbers are drawn at once.
const RANDOM_NUMBERS: usize = 32;
/// They are used only for so long, or copies of a snapshot of this process would share them.
const RANDOM_LIFE_MS: f64 = 5.0;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(callback: &JsValue, ms: f64) -> JsValue;

    #[wasm_bindgen(js_namespace = performance, js_name = now)]
    fn monotonic_ms() -> f64;

    type Global;

    #[wasm_bindgen(thread_local_v2, js_name = globalThis)]
    static GLOBAL: Global;

    #[wasm_bindgen(method, getter, js_name = clearTimeout)]
    fn clear_timeout(this: &Global) -> Function;

    #[wasm_bindgen(method, getter, js_name = WebSocketPair)]
    fn only_in_workerd(this: &Global) -> JsValue;

    #[wasm_bindgen(method, getter, js_name = EdgeRuntime)]
    fn only_in_edge_runtime(this: &Global) -> JsValue;
}

pub struct System;

impl Runtime for System {
    fn now_ms(&self) -> u64 {
        CLOCK.read(js_sys::Date::now() as u64, monotonic_ms() as u64)
    }

    fn ahead_ms(&self) -> u64 {
        CLOCK.ahead_ms()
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
        thread_local! {
            /// When the numbers were drawn, and those that are left.
            static DRAWN: RefCell<(f64, Vec<[u8; 8]>)> = const { RefCell::new((0.0, Vec::new())) };
        }
        let now_ms = js_sys::Date::now();
        DRAWN.with_borrow_mut(|(drawn_at_ms, numbers)| {
            if numbers.is_empty() || (now_ms - *drawn_at_ms).abs() > RANDOM_LIFE_MS {
                *drawn_at_ms = now_ms;
                numbers.resize(RANDOM_NUMBERS, [0; 8]);
                getrandom::fill(numbers.as_flattened_mut()).expect("the host provides randomness");
            }
            u64::from_le_bytes(numbers.pop().unwrap_or_default())
        })
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        wasm_bindgen_futures::spawn_local(task);
    }

    fn is_request_scoped(&self) -> bool {
        is_request_scoped()
    }
}

pub fn is_request_scoped() -> bool {
    thread_local! {
        static IS_SCOPED: bool = GLOBAL.with(|global| {
            !global.only_in_workerd().is_undefined() || !global.only_in_edge_runtime().is_undefined()
        });
    }
    IS_SCOPED.with(|is_scoped| *is_scoped)
}

/// Clears its timer when dropped, since a pending one keeps Node alive.
struct Timeout {
    handle: JsValue,
    /// As it was when the timer was set. A test may fake timers meanwhile, and could not clear it.
    clear: Function,
}

impl Drop for Timeout {
    fn drop(&mut self) {
        drop(self.clear.call1(&JsValue::UNDEFINED, &self.handle));
    }
}

async fn timer(ms: u64) {
    let fired = Callback::new();
    let _timeout = Timeout {
        handle: set_timeout(&fired.function(true), ms as f64),
        clear: GLOBAL.with(Global::clear_timeout),
    };
    drop(fired.await);
}
