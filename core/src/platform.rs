//! What differs by target: futures are `Send` natively, and cannot be on wasm32.

use std::pin::Pin;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use target::*;

#[cfg(not(target_arch = "wasm32"))]
mod target {
    use super::Pin;

    /// `Send`, except on wasm32.
    pub trait MaybeSend: Send {}
    impl<T: Send + ?Sized> MaybeSend for T {}

    /// `Sync`, except on wasm32.
    pub trait MaybeSync: Sync {}
    impl<T: Sync + ?Sized> MaybeSync for T {}

    /// A boxed future that is `Send`, except on wasm32.
    pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

    /// A boxed stream that is `Send`, except on wasm32.
    pub type BoxStream<'a, T> = Pin<Box<dyn futures_util::Stream<Item = T> + Send + 'a>>;
}

#[cfg(target_arch = "wasm32")]
mod target {
    use super::Pin;

    /// `Send`, except on wasm32.
    pub trait MaybeSend {}
    impl<T: ?Sized> MaybeSend for T {}

    /// `Sync`, except on wasm32.
    pub trait MaybeSync {}
    impl<T: ?Sized> MaybeSync for T {}

    /// A boxed future that is `Send`, except on wasm32.
    pub type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

    /// A boxed stream that is `Send`, except on wasm32.
    pub type BoxStream<'a, T> = Pin<Box<dyn futures_util::Stream<Item = T> + 'a>>;
}

/// Locks a mutex of plain data, which a panic elsewhere cannot leave half-written.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
