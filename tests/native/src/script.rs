//! A program in another language, spoken to line by line.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

/// A path in the checkout.
pub fn from_root(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

/// The program must end when its standard input closes, so that it cannot outlive the test.
pub struct Script {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Script {
    pub fn node(path: &str, args: &[&str]) -> Self {
        Self::start(Command::new("node").arg(path).args(args))
    }

    /// Runs `command` in the root of the checkout.
    pub fn start(command: &mut Command) -> Self {
        let command = command.current_dir(from_root("")).stdin(Stdio::piped());
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self { child, output }
    }

    pub fn write_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        assert!(!line.is_empty(), "the program ended");
        line.trim_end().to_owned()
    }

    pub fn ask(&mut self, line: &str) -> String {
        self.write_line(line);
        self.read_line()
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        // Waiting closes the program's input first.
        drop(self.child.wait());
    }
}
