//! A task that sends requests in waves with the others, and records what it is told.

use std::sync::Arc;

use fencepost::platform::lock;
use fencepost_service::{
    Answer, Code, Command, Error, Id, Result, Settings, Status, Step, Strategy, Trace,
};
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::Value;

use super::history::{Fate, History, SoldOut};
use super::instance::Instance;
use super::trades::{Errand, Trade};
use crate::world::World;
use crate::{Branch, Broken};

const WAVE_US: u64 = 600_000;
const WAVE_SPREAD_US: u64 = 30_000;
/// How long every trade's holds last.
const HOLD_US: u64 = 1_000_000;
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
        if !known.is_empty() && world.one_in(2) {
            return self.follow_up(world.pick(&known).clone()).await;
        }
        if let Some(poisoned) = self.trade.poisoned.filter(|_| world.one_in(6)) {
            return self.poison(poisoned()).await;
        }
        let answer = self.create(self.history.next_serial()).await;
        let made: Value = answer.map_or(Value::Null, |it| serde_json::from_str(&it.body).unwrap());
        if made["status"] == "held" && world.one_in(2) {
            let id = Id::deserialize(&made["id"]).unwrap();
            join_all([&id; 4].map(|id| self.follow_up_at_expiry(id.clone()))).await;
        }
    }

    /// The database refuses it. With no fault about, any other write that fails breaks a promise.
    async fn poison(&self, command: Command) {
        let written = self
            .instance
            .service(self.settings)
            .write(command, None)
            .await;
        if written.result.is_ok() {
            (self.world()).fail(Broken::FalseAnswer, "a poisoned write succeeded".into());
        }
    }

    /// The waves alone seldom put a confirm and a read on either side of a hold's last moment.
    async fn follow_up_at_expiry(&self, id: Id) {
        let world = self.world();
        let write_us = self.settings.work_ms * 1000 + 2 * world.scenario.latency_us;
        let early_us = world.between(0..=2 * write_us).min(HOLD_US);
        world.sleep_us(HOLD_US - early_us).await;
        self.follow_up(id).await;
    }

    async fn follow_up(&self, id: Id) {
        let (world, known) = (self.world(), self.history.known_ids());
        let service = self.instance.service(self.settings);
        let status = match (self.trade.follow_up)(world, id.clone()) {
            Errand::ReadHold => service.hold(&id).await.ok().map(|it| it.status),
            Errand::ReadStock(sku) => {
                let reading = service.stock(&sku).await.ok();
                lock(&self.history.readings).extend(reading.map(|stock| (stock, known)));
                None
            }
            Errand::ReadReservation => service.reservation(&id).await.ok().map(|it| it.status),
            Errand::Write(command) => {
                let (result, _) = self.insist(command, self.history.next_serial()).await;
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
        let first_us = world.now_us();
        let send = |key: &Option<Id>| self.send(&command, key.clone(), serial, first_us);
        let mut result = send(&key).await;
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
            result = send(&key).await;
        }
        let answer = match &result {
            Ok(answer) => answer,
            // A refusal is final for the sends before it.
            Err(error) if error.code.status() < 500 => return (result, Fate::NotApplied),
            Err(_) => return (result, fate),
        };
        if key.is_some() && world.one_in(5) {
            let is_sound = match send(&key).await {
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

    /// `from_us` is the time of the first send, since a repeat may be given its refusal.
    async fn send(
        &self,
        command: &Command,
        key: Option<Id>,
        serial: usize,
        from_us: u64,
    ) -> Result<Answer> {
        let (world, host) = (self.world(), &self.instance.process.host.name);
        let service = self.instance.service(self.settings);
        world.log(format_args!("{host} sends write {serial}: {command:?}"));
        let written = service.write(command.clone(), key).await;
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
        let has_locked_rows = self.settings.strategy.has_lanes() && took(Step::Release);
        world.reach_if(has_locked_rows, Branch::LaneTookTurns);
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
