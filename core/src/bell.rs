use std::sync::Mutex;

use crate::platform::lock;

/// Wakes tasks that wait for a condition on shared plain data.
///
/// Unlike a Rust waker, it may be rung from another request of a Cloudflare Worker: there it
/// resolves a promise, which the host resumes in the waiter's own request. The waiter needs a
/// timer of its own meanwhile, or the host cancels it as hung.
#[derive(Default)]
pub struct Bell {
    listeners: Mutex<Listeners>,
}

#[derive(Default)]
struct Listeners {
    last_id: u64,
    chimes: Vec<(u64, chime::Chime)>,
}

impl Bell {
    /// Makes every waiter check its condition again.
    pub fn ring(&self) {
        let chimes = std::mem::take(&mut lock(&self.listeners).chimes);
        drop(chimes);
    }

    /// Waits until `check` gives a value. It is called now, and after each ring.
    pub async fn until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        loop {
            if let Some(value) = check() {
                return value;
            }
            let (chime, sounded) = chime::new();
            let _listening = self.listen(chime);
            // Another thread may have rung since the first check.
            if let Some(value) = check() {
                return value;
            }
            sounded.await;
        }
    }

    fn listen(&self, chime: chime::Chime) -> Listening<'_> {
        let mut listeners = lock(&self.listeners);
        listeners.last_id += 1;
        let id = listeners.last_id;
        listeners.chimes.push((id, chime));
        Listening { bell: self, id }
    }
}

struct Listening<'a> {
    bell: &'a Bell,
    id: u64,
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        let mut listeners = lock(&self.bell.listeners);
        listeners.chimes.retain(|(id, _)| *id != self.id);
    }
}

/// A chime sounds when it is dropped.
#[cfg(not(target_arch = "wasm32"))]
mod chime {
    use futures_util::FutureExt;

    pub type Chime = futures_channel::oneshot::Sender<()>;

    pub fn new() -> (Chime, impl Future<Output = ()>) {
        let (chime, sounded) = futures_channel::oneshot::channel();
        (chime, sounded.map(drop))
    }
}

/// A chime sounds when it is dropped. An unsettled promise would leak its Rust callbacks.
#[cfg(target_arch = "wasm32")]
mod chime {
    use futures_util::FutureExt;
    use js_sys::{Function, Promise};
    use wasm_bindgen::JsValue;
    use wasm_bindgen_futures::JsFuture;

    pub struct Chime(Option<Function>);

    impl Drop for Chime {
        fn drop(&mut self) {
            if let Some(resolve) = &self.0 {
                drop(resolve.call0(&JsValue::UNDEFINED));
            }
        }
    }

    pub fn new() -> (Chime, impl Future<Output = ()>) {
        let mut chime = Chime(None);
        let promise = Promise::new(&mut |resolve, _| chime.0 = Some(resolve));
        (chime, JsFuture::from(promise).map(drop))
    }
}
