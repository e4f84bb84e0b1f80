//! A task that sends requests in waves with the others, and records what it is told.

use std::sync::Arc;

use fencepost::platform::lock;
use fencepost_service::{
    Answer, Code, Command, Error, Id, Result, Settings, Status, Step, Strategy, Trace,
};
use serde::Deserialize;
use serde_json::Value;

use super::history::{Fate, History, SoldOut};
use super::instance::Instance;
use super::trades::{Errand, Trade};
use crate::world::World;
use crate::{Branch, Broken};

const WAVE_US: u64 = 600_000;
const WAVE_SPREAD_US: u64 = 30_000;
/// How often a customer sends a write whose outcome stays unknown.
const MOST_SENDS: usize = 3;

#[derive(Clone)]
pub struct Customer {
    pub instance: Arc<Instance>,
    pub settings: Settings,
    pub trade: &'static Trade,
    pub history: Arc<History>,
}

impl Customer {
    /// Runs an errand in each wave that it is free for, until the storm is over.
    pub fn start(&self) -> impl Future<Output = Option<()>> + use<> {
        let mut customer = self.clone();
        if !self.world().scenario.is_faultless() && self.world().one_in(2) {
            customer.settings.wait_ms = *self.world().pick(&[100, 1_000]);
        }
        self.instance.process.start(async move {
            let world = customer.world();
            while world.is_stormy() {
                world.sleep_us(world.between(0..=WAVE_SPREAD_US)).await;
                customer.run_errand().await;
                let next_wave_us = (world.now_us() + 1).next_multiple_of(WAVE_US);
                world.sleep_until(next_wave_us).await;
            }
        })
    }

    /// Once the faults have stopped, a write gets a verdict.
    pub fn probe(self) -> impl Future<Output = Option<()>> {
        self.instance.process.clone().start(async move {
            if let Err(error) = self.create(self.history.next_serial()).await
                && error.code.status() >= 500
            {
                let detail = format!("after the storm, a write failed: {error}");
                self.world().fail(Broken::Stuck, detail);
            }
        })
    }

    fn world(&self) -> &World {
        &self.instance.process.host.world
    }

    async fn run_errand(&self) {
        let (world, known) = (self.world(), self.history.known_ids());
        let serial = self.history.next_serial();
        if known.is_empty() || world.one_in(2) {
            return drop(self.create(serial).await);
        }
        let id = world.pick(&known).clone();
        let service = self.instance.service(self.settings);
        let status = match (self.trade.follow_up)(world, id.clone()) {
            Errand::ReadHold => service.hold(&id).await.ok().map(|it| it.status),
            Errand::ReadReservation => service.reservation(&id).await.ok().map(|it| it.status),
            Errand::Write(command) => {
                let (result, _) = self.insist(command, serial).await;
                result.err().and_then(|error| error.current_status)
            }
        };
        world.reach_if(status == Some(Status::Expired), Branch::Expired);
        lock(&self.history.statuses).extend(status.map(|status| (id, status)));
    }

    async fn create(&self, serial: usize) -> Result<Answer> {
        lock(&self.history.fates)[serial] = Some(Fate::Unknown);
        let command = (self.trade.create)(self.world(), serial);
        let (result, fate) = self.insist(command, serial).await;
        lock(&self.history.fates)[serial] = Some(fate);
        result
    }

    /// Sends a write again while its outcome is unknown, and now and then after it succeeded.
    async fn insist(&self, command: Command, serial: usize) -> (Result<Answer>, Fate) {
        let world = self.world();
        let own_key = Id::parse("key", &format!("errand-{serial}")).unwrap();
        let mut key = world.one_in(2).then_some(own_key);
        let mut result = self.send(&command, &key, serial).await;
        let mut fate = Fate::NotApplied;
        for sends in 1.. {
            let Some(given) = result
                .as_ref()
                .err()
                .and_then(|it| it.idempotency_key.clone())
            else {
                break;
            };
            (key, fate) = (Some(given), Fate::Unknown);
            if sends == MOST_SENDS {
                break;
            }
            result = self.send(&command, &key, serial).await;
        }
        let Ok(answer) = &result else {
            return (result, fate);
        };
        if key.is_some() && world.one_in(5) {
            let is_sound = match self.send(&command, &key, serial).await {
                Ok(again) => again.replayed && again.body == answer.body,
                Err(error) => error.code.status() >= 500,
            };
            if !is_sound {
                let detail = format!("write {serial} got another answer when it was repeated");
                world.fail(Broken::NotExactlyOnce, detail);
            }
        }
        (result, Fate::Applied)
    }

    async fn send(&self, command: &Command, key: &Option<Id>, serial: usize) -> Result<Answer> {
        let (world, host) = (self.world(), &self.instance.process.host.name);
        let (service, from_us) = (self.instance.service(self.settings), world.now_us());
        world.log(format_args!("{host} sends write {serial}: {command:?}"));
        let written = service.write(command.clone(), key.clone()).await;
        world.log(format_args!("write {serial} ends: {:?}", written.result));
        self.note_trace(&written.trace);
        match &written.result {
            Ok(answer) => self.note_answer(answer),
            Err(error) => self.note_error(error, &written.trace, from_us),
        }
        written.result
    }

    fn note_trace(&self, trace: &Trace) {
        use Strategy::{Batched, Optimistic, RedisLua};
        let world = self.world();
        let took = |step| trace.spans.iter().any(|span| span.name == step);
        world.reach_if(trace.batch_size > 1, Branch::Batched);
        world.reach_if(
            took(Step::Commit) && !took(Step::Load),
            Branch::SnapshotReused,
        );
        // The version guard would otherwise hide a lock that does not exclude.
        let locks_every_key = !matches!(self.settings.strategy, Optimistic | Batched | RedisLua);
        if locks_every_key && world.scenario.is_faultless() && trace.attempts > 1 {
            let detail = "a commit was refused under its lock".into();
            world.fail(Broken::NeedlessFailure, detail);
        }
    }

    fn note_answer(&self, answer: &Answer) {
        self.world().reach(Branch::Applied);
        self.world().reach_if(answer.replayed, Branch::Replayed);
        let body: Value = serde_json::from_str(&answer.body).unwrap();
        let (id, status) = (
            Id::deserialize(&body["id"]),
            Status::deserialize(&body["status"]),
        );
        lock(&self.history.statuses).extend(id.ok().zip(status.ok()));
        lock(&self.history.answers).push(body);
    }

    fn note_error(&self, error: &Error, trace: &Trace, from_us: u64) {
        let world = self.world();
        match error.code {
            Code::Busy => world.reach(Branch::WriteBusy),
            Code::Unavailable => world.reach(Branch::WriteUnavailable),
            Code::OutcomeUnknown => world.reach(Branch::OutcomeUnknown),
            Code::Deadlock => world.fail(Broken::Deadlock, error.to_string()),
            Code::IdempotencyKeyReused => world.fail(Broken::NotExactlyOnce, error.to_string()),
            _ => world.reach(Branch::Refused),
        }
        if error.code.status() >= 500 && world.scenario.is_faultless() {
            world.fail(Broken::NeedlessFailure, error.to_string());
        }
        let Some(available) = error.available else {
            return;
        };
        // The count of `redis-lua` is the one refusal that may be out of date.
        if self.settings.strategy == Strategy::RedisLua && trace.batch_size == 0 {
            return world.reach(Branch::TurnedAway);
        }
        lock(&self.history.sold_outs).push(SoldOut {
            sku: error.skus[0].clone(),
            available,
            from_us,
            until_us: world.now_us(),
        });
    }
}
