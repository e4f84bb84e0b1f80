//! Many seeds, on every core.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::{fmt, thread};

use fencepost::platform::lock;

use crate::{Branch, Counts, Fault, Report, Scenario, Violation, simulate};

const MOST_FAILURES_SHOWN: usize = 20;

/// The sum of some runs.
#[derive(Default)]
pub struct Campaign {
    /// In the order of their seeds.
    pub failures: Vec<Failure>,
    pub counts: Counts,
    seeds_by_subject: BTreeMap<String, u64>,
}

/// A seed that broke a promise.
pub struct Failure {
    pub seed: u64,
    pub subject: String,
    pub violation: Violation,
}

impl Campaign {
    /// Runs the scenario that `scenario_of` gives for each of `seeds`.
    pub fn run(seeds: Range<u64>, scenario_of: impl Fn(u64) -> Scenario + Sync) -> Self {
        let (seeds, campaign) = (Mutex::new(seeds), Mutex::new(Self::default()));
        let work = || {
            for seed in std::iter::from_fn(|| lock(&seeds).next()) {
                let scenario = scenario_of(seed);
                let subject = scenario.subject.to_string();
                let report = simulate(scenario);
                lock(&campaign).add(seed, subject, report);
            }
        };
        thread::scope(|scope| {
            for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
                scope.spawn(work);
            }
        });
        let mut campaign = campaign.into_inner().unwrap();
        campaign.failures.sort_by_key(|failure| failure.seed);
        campaign
    }

    fn add(&mut self, seed: u64, subject: String, report: Report) {
        self.counts.add(&report.counts);
        *self.seeds_by_subject.entry(subject.clone()).or_default() += 1;
        self.failures
            .extend(report.violation.map(|violation| Failure {
                seed,
                subject,
                violation,
            }));
    }
}

impl fmt::Display for Campaign {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "Seeds")?;
        for (subject, seeds) in &self.seeds_by_subject {
            writeln!(out, "{seeds:>10}  {subject}")?;
        }
        for (heading, labels) in [("Faults", Fault::LABELS), ("Branches", Branch::LABELS)] {
            writeln!(out, "\n{heading}")?;
            for label in labels {
                writeln!(out, "{:>10}  {label}", self.counts.of(label))?;
            }
        }
        writeln!(out)?;
        for failure in self.failures.iter().take(MOST_FAILURES_SHOWN) {
            let (seed, subject) = (failure.seed, &failure.subject);
            writeln!(out, "seed {seed} ({subject}): {}", failure.violation)?;
        }
        if let Some(Failure { seed, .. }) = self.failures.first() {
            writeln!(out, "Replay: cargo run -p fencepost-simulation -- {seed}")?;
        }
        let failed = self.failures.len() as u64;
        let passed = self.seeds_by_subject.values().sum::<u64>() - failed;
        writeln!(out, "{passed} seeds passed, {failed} failed")
    }
}
