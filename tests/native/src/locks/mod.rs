//! What the tests of the lock client share.

pub mod link;
pub mod rig;
pub mod runtimes;
