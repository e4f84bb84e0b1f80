//! Machines, and the processes on them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use fencepost::Runtime;
use fencepost::platform::{BoxFuture, lock};

use super::{STORM_US, World};
use crate::Fault;

const EPOCH_US: u64 = 1_800_000_000_000_000;
const MOST_OFFSET_US: u64 = 2 * 3600 * 1_000_000;
const MILLION: u64 = 1_000_000;
/// The client allows for clocks that run 2% apart.
const MOST_DRIFT_PPM: u64 = 9_900;

/// A machine with a clock of its own.
pub struct Host {
    pub world: Arc<World>,
    pub name: String,
    /// Whether its messages are spared, as those of the simulation's own checks are.
    pub is_sheltered: bool,
    /// How far its clock goes in a true second.
    second_us: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    epoch_us: u64,
    paused_until_us: u64,
    cut_off_until_us: u64,
    crashes: u32,
    is_in_use: bool,
}

impl Host {
    pub fn new(world: &Arc<World>, name: impl Into<String>) -> Arc<Self> {
        let drift_ppm = *world.pick(&[0, MOST_DRIFT_PPM, 2 * MOST_DRIFT_PPM]);
        let state = State {
            epoch_us: EPOCH_US + world.between(0..=MOST_OFFSET_US),
            ..State::default()
        };
        Arc::new(Self {
            world: world.clone(),
            name: name.into(),
            is_sheltered: false,
            second_us: MILLION - MOST_DRIFT_PPM + drift_ppm,
            state: Mutex::new(state),
        })
    }

    pub fn sheltered(world: &Arc<World>) -> Arc<Self> {
        let host = Arc::into_inner(Self::new(world, "checker")).unwrap();
        Arc::new(Self {
            is_sheltered: true,
            ..host
        })
    }

    /// A process that lives until the next crash.
    pub fn process(self: &Arc<Self>, is_request_scoped: bool) -> Arc<Process> {
        Arc::new(Process {
            host: self.clone(),
            born_after_crashes: lock(&self.state).crashes,
            is_request_scoped,
            has_vanished: AtomicBool::new(false),
        })
    }

    /// Runs `program`, and again after each crash. It gives the output of the one that outlives the
    /// storm.
    pub async fn keep_running<T: Send + 'static, Run: Future<Output = T> + Send + 'static>(
        self: Arc<Self>,
        program: impl Fn(Arc<Process>) -> Run,
    ) -> T {
        let is_request_scoped = self.world.one_in(2);
        loop {
            let process = self.process(is_request_scoped);
            let (run, storm) = (program(process.clone()), self.world.sleep_until(STORM_US));
            let survivor = process.start(async { (run.await, storm.await).0 });
            if let Some(output) = survivor.await {
                return output;
            }
        }
    }

    pub fn clock_us(&self) -> u64 {
        lock(&self.state).epoch_us + self.world.now_us() * self.second_us / MILLION
    }

    pub fn step_clock(&self, by_us: i64) {
        let mut state = lock(&self.state);
        state.epoch_us = state.epoch_us.strict_add_signed(by_us);
    }

    pub fn pause_until(&self, until_us: u64) {
        let mut state = lock(&self.state);
        state.paused_until_us = state.paused_until_us.max(until_us);
    }

    pub fn cut_off_until(&self, until_us: u64) {
        let mut state = lock(&self.state);
        state.cut_off_until_us = state.cut_off_until_us.max(until_us);
    }

    pub fn is_cut_off(&self) -> bool {
        self.world.now_us() < lock(&self.state).cut_off_until_us
    }

    /// Ends every task. What their drops would send is never sent.
    pub fn crash(&self) {
        lock(&self.state).crashes += 1;
        let is_dead = |owner: Option<&Process>| owner.is_some_and(|it| !it.is_alive());
        self.world.scheduler.kill(is_dead);
    }

    /// Whether it has sent or received a message.
    pub fn is_in_use(&self) -> bool {
        lock(&self.state).is_in_use
    }

    pub(super) fn mark_in_use(&self) {
        let is_first_use = !std::mem::replace(&mut lock(&self.state).is_in_use, true);
        if is_first_use && self.second_us != MILLION {
            self.world.count_fault(Fault::ClockSkewed, self);
        }
    }
}

/// Tasks that end together: a program, or one request of a Worker.
pub struct Process {
    pub host: Arc<Host>,
    born_after_crashes: u32,
    is_request_scoped: bool,
    has_vanished: AtomicBool,
}

impl Process {
    pub fn start<T: Send + 'static, Task: Future<Output = T> + Send + 'static>(
        self: &Arc<Self>,
        task: Task,
    ) -> impl Future<Output = Option<T>> + use<T, Task> {
        self.host.world.start(Some(self.clone()), task)
    }

    pub fn runtime(self: &Arc<Self>) -> Arc<dyn Runtime> {
        Arc::new(ProcessRuntime(self.clone()))
    }

    pub fn is_alive(&self) -> bool {
        lock(&self.host.state).crashes == self.born_after_crashes
    }

    /// Stops its tasks for good without dropping them, as a Worker does when a caller hangs up.
    pub fn vanish(&self) {
        self.has_vanished.store(true, Relaxed);
    }

    /// From when its tasks may run, if ever.
    pub(super) fn runs_from_us(&self) -> Option<u64> {
        let may_run = self.is_alive() && !self.has_vanished.load(Relaxed);
        may_run.then(|| lock(&self.host.state).paused_until_us)
    }
}

struct ProcessRuntime(Arc<Process>);

impl Runtime for ProcessRuntime {
    fn now_ms(&self) -> u64 {
        self.0.host.clock_us() / 1000
    }

    fn sleep(&self, ms: u64) -> BoxFuture<'static, ()> {
        let host = &self.0.host;
        match ms.checked_mul(1000 * MILLION) {
            Some(scaled) => Box::pin(host.world.sleep_us(scaled.div_ceil(host.second_us))),
            None => Box::pin(std::future::pending()),
        }
    }

    fn random(&self) -> u64 {
        self.0.host.world.between(0..=u64::MAX)
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        let scheduler = &self.0.host.world.scheduler;
        scheduler.spawn(Some(self.0.clone()), task);
    }

    fn is_request_scoped(&self) -> bool {
        self.0.is_request_scoped
    }
}
