//! Server processes that cannot outlive the test process.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// A server started by `scripts/server`, which stops it when its standard input closes.
pub struct Server {
    supervisor: Child,
    pub port: u16,
    pub url: String,
    pid: String,
}

impl Server {
    /// Returns once the server accepts connections. Port 0 takes a free one.
    pub fn start(kind: &str, port: u16) -> Self {
        let mut supervisor = Command::new(crate::from_root("scripts/server"))
            .args([kind, &port.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("scripts/server runs");
        let mut line = String::new();
        let mut output = BufReader::new(supervisor.stdout.take().unwrap());
        output.read_line(&mut line).unwrap();
        let ["ready", port, pid, url] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("{kind} did not start: {:?}", supervisor.wait());
        };
        Self {
            supervisor,
            port: port.parse().unwrap(),
            url: url.to_owned(),
            pid: pid.to_owned(),
        }
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.pid);
        let status = Command::new("sh").args(["-c", &kill]).status().unwrap();
        assert!(status.success(), "{kill} failed");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes the supervisor's input first.
        drop(self.supervisor.wait());
    }
}
