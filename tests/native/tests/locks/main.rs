//! The lock client, on real servers. What every store must pass is in `../stores`.

mod differential;
mod formats;
mod interop;
mod order;
mod queue;
mod redis_client;
mod redis_faults;
mod redis_refusals;
mod redis_tcp;
mod renewals;
mod sql_urls;

use fencepost_tests::locks::{link, rig, runtimes};
