//! A task that sends requests in waves with the others, and records what it is told.

use std::sync::Arc;

use fencepost::platform::lock;
use fencepost_service::{
    Answer, Code, Command, Error, Id, Result, Settings, Status, Step, Strategy, Trace,
};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::history::{Fate, History, Known, SoldOut};
use super::instance::Instance;
use super::trades::{self, Errand, Wishes, Write};
use crate::world::World;
use crate::{Branch, Broken, Trade};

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
            if let Err(error) = self.write(self.wishes().fresh()).await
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

    fn wishes(&self) -> Wishes<'_> {
        Wishes {
            world: self.world(),
            history: &self.history,
        }
    }

    async fn run_errand(&self) {
        let (world, wishes) = (self.world(), self.wishes());
        let known = lock(&self.history.known).clone();
        if !known.is_empty() && world.one_in(2) {
            return self.follow_up(world.pick(&known)).await;
        }
        if world.scenario.trade == Trade::Sales && world.one_in(6) {
            return self.poison(trades::poisoned()).await;
        }
        let write = wishes.fresh();
        let again = write.clone();
        let made: Value = match self.write(write).await {
            Ok(answer) => serde_json::from_str(&answer.body).unwrap(),
            // A buyer who is told "sold out" tries again.
            Err(error) if error.available.is_some() => return drop(self.write(again).await),
            Err(_) => return,
        };
        match Known::of(&made).filter(|_| made["status"] == "held") {
            // The first to reach a lane keeps it busy, and the others share its next batch.
            Some(Known::Hold(id)) if world.scenario.trade == Trade::Carts && world.one_in(2) => {
                let writes = [wishes.edit(&id), wishes.edit(&id), wishes.confirm(&id)];
                join_all(writes.map(|write| self.write(write))).await;
            }
            Some(known) if world.one_in(2) => {
                join_all([&known; 4].map(|known| self.follow_up_at_expiry(known))).await;
            }
            _ => {}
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
    async fn follow_up_at_expiry(&self, known: &Known) {
        let world = self.world();
        let write_us = self.settings.work_ms * 1000 + 2 * world.scenario.latency_us;
        let early_us = world.between(0..=2 * write_us).min(HOLD_US);
        world.sleep_us(HOLD_US - early_us).await;
        self.follow_up(known).await;
    }

    async fn follow_up(&self, known: &Known) {
        let (service, id) = (self.instance.service(self.settings), known.id());
        let read = match self.wishes().follow_up(known) {
            Errand::ReadHold => service.hold(id).await.map(|it| json!(it)),
            Errand::ReadStock(sku) => service.stock(&sku).await.map(|it| json!(it)),
            Errand::ReadReservation => service.reservation(id).await.map(|it| json!(it)),
            Errand::Write(write) => {
                // A later step may be told of what an earlier one did, which is then undone.
                let refusal = self.write(write).await.err();
                let refusal = refusal.filter(|error| error.step.unwrap_or(0) == 0);
                let status = refusal.and_then(|error| error.current_status);
                (self.world()).reach_if(status == Some(Status::Expired), Branch::Expired);
                return lock(&self.history.statuses).extend(status.map(|it| (id.clone(), it)));
            }
        };
        lock(&self.history.objects).extend(read);
    }

    async fn write(&self, write: Write) -> Result<Answer> {
        let serial = self.history.begin(write.marks);
        let (result, fate) = self.insist(write.command, serial).await;
        lock(&self.history.writes)[serial].1 = fate;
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
        let steps = body["results"].as_array().cloned();
        self.world().reach_if(steps.is_some(), Branch::StepsApplied);
        let objects = steps.unwrap_or(vec![body]);
        lock(&self.history.known).extend(objects.iter().filter_map(Known::of));
        lock(&self.history.objects).extend(objects);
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
        world.reach_if(error.code == Code::InUse, Branch::InUse);
        // What a later step found was never stored.
        if error.step > Some(0) {
            return world.reach(Branch::StepsUndone);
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
