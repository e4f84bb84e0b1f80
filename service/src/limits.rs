//! Every stated limit on what a caller may send.

/// The longest identifier, in Unicode characters.
pub const ID_CHARS: usize = 200;
/// The greatest stock quantity: the last integer that every JSON reader keeps exact.
pub const QUANTITY: i64 = (1 << 53) - 1;
/// The most digits after a decimal's point.
pub const DECIMAL_PLACES: i64 = 8;
/// The most digits before a decimal's point.
pub const DECIMAL_DIGITS: i64 = 24;
/// The most lines in one hold.
pub const HOLD_LINES: usize = 500;
/// The most items in one import.
pub const IMPORT_ITEMS: usize = 1000;
/// The most SKUs that one read can name.
pub const QUERY_SKUS: usize = 200;
/// The greatest capacity of a resource, and the most seats of a reservation.
pub const SEATS: i64 = 100_000;
/// The longest buffer, and the longest duration and step of a grid of slots: 366 days.
pub const MINUTES: i64 = 366 * 24 * 60;
/// The most resources in an `any_of`, and in a read of availability.
pub const BOOKING_RESOURCES: usize = 100;
/// The most live reservations that a write is checked against, or that the availability of one
/// resource is worked out from.
pub const OVERLAPPED_RESERVATIONS: usize = 250_000;
/// The same, counting those of one resource that have the same times as one.
pub const OVERLAPPED_SLOTS: usize = 20_000;
/// How long an erasure goes on before it asks to be sent again.
pub const ERASURE_MS: u64 = 60_000;
/// The most steps in one transaction.
pub const TRANSACTION_STEPS: usize = 100;
/// The most SKUs, resources, accounts and prices that one transaction touches.
pub const TRANSACTION_KEYS: usize = 1000;
/// The most bytes of lines and metadata in the holds and reservations that one transaction names.
pub const TRANSACTION_STORED_BYTES: usize = 2 * 1024 * 1024;
/// The largest reply to a transaction. D1 could not give a longer one back for a repeat.
pub const TRANSACTION_REPLY_BYTES: usize = 1_900_000;
/// The most bytes of rows and events that one transaction writes.
pub const TRANSACTION_WRITTEN_BYTES: usize = 4 * 1024 * 1024;
/// The most symbols that an account can come to hold. Each of its replies and events lists them all.
pub const HOLDINGS: usize = 2000;
/// The largest `metadata`, in bytes of JSON.
pub const METADATA_BYTES: usize = 16 * 1024;
/// The longest life of a hold or a held reservation: 366 days.
pub const TTL_SECONDS: i64 = 366 * 24 * 60 * 60;
/// The life of a hold that names none.
pub const DEFAULT_TTL_SECONDS: i64 = 300;
/// The most items on one page.
pub const PAGE_ITEMS: usize = 1000;
/// The items on a page when the caller names no limit.
pub const DEFAULT_PAGE_ITEMS: usize = 100;
/// A page ends early rather than hold more `metadata`, lines of holds, or events than this.
pub const PAGE_BYTES: usize = 2 * 1024 * 1024;
/// The most keys, and the most references, on one line of the log.
pub const LOGGED_NAMES: usize = 20;
/// How long a write waits for its keys unless its settings say otherwise.
pub const DEFAULT_WAIT_MS: u64 = 10_000;
/// How long a write's answer is kept for a repeat of its idempotency key: 7 days.
pub const IDEMPOTENCY_MS: i64 = 7 * 24 * 60 * 60 * 1000;
/// How long an event is kept: 7 days.
pub const EVENTS_MS: i64 = 7 * 24 * 60 * 60 * 1000;
/// The longest that a read of the feed may wait for an event.
pub const EVENTS_WAIT_MS: i64 = 30_000;
/// The longest that a sandbox's writes may wait for their keys.
pub const WAIT_MS: i64 = 120_000;
/// The longest lease that a sandbox may ask for.
pub const LEASE_MS: i64 = 120_000;
/// The longest pause that a sandbox may put between load and commit.
pub const WORK_MS: i64 = 1000;
