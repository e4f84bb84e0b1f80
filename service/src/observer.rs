//! The one way to watch a write. An observer can slow it down, and can change nothing else.

use std::fmt::Display;

use fencepost::platform::{BoxFuture, MaybeSend, MaybeSync};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::value::Id;

pub(crate) trait Observer: MaybeSend + MaybeSync {
    fn note(&self, event: Event);

    /// Runs between the write's decision and its commit.
    fn work(&self) -> BoxFuture<'_, ()>;
}

#[derive(Clone, Copy)]
pub(crate) enum Event<'a> {
    /// A step that began at this time has just ended.
    Ended(Step, u64),
    DatabaseCalls(u32),
    StoreCalls(u32),
    /// The decision rests on this value: whose it is, what it is called, and what it was.
    Read(&'a Id, &'a str, &'a dyn Display),
    /// What the decision made of a value that it read.
    Wrote(&'a Id, &'a str, &'a dyn Display),
    /// The write was decided, in a batch of this size.
    Decided(usize),
}

/// What a write was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Wait,
    Load,
    Work,
    Commit,
    Release,
}

impl Step {
    /// The step's name in a trace.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Wait => "wait",
            Self::Load => "load",
            Self::Work => "work",
            Self::Commit => "commit",
            Self::Release => "release",
        }
    }
}
