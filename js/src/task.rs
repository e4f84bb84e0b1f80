//! The Rust half of the executor in `../lib/task.ts`.

use std::cell::RefCell;
use std::sync::Arc;
use std::task::{self, Context, Poll, Wake};

use fencepost::platform::BoxFuture;
use js_sys::{Function, Promise};
use wasm_bindgen::prelude::*;

pub type Work = BoxFuture<'static, Result<JsValue, JsValue>>;

#[wasm_bindgen(raw_module = "../lib/task.ts")]
extern "C" {
    #[derive(Clone)]
    type Waker;

    #[wasm_bindgen(constructor)]
    fn new() -> Waker;
    #[wasm_bindgen(method, js_name = wake)]
    fn resolve(this: &Waker);

    fn run(task: usize, waker: Waker, wait_until: Option<&Function>) -> Promise;
}

impl Wake for Waker {
    fn wake(self: Arc<Self>) {
        self.resolve();
    }
}

struct Task {
    work: Work,
    waker: task::Waker,
}

/// JavaScript knows a task by its place here. An exported struct would need a finalizer each.
#[derive(Default)]
struct Tasks {
    /// A task is out of its place while it is polled, since it may spawn others.
    places: Vec<Option<Task>>,
    free_places: Vec<usize>,
}

thread_local! {
    static TASKS: RefCell<Tasks> = RefCell::default();
}

/// Gives or throws a task's outcome. Until there is one, it gives `pending`.
#[wasm_bindgen]
pub fn poll(place: usize, pending: JsValue) -> Result<JsValue, JsValue> {
    let task = TASKS.with_borrow_mut(|tasks| tasks.places[place].take());
    let mut task = task.expect("a task is not polled once it has ended");
    let mut context = Context::from_waker(&task.waker);
    match task.work.as_mut().poll(&mut context) {
        Poll::Ready(outcome) => {
            TASKS.with_borrow_mut(|tasks| tasks.free_places.push(place));
            outcome
        }
        Poll::Pending => {
            TASKS.with_borrow_mut(|tasks| tasks.places[place] = Some(task));
            Ok(pending)
        }
    }
}

/// Runs `work` in the caller's async context, and tells `wait_until` how long that takes.
pub fn spawn(work: Work, wait_until: Option<&Function>) -> Promise {
    let waker = Waker::new();
    let task = Task {
        work,
        waker: Arc::new(waker.clone()).into(),
    };
    let place = TASKS.with_borrow_mut(|tasks| {
        let place = tasks.free_places.pop().unwrap_or(tasks.places.len());
        if place == tasks.places.len() {
            tasks.places.push(None);
        }
        tasks.places[place] = Some(task);
        place
    });
    run(place, waker, wait_until)
}
