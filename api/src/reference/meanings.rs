//! What each error's code means, and what to do about it.

use fencepost_service::Code;

pub fn meaning(code: Code) -> &'static str {
    match code {
        Code::InvalidRequest => "`detail` names the field and the cause. Mend the request.",
        Code::Unauthorized => {
            "The token is missing or wrong, does not open this route, or is that of a sandbox \
             that has ended."
        }
        Code::NotFound => "Something that the request names does not exist. `detail` says what.",
        Code::MethodNotAllowed => "The path takes other methods, which `Allow` lists.",
        Code::RequestTimeout => "The body stalled on its way. Send the request again.",
        Code::TooLarge => {
            "The request is over a limit, which `detail` names. A body may have 2 MiB, or 4 KiB \
             with no token or with `STOREFRONT_TOKEN`."
        }
        Code::RateLimited => "A sandbox has used up its requests, or too many are open.",
        Code::InsufficientStock => {
            "Too few units are available, or `on_hand` would fall below `held`."
        }
        Code::SlotTaken => "Other reservations leave no room at that time.",
        Code::InsufficientFunds => "The account's balance is too low.",
        Code::InsufficientHolding => "The account has less of the asset than it would sell.",
        Code::VersionMismatch => {
            "Its `version` is not `if_version`. Read it again, and decide again."
        }
        Code::AlreadyExists => "That `id` is taken.",
        Code::NotHeld => "It is no longer held: it was confirmed or cancelled, or has expired.",
        Code::InUse => "Holds or reservations that have not ended stand in the way.",
        Code::LockBusy => "Others held the lock for the whole wait, or its queue is full.",
        Code::LeaseLost => "The lease had already ended. Someone else may hold the lock.",
        Code::CursorExpired => {
            "The feed no longer has that place, or never had it. Take `after=now`, copy the \
             lists, and follow from that cursor."
        }
        Code::IdempotencyKeyReused => {
            "The `Idempotency-Key` was used with another method, path or body. Give each write \
             its own."
        }
        Code::Busy => {
            "Other writes kept the same keys for the whole wait, or there was no room for the \
             request. Send it again."
        }
        Code::Deadlock => "The database ended the write to break a deadlock. Send it again.",
        Code::Unavailable => "A back end is down, or a setting is wrong. Send it again later.",
        Code::OutcomeUnknown => {
            "It may have taken effect. Send it again with the same `Idempotency-Key`, or with the \
             error's `idempotency_key` if it had none."
        }
    }
}
