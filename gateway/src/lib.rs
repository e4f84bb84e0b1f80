//! Gives any Redis the Upstash REST protocol.
