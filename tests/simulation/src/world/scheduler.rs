//! Tasks and timers on one thread. Time stands still while any task can run.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use fencepost::platform::{BoxFuture, lock};

use super::Process;

#[derive(Default)]
pub struct Scheduler {
    now_us: AtomicU64,
    last_id: AtomicU64,
    tasks: Mutex<BTreeMap<u64, Task>>,
    ready: Arc<Mutex<Vec<u64>>>,
    /// By when they are due, and then by id.
    timers: Mutex<BTreeMap<(u64, u64), Waker>>,
}

struct Task {
    future: BoxFuture<'static, ()>,
    /// The simulation's own tasks have none, and no fault touches them.
    owner: Option<Arc<Process>>,
    waker: Waker,
}

struct TaskWaker {
    id: u64,
    ready: Arc<Mutex<Vec<u64>>>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        let mut ready = lock(&self.ready);
        if !ready.contains(&self.id) {
            ready.push(self.id);
        }
    }
}

impl Scheduler {
    pub fn now_us(&self) -> u64 {
        self.now_us.load(Relaxed)
    }

    pub fn spawn(&self, owner: Option<Arc<Process>>, future: BoxFuture<'static, ()>) {
        let (id, ready) = (self.next_id(), self.ready.clone());
        let waker = Waker::from(Arc::new(TaskWaker { id, ready }));
        waker.wake_by_ref();
        let task = Task {
            future,
            owner,
            waker,
        };
        lock(&self.tasks).insert(id, task);
    }

    pub fn sleep_until(self: &Arc<Self>, due_us: u64) -> Sleep {
        Sleep {
            scheduler: self.clone(),
            timer: (due_us, self.next_id()),
            has_yielded: false,
        }
    }

    /// Polls the ready task that `choose` picks, or moves on in time. False if nothing is left.
    pub fn step(&self, choose: impl FnOnce(usize) -> usize) -> bool {
        let mut ready = lock(&self.ready);
        let chosen = (!ready.is_empty()).then(|| choose(ready.len()));
        let id = chosen.map(|index| ready.swap_remove(index));
        drop(ready);
        id.map(|id| self.poll(id)).is_some() || self.fire_next_timers()
    }

    /// Drops the tasks of the owners that `is_doomed` picks, and any that their drops spawn.
    pub fn kill(&self, is_doomed: impl Fn(Option<&Process>) -> bool) {
        loop {
            let mut tasks = lock(&self.tasks);
            let doomed = tasks.extract_if(.., |_, task| is_doomed(task.owner.as_deref()));
            let doomed = Vec::from_iter(doomed);
            drop(tasks);
            if doomed.is_empty() {
                return;
            }
        }
    }

    fn poll(&self, id: u64) {
        let Some(mut task) = lock(&self.tasks).remove(&id) else {
            return;
        };
        match task.owner.as_ref().map_or(Some(0), |it| it.runs_from_us()) {
            Some(from_us) if from_us <= self.now_us() => {
                let mut context = Context::from_waker(&task.waker);
                if task.future.as_mut().poll(&mut context).is_ready() {
                    return;
                }
            }
            Some(from_us) => drop(lock(&self.timers).insert((from_us, id), task.waker.clone())),
            None => {}
        }
        lock(&self.tasks).insert(id, task);
    }

    fn fire_next_timers(&self) -> bool {
        let mut timers = lock(&self.timers);
        let Some(&(due_us, _)) = timers.keys().next() else {
            return false;
        };
        self.now_us.store(due_us, Relaxed);
        let due = timers.extract_if(..=(due_us, u64::MAX), |_, _| true);
        due.for_each(|(_, waker)| waker.wake());
        true
    }

    fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, Relaxed)
    }
}

pub struct Sleep {
    scheduler: Arc<Scheduler>,
    timer: (u64, u64),
    has_yielded: bool,
}

impl Future for Sleep {
    type Output = ();

    /// It yields even if it is due, so that a loop over empty sleeps is counted and reported.
    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        let has_yielded = std::mem::replace(&mut self.has_yielded, true);
        if self.scheduler.now_us() < self.timer.0 {
            lock(&self.scheduler.timers).insert(self.timer, context.waker().clone());
        } else if has_yielded {
            return Poll::Ready(());
        } else {
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        lock(&self.scheduler.timers).remove(&self.timer);
    }
}
