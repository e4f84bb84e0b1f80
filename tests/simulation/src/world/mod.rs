//! The time, the chance and the record of one run.

mod host;
mod network;
mod scheduler;

use std::fmt::Arguments;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use fencepost::platform::lock;
use futures_channel::oneshot;
use futures_util::FutureExt;

pub use self::host::{Host, Process};
pub use self::network::Link;
use self::scheduler::{Scheduler, Sleep};
use crate::{Branch, Broken, Counts, Fault, Report, Scenario, Violation};

/// No fault starts after this.
pub const STORM_US: u64 = 3_000_000;
/// Several times what the slowest sound run takes.
const LONGEST_RUN_US: u64 = 300_000_000;
const MOST_STEPS: u32 = 200_000;

pub struct World {
    pub scenario: Scenario,
    scheduler: Arc<Scheduler>,
    rng: Mutex<Rng>,
    trouble: Mutex<Trouble>,
    counts: Mutex<Counts>,
    log: Mutex<Vec<String>>,
    violation: Mutex<Option<Violation>>,
}

/// How far the effects of faults reach, which the checks have to allow for.
#[derive(Default)]
pub struct Trouble {
    /// When the last pause ends, or the last late message arrives.
    pub until_us: u64,
    /// The same, for faults of the servers alone.
    pub of_servers_until_us: Option<u64>,
    pub data_lost_at_us: Option<u64>,
}

impl World {
    pub fn new(scenario: Scenario) -> Arc<Self> {
        Arc::new(Self {
            rng: Mutex::new(Rng::with_seed(scenario.entropy)),
            scenario,
            scheduler: Arc::default(),
            trouble: Mutex::default(),
            counts: Mutex::default(),
            log: Mutex::default(),
            violation: Mutex::default(),
        })
    }

    /// Runs `story`, and then whatever it left in the background, which must end by itself.
    pub fn run(&self, story: impl Future<Output = ()> + Send + 'static) {
        let story = self.start(None, story);
        let mut steps = 0..MOST_STEPS;
        while self.scheduler.step(|ready| self.rng().usize(..ready)) {
            if steps.next().is_none() || self.now_us() > LONGEST_RUN_US {
                self.fail(Broken::Stuck, "the run does not come to rest".into());
            }
            if self.has_failed() {
                return;
            }
        }
        if story.now_or_never().is_none() {
            self.fail(
                Broken::Stuck,
                "a task waits, with nothing to wake it".into(),
            );
        }
    }

    pub fn end(&self) -> Report {
        self.scheduler.kill(|_| true);
        Report {
            violation: lock(&self.violation).take(),
            counts: std::mem::take(&mut lock(&self.counts)),
            log: std::mem::take(&mut lock(&self.log)),
        }
    }

    /// Starts a task. Its output is `None` if its owner crashes first.
    pub fn start<T: Send + 'static, Task: Future<Output = T> + Send + 'static>(
        &self,
        owner: Option<Arc<Process>>,
        task: Task,
    ) -> impl Future<Output = Option<T>> + use<T, Task> {
        let (sender, output) = oneshot::channel();
        let task = task.map(|output| drop(sender.send(output)));
        self.scheduler.spawn(owner, Box::pin(task));
        output.map(Result::ok)
    }

    /// The true time since the run began, which no host knows.
    pub fn now_us(&self) -> u64 {
        self.scheduler.now_us()
    }

    pub fn sleep_until(&self, due_us: u64) -> Sleep {
        self.scheduler.sleep_until(due_us)
    }

    pub fn sleep_us(&self, us: u64) -> Sleep {
        self.sleep_until(self.now_us().saturating_add(us))
    }

    pub fn is_stormy(&self) -> bool {
        self.now_us() < STORM_US
    }

    pub fn trouble(&self) -> MutexGuard<'_, Trouble> {
        lock(&self.trouble)
    }

    /// Notes that a fault lasts for `us` more, and tells when that is.
    pub fn troubled_for(&self, us: u64) -> u64 {
        let (mut trouble, until_us) = (self.trouble(), self.now_us() + us);
        trouble.until_us = trouble.until_us.max(until_us);
        until_us
    }

    /// Waits until no fault has any effect left but what it did to the stores.
    pub async fn calm(&self) {
        self.sleep_until(STORM_US).await;
        let until_us = self.trouble().until_us;
        self.sleep_until(until_us).await;
    }

    fn rng(&self) -> MutexGuard<'_, Rng> {
        lock(&self.rng)
    }

    pub fn between(&self, range: RangeInclusive<u64>) -> u64 {
        self.rng().u64(range)
    }

    pub fn one_in(&self, odds: u64) -> bool {
        self.between(1..=odds) == 1
    }

    pub fn pick<'a, T>(&self, choices: &'a [T]) -> &'a T {
        &choices[self.rng().usize(..choices.len())]
    }

    /// Whether `fault` is to strike now. The caller counts it.
    pub fn threatens(&self, fault: Fault) -> bool {
        let mut faults = self.scenario.faults.iter();
        self.is_stormy() && faults.any(|&(it, chance)| it == fault && self.rng().f64() < chance)
    }

    pub fn count_fault(&self, fault: Fault, victim: &Host) {
        lock(&self.counts).raise(fault.label(), 1);
        self.log(format_args!("FAULT {}: {}", victim.name, fault.label()));
    }

    pub fn reach(&self, branch: Branch) {
        lock(&self.counts).raise(branch.label(), 1);
        self.log(format_args!("({})", branch.label()));
    }

    pub fn reach_if(&self, is_reached: bool, branch: Branch) {
        if is_reached {
            self.reach(branch);
        }
    }

    pub fn log(&self, line: Arguments) {
        if self.scenario.keeps_log {
            let now_ms = self.now_us() as f64 / 1000.0;
            lock(&self.log).push(format!("{now_ms:>10.3} {line}"));
        }
    }

    pub fn has_failed(&self) -> bool {
        lock(&self.violation).is_some()
    }

    /// Ends the run. Only the first violation is kept, since later ones tend to follow from it.
    pub fn fail(&self, broken: Broken, detail: String) {
        lock(&self.violation).get_or_insert(Violation { broken, detail });
    }
}
