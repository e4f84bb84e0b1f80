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
    /// The holds and reservations that the write names have been looked up.
    Found(&'a Subject),
}

/// What a write was about, for the log. It has no customer and no metadata, and is bounded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    /// Its own, or that of the hold that it names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference: Option<Id>,
    /// Those of its later steps or items.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_references: Vec<String>,
    /// Such as `stock:tea`.
    pub keys: Vec<String>,
    /// How many keys are left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_keys: Option<usize>,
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
