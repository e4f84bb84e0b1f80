//! What exists to be learnt from: sandboxes, traces, the pause that stands for work, and the
//! strategies that are wrong on purpose.
//!
//! It all wraps the real path from outside, as an `Observer` or an `Exclusion`.

mod sandbox;
mod teaching;
mod trace;

pub use self::sandbox::{NewSandbox, Sandbox, SandboxCaps, SandboxToken, Sandboxes};
pub(crate) use self::teaching::Teaching;
pub use self::trace::{Observation, Span, Trace, Traced};
pub(crate) use self::trace::{Recorder, most_writes_a_batch};
