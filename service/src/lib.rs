//! Stock, reservations and orders, and the strategies that keep them right.
