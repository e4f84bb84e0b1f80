//! Waiting for JavaScript to call back: a timer that fires, or a promise that settles.
//!
//! `JsFuture` and `Closure` make a closure for each wait, which the garbage collector must track
//! and which leaks if it is never called. Here all waits share one closure, and have a place in one list.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use js_sys::Promise;
use wasm_bindgen::prelude::*;

type Settled = Result<JsValue, JsValue>;

#[wasm_bindgen]
extern "C" {
    type Dispatch;
    #[wasm_bindgen(method)]
    fn bind(
        this: &Dispatch,
        receiver: &JsValue,
        place: usize,
        generation: u32,
        is_ok: bool,
    ) -> JsValue;

    type Thenable;
    #[wasm_bindgen(method)]
    fn then(this: &Thenable, on_value: &JsValue, on_error: &JsValue);
}

#[derive(Default)]
struct Wait {
    /// How many have had this place before.
    generation: u32,
    waker: Option<Waker>,
    settled: Option<Settled>,
}

#[derive(Default)]
struct Waits {
    places: Vec<Wait>,
    free_places: Vec<usize>,
}

thread_local! {
    static WAITS: RefCell<Waits> = RefCell::default();
    static DISPATCH: Closure<dyn Fn(usize, u32, bool, JsValue)> =
        Closure::new(|place, generation, is_ok, value| {
            CallbackId { place, generation }.call(if is_ok { Ok(value) } else { Err(value) });
        });
}

/// Gives what it was called with.
pub struct Callback(CallbackId);

#[derive(Clone, Copy)]
pub(crate) struct CallbackId {
    place: usize,
    generation: u32,
}

impl CallbackId {
    /// It does nothing once the callback has been dropped.
    pub fn call(self, settled: Settled) {
        let waker = WAITS.with_borrow_mut(|waits| {
            let wait = waits.places.get_mut(self.place);
            let wait = wait.filter(|wait| wait.generation == self.generation)?;
            wait.settled = Some(settled);
            wait.waker.take()
        });
        waker.into_iter().for_each(Waker::wake);
    }
}

/// Ends as the promise does.
pub fn settled(promise: Promise) -> Callback {
    let callback = Callback::new();
    callback.follow(&promise);
    callback
}

impl Callback {
    pub(crate) fn new() -> Self {
        WAITS.with_borrow_mut(|waits| {
            let place = waits.free_places.pop().unwrap_or(waits.places.len());
            if place == waits.places.len() {
                waits.places.push(Wait::default());
            }
            let generation = waits.places[place].generation;
            Self(CallbackId { place, generation })
        })
    }

    pub(crate) fn id(&self) -> CallbackId {
        self.0
    }

    pub(crate) fn follow(&self, promise: &Promise) {
        let promise: &Thenable = promise.unchecked_ref();
        promise.then(&self.function(true), &self.function(false));
    }

    /// A JavaScript function whose argument becomes this future's value, or its error.
    pub(super) fn function(&self, is_ok: bool) -> JsValue {
        DISPATCH.with(|dispatch| {
            let dispatch: &Dispatch = dispatch.as_ref().unchecked_ref();
            dispatch.bind(&JsValue::UNDEFINED, self.0.place, self.0.generation, is_ok)
        })
    }
}

impl Future for Callback {
    type Output = Settled;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Settled> {
        // A waker is dropped outside the borrow, since it may own a future with a callback.
        let (settled, _earlier_waker) = WAITS.with_borrow_mut(|waits| {
            let wait = &mut waits.places[self.0.place];
            let earlier_waker = wait.waker.replace(context.waker().clone());
            (wait.settled.take(), earlier_waker)
        });
        settled.map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for Callback {
    fn drop(&mut self) {
        let next = Wait {
            generation: self.0.generation.wrapping_add(1),
            ..Wait::default()
        };
        drop(WAITS.with_borrow_mut(|waits| {
            waits.free_places.push(self.0.place);
            std::mem::replace(&mut waits.places[self.0.place], next)
        }));
    }
}
