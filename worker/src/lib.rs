//! The Fencepost edge API on Cloudflare Workers.
