//! The signals that are meant for the command.

use std::{fs, io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::emulate_default_handler;
use signal_hook::low_level::siginfo::Cause;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

pub const INTERRUPT: i32 = SIGINT;
/// These ask a job to end. The others mean whatever its program makes of them.
pub const ENDING: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

pub struct Signals {
    received: UnboundedReceiver<Signal>,
    has_seen_ctrl_c: bool,
}

pub struct Signal {
    pub number: i32,
    /// Whether it came from a key, such as Ctrl-C. A terminal sends those to the command too.
    pub is_typed: bool,
}

impl Signals {
    /// From now on they do not end this process. One that was ignored, as under `nohup`, stays so,
    /// and the command inherits that.
    pub fn listen() -> io::Result<Self> {
        let ignored = ignored().unwrap_or(0);
        let numbers = ENDING.into_iter().chain([SIGUSR1, SIGUSR2]);
        let numbers = numbers.filter(|number| ignored & (1 << (number - 1)) == 0);
        let mut signals = SignalsInfo::<WithOrigin>::new(numbers)?;
        let (sender, received) = unbounded_channel();
        thread::Builder::new().spawn(move || {
            for origin in &mut signals {
                let number = origin.signal;
                let is_typed = matches!(number, SIGINT | SIGQUIT) && origin.cause == Cause::Kernel;
                let _ = sender.send(Signal { number, is_typed });
            }
        })?;
        Ok(Self {
            received,
            has_seen_ctrl_c: false,
        })
    }

    pub async fn next(&mut self) -> Signal {
        let signal = self.received.recv().await.expect("its thread never ends");
        self.has_seen_ctrl_c |= signal.is_typed && signal.number == SIGINT;
        signal
    }

    /// After Ctrl-C, a shell stops its script only if the command died of it, whatever the exit code.
    pub fn die_if_interrupted(&self, ended_by_sigint: bool) {
        if ended_by_sigint && self.has_seen_ctrl_c {
            let _ = emulate_default_handler(SIGINT);
        }
    }
}

/// A bit for each signal, as Linux tells them.
fn ignored() -> Option<u128> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|it| it.strip_prefix("SigIgn:"))?;
    u128::from_str_radix(mask.trim(), 16).ok()
}
