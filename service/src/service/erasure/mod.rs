//! Erasing a customer, which takes as many commits as it needs.
//!
//! 1. The customer's reservations are erased in pages, through the pipeline and so under their
//!    resources' keys. A write that loaded one before that fails its guard, and loads it again. So
//!    from then on no commit can copy the customer, and each copy that was made has its index entry.
//! 2. The same commits queue those reservations, and [`copies`] works the queue off.
//!
//! Each commit stands by itself, so an erasure that is cut short is finished by the next.

mod copies;
mod redact;

use serde::Deserialize;

use super::Service;
use crate::lab::Traced;
use crate::limits::{ERASURE_MS, TRANSACTION_STEPS};
use crate::value::{Code, Error, Id, Result};
use crate::workload::Command;
use crate::workload::reservations::api::Erasure;
use crate::workload::reservations::{Alteration, ReservationCommand};

#[derive(Deserialize)]
struct Erased {
    results: Vec<Erasure>,
}

impl Service {
    pub(super) async fn erase(&self, arrived_ms: u64, customer: Id, key: Option<Id>) -> Traced {
        let record = |done| {
            let customer = customer.clone();
            let command = ReservationCommand::Erasure { customer, done }.into();
            Box::pin(self.write_one(arrived_ms, command, key.clone()))
        };
        // A repeat must leave alone what has been booked since the first.
        let mut earlier = record(None).await;
        if !earlier.result.as_ref().is_ok_and(|answer| !answer.replayed) {
            return earlier;
        }
        let unfinished = |cause: Error| Error {
            idempotency_key: key.clone(),
            ..Error::new(
                Code::OutcomeUnknown,
                format!("the erasure may be partly done; send it again to finish it ({cause})"),
            )
        };
        match self.erase_everywhere(&customer).await {
            Ok(erasure) => earlier = record(Some(erasure)).await,
            Err(cause) => earlier.result = Err(cause),
        }
        earlier.result = earlier.result.map_err(|error| match error.code {
            Code::IdempotencyKeyReused => error,
            _ => unfinished(error),
        });
        earlier
    }

    async fn erase_everywhere(&self, customer: &Id) -> Result<Erasure> {
        let deadline_ms = self.runtime.now_ms() + ERASURE_MS;
        let check_time = || match self.runtime.now_ms() < deadline_ms {
            true => Ok(()),
            false => Err(Error::unavailable("it has run out of time")),
        };
        let mut erasure = Erasure { reservations: 0 };
        while self.erase_page(customer, &mut erasure).await? {
            check_time()?;
        }
        while self.erase_copies().await? {
            check_time()?;
        }
        Ok(erasure)
    }

    /// Says whether there may be more. What is erased leaves the index, so no cursor is needed.
    async fn erase_page(&self, customer: &Id, erasure: &mut Erasure) -> Result<bool> {
        let scope = self.scope();
        let table = scope.indexed("reservations", "reservations_by_customer");
        let select = format!("SELECT id FROM {table}");
        let page = format!("ORDER BY starts_at LIMIT {TRANSACTION_STEPS}");
        let select = (scope.filter().is("customer", customer)).read(&select, &page);
        let mut steps = Vec::new();
        for row in self.rows(select).await? {
            let id = Id::trusted(row.text(0)?);
            steps.push(Command::alter_reservation(id, Alteration::Erase));
        }
        let is_full = steps.len() == TRANSACTION_STEPS;
        if !steps.is_empty() {
            let write = self.write_one(self.runtime.now_ms(), Command::transaction(steps), None);
            let Erased { results } = serde_json::from_str(&Box::pin(write).await.result?.body)?;
            erasure.reservations += results.iter().map(|it| it.reservations).sum::<u64>();
        }
        Ok(is_full)
    }
}
