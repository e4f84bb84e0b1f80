use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use fencepost::limits::LONGEST_LEASE_MS;
use serde::{Deserialize, Serialize};

use super::{Error, Result};

/// What the text of a lease from `/v1/locks` holds. It needs no signature, since it opens nothing
/// beyond its tenant.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    #[serde(rename = "o")]
    pub owner: String,
    #[serde(rename = "f")]
    pub fence: u64,
    #[serde(rename = "l")]
    pub lease_ms: u64,
}

impl Ticket {
    /// Reads the text that `to_string` gave.
    pub fn parse(text: &str) -> Result<Self> {
        let json = URL_SAFE_NO_PAD.decode(text.trim()).unwrap_or_default();
        let ticket = serde_json::from_slice::<Self>(&json).ok();
        ticket
            .filter(|ticket| ticket.lease_ms <= LONGEST_LEASE_MS)
            .ok_or_else(|| Error::invalid("lease: is not the `lease` that an acquire gave"))
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&URL_SAFE_NO_PAD.encode(crate::value::json(self)))
    }
}
