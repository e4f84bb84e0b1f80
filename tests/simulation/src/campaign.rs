//! Many seeds, on every core.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::{fmt, thread};

use fencepost::platform::lock;

use crate::{Branch, Counts, Fault, Report, Scenario, simulate};

/// The sum of some runs. Each failure is also printed as it is found, since a campaign is long.
#[derive(Default)]
pub struct Campaign {
    pub failed_seeds: Vec<u64>,
    pub counts: Counts,
    seeds_by_subject: BTreeMap<String, u64>,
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
        campaign.into_inner().unwrap()
    }

    fn add(&mut self, seed: u64, subject: String, report: Report) {
        self.counts.add(&report.counts);
        *self.seeds_by_subject.entry(subject.clone()).or_default() += 1;
        if let Some(violation) = report.violation {
            eprintln!("seed {seed} ({subject}): {violation}");
            eprintln!("  replay it: scripts/prove simulation {seed}");
            self.failed_seeds.push(seed);
        }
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
        let failed = self.failed_seeds.len() as u64;
        let passed = self.seeds_by_subject.values().sum::<u64>() - failed;
        writeln!(out, "\n{passed} seeds passed, {failed} failed")
    }
}
