//! A child process, and everything that descends from it.
//!
//! A process group is not enough: `timeout` and shells with job control make their own, and daemons
//! leave the session. So on Linux this process adopts the orphans below it, and finds them all in
//! `/proc`. Elsewhere it reaches the child's group or, if it has none of its own, the child.

use std::collections::HashMap;
use std::os::unix::process::CommandExt;
use std::process::{self, Command};
use std::time::Duration;
use std::{fs, io};

use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, kill_process, kill_process_group,
    test_kill_process_group, wait,
};
use tokio::signal::unix::{self, SignalKind};
use tokio::time::sleep;

use super::link::now;

const POLL: Duration = Duration::from_millis(20);
const SLOWEST_POLL: Duration = Duration::from_secs(1);

pub struct Family {
    child: Pid,
    has_own_group: bool,
    status: Option<WaitStatus>,
    deaths: unix::Signal,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    All,
    /// A daemon is a process that has made a session of its own, with its descendants.
    AllButDaemons,
}

enum Target {
    Process(Pid),
    Group(Pid),
}

impl Family {
    /// This process must start no other child, since every one is reaped here.
    pub fn start(command: &mut Command, has_own_group: bool) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        let deaths = unix::signal(SignalKind::child())?;
        if has_own_group {
            command.process_group(0);
        }
        Ok(Self {
            child: Pid::from_child(&command.spawn()?),
            has_own_group,
            status: None,
            deaths,
        })
    }

    /// Waits for the child itself.
    pub async fn wait(&mut self) -> WaitStatus {
        loop {
            self.reap();
            if let Some(status) = self.status {
                return status;
            }
            self.deaths.recv().await;
        }
    }

    /// Sends a signal to the child, or to those of the family that are in its process group.
    pub fn pass_on(&self, number: i32, to_group: bool) {
        let Some(signal) = Signal::from_named_raw(number) else {
            return;
        };
        if to_group && self.has_own_group {
            return send(&[Target::Group(self.child)], signal);
        }
        let mut targets = vec![Target::Process(self.child)];
        if to_group && let Some(child) = Process::read(self.child) {
            let others = descendants(Reach::All).unwrap_or_default().into_iter();
            let others = others.filter(|it| it.group == child.group && it.id != child.id);
            targets.extend(others.map(|it| Target::Process(it.id)));
        }
        send(&targets, signal);
    }

    /// Waits until they have gone, or it is `deadline`.
    pub async fn outwait(&mut self, reach: Reach, deadline: Duration) {
        while self.living(reach).is_some() && now() < deadline {
            sleep(POLL.min(deadline.saturating_sub(now()))).await;
        }
    }

    /// Sends SIGTERM, and from `kill_at` on SIGKILL, until they have gone. Gives how many there were.
    pub async fn end(&mut self, reach: Reach, kill_at: Duration) -> usize {
        let Some(targets) = self.living(reach) else {
            return 0;
        };
        send(&targets, Signal::TERM);
        // One that is stopped could not act on it.
        send(&targets, Signal::CONT);
        self.outwait(reach, kill_at).await;
        let mut pause = POLL;
        while let Some(targets) = self.living(reach) {
            send(&targets, Signal::KILL);
            sleep(pause).await;
            // Another user's process, or one that is stuck in the kernel, may take for ever.
            pause = SLOWEST_POLL.min(pause * 2);
        }
        targets.len()
    }

    /// `None` once they have gone.
    fn living(&mut self, reach: Reach) -> Option<Vec<Target>> {
        let has_children = self.reap();
        let Some(processes) = descendants(reach) else {
            let is_alive = self.has_own_group && test_kill_process_group(self.child).is_ok();
            return match is_alive {
                true => Some(vec![Target::Group(self.child)]),
                false => has_children.then(|| vec![Target::Process(self.child)]),
            };
        };
        // One that forks and exits can slip through a reading of /proc, but not out of the family.
        let is_over = processes.is_empty() && (reach == Reach::AllButDaemons || !has_children);
        (!is_over).then(|| Vec::from_iter(processes.iter().map(|it| Target::Process(it.id))))
    }

    /// Collects the children that have died, and tells whether any is left.
    fn reap(&mut self) -> bool {
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((id, status))) if id == self.child => self.status = Some(status),
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }
}

/// One may have just died, or be another user's, as under `sudo`, which passes SIGTERM on itself.
fn send(targets: &[Target], signal: Signal) {
    for target in targets {
        let _ = match *target {
            Target::Process(id) => kill_process(id, signal),
            Target::Group(id) => kill_process_group(id, signal),
        };
    }
}

struct Process {
    id: Pid,
    parent: i32,
    group: i32,
    session: i32,
}

impl Process {
    fn read(id: Pid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{}/stat", id.as_raw_pid())).ok()?;
        // The numbers follow the program's name, which is any bytes in parentheses, and its state.
        let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let mut numbers = fields.split_whitespace().skip(1).map(|it| it.parse().ok());
        Some(Self {
            id,
            parent: numbers.next()??,
            group: numbers.next()??,
            session: numbers.next()??,
        })
    }
}

/// Those of this process, parents first. `None` without Linux's `/proc`.
fn descendants(reach: Reach) -> Option<Vec<Process>> {
    let this = Process::read(Pid::from_raw(process::id() as i32)?)?;
    let mut by_parent = HashMap::<i32, Vec<Process>>::new();
    for entry in fs::read_dir("/proc").ok()?.flatten() {
        let id = entry.file_name().to_str().and_then(|it| it.parse().ok());
        if let Some(process) = id.and_then(Pid::from_raw).and_then(Process::read)
            && (reach == Reach::All || process.session == this.session)
        {
            by_parent.entry(process.parent).or_default().push(process);
        }
    }
    let mut family = by_parent.remove(&this.id.as_raw_pid()).unwrap_or_default();
    let mut seen = 0;
    while let Some(parent) = family.get(seen) {
        let children = by_parent.remove(&parent.id.as_raw_pid());
        family.extend(children.into_iter().flatten());
        seen += 1;
    }
    Some(family)
}
