//! A task that takes locks in every way that the client offers.

use std::sync::Arc;
use std::time::Duration;

use fencepost::store::Store;
use fencepost::{Error, ErrorKind, Guard, Locks, Mode, Options};
use futures_util::future::join_all;

use super::monitor::{Ask, Monitor};
use super::{NAMES, Tap};
use crate::world::{Process, World};
use crate::{Branch, Broken, Fault};

const MOST_TURNS: usize = 6;
const LONGEST_THOUGHT_US: u64 = 500_000;
/// How long a client may keep its line waiting for a request that has vanished.
const VANISHED_FOR_US: u64 = 8_000_000;

#[derive(Clone)]
pub struct Caller {
    pub process: Arc<Process>,
    pub locks: Locks,
    pub tap: Arc<Tap>,
    pub monitor: Arc<Monitor>,
    pub has_steals: bool,
}

impl Caller {
    /// Takes turns until the storm is over.
    pub fn start(&self) -> impl Future<Output = Option<()>> + use<> {
        let caller = self.clone();
        self.process.start(async move {
            let world = caller.world();
            for _ in 0..MOST_TURNS {
                world.sleep_us(world.between(0..=LONGEST_THOUGHT_US)).await;
                if !world.is_stormy() {
                    return;
                }
                let is_in_worker = caller.process.runtime().is_request_scoped();
                if is_in_worker && world.threatens(Fault::RequestVanished) {
                    caller.take_turn_and_vanish().await;
                } else {
                    caller.take_turn().await;
                }
            }
        })
    }

    fn world(&self) -> &World {
        &self.process.host.world
    }

    async fn take_turn_and_vanish(&self) {
        let (world, request) = (self.world(), self.process.host.process(true));
        let caller = Self {
            locks: self.locks.with_runtime(request.runtime()),
            process: request.clone(),
            ..self.clone()
        };
        let turn = request.start(async move { caller.take_turn().await });
        let life_ms = world.between(1..=world.scenario.lease_ms);
        let runtime = self.process.runtime();
        if runtime.timeout(life_ms, turn).await.is_none() {
            world.count_fault(Fault::RequestVanished, &request.host);
            world.troubled_for(VANISHED_FOR_US);
            request.vanish();
        }
    }

    async fn take_turn(&self) {
        let (world, lease_ms) = (self.world(), self.world().scenario.lease_ms);
        let names = &NAMES[world.pick(&[0..1, 0..1, 0..1, 1..2, 0..2]).clone()];
        let (steal, renew) = (self.has_steals && world.one_in(8), !world.one_in(5));
        let has_modes = self.tap.capabilities().queue && !steal && world.one_in(3);
        let modes = [Mode::Shared, Mode::Permits(2)];
        let wait_ms = *world.pick(&[0, lease_ms / 3, 2 * lease_ms, u64::MAX, u64::MAX]);
        let options = Options::new()
            .lease(Duration::from_millis(lease_ms))
            .wait(Duration::from_millis(wait_ms))
            .call_budget(if world.one_in(10) { 4 } else { u32::MAX })
            .mode(if has_modes {
                *world.pick(&modes)
            } else {
                Mode::Exclusive
            })
            .steal(steal)
            .renew(renew);
        let patience_ms = if world.one_in(8) {
            world.between(0..=lease_ms / 2)
        } else {
            u64::MAX
        };

        let host = &self.process.host.name;
        world.log(format_args!("{host} asks for {names:?}: {options:?}"));
        let ask = self.monitor.ask(names, steal);
        let acquire = self.locks.acquire(names, options);
        match self.process.runtime().timeout(patience_ms, acquire).await {
            Some(Ok(guard)) => {
                world.log(format_args!("{host} holds {guard:?}"));
                world.reach_if(steal, Branch::Stolen);
                world.reach_if(self.tap.was_pushed(&guard), Branch::GrantPushed);
                self.monitor.grant(&guard, &ask);
                self.hold(guard, &ask, renew).await;
            }
            Some(Err(error)) if error.kind() == ErrorKind::Busy => world.reach(Branch::Busy),
            Some(Err(error)) => {
                world.reach_if(error.kind() == ErrorKind::Unavailable, Branch::Unavailable);
                self.expect_a_cause(&error);
            }
            None => world.reach(Branch::Cancelled),
        }
    }

    async fn hold(&self, guard: Guard, ask: &Ask, is_renewed: bool) {
        let (world, runtime) = (self.world(), self.process.runtime());
        let lease_ms = world.scenario.lease_ms;
        let longest_ms = *world.pick(&[10, 10, 50, lease_ms / 2, lease_ms * 3 / 2]);
        let work_ms = world.between(0..=longest_ms);
        if let Some(loss) = runtime.timeout(work_ms, guard.lost()).await {
            world.reach(Branch::LossSignalled);
            if is_renewed {
                self.expect_a_cause(&loss);
            }
        }
        match world.between(1..=10) {
            1 => drop(guard),
            2 => self.detach_and_resume(guard, ask).await,
            3 => {
                drop(guard.extend(Duration::from_millis(lease_ms)).await);
                drop(guard.release().await);
            }
            _ => drop(guard.release().await),
        }
    }

    async fn detach_and_resume(&self, guard: Guard, ask: &Ask) {
        let (world, runtime) = (self.world(), self.process.runtime());
        let (lease, lease_ms) = (guard.detach(), world.scenario.lease_ms);
        // A detached lease that is never resumed stays taken.
        world.troubled_for(lease_ms * 1100);
        runtime.sleep(world.between(0..=2 * lease_ms)).await;
        // A queue may deliver the string twice.
        let deliveries = world.between(1..=2);
        join_all((0..deliveries).map(|_| self.resume(&lease, ask))).await;
    }

    async fn resume(&self, lease: &str, ask: &Ask) {
        let world = self.world();
        match self.locks.resume(lease).await {
            Ok(guard) => {
                world.log(format_args!("{} resumes {guard:?}", self.process.host.name));
                // A store with no queue knows a grant by its owner alone, so it cannot tell one
                // that lasted from one that a stray acquire has taken anew.
                let has_strays = world.scenario.has(Fault::RequestDuplicated)
                    || world.scenario.has(Fault::RequestLate);
                let is_unbroken = self.tap.capabilities().queue || !has_strays;
                self.monitor.resume(&guard, ask, is_unbroken);
                world.sleep_us(world.between(0..=10_000)).await;
                drop(guard.release().await);
            }
            Err(error) if error.kind() == ErrorKind::Lost => world.reach(Branch::ResumeRefused),
            Err(error) => self.expect_a_cause(&error),
        }
    }

    fn expect_a_cause(&self, error: &Error) {
        let world = self.world();
        world.log(format_args!("{}: {error}", self.process.host.name));
        if world.scenario.is_faultless() && !self.has_steals {
            world.fail(Broken::NeedlessFailure, error.to_string());
        }
    }
}
