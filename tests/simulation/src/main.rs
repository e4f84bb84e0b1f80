use std::process::ExitCode;

use fencepost_simulation::{Campaign, Scenario, simulate};

const USAGE: &str = "usage: fencepost-simulation FIRST..END   run these seeds, on every core
       fencepost-simulation SEED         replay one seed, and print what happened";

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1)).join(" ");
    let numbers: Result<Vec<u64>, _> = arguments.split("..").map(str::parse).collect();
    let has_passed = match numbers.as_deref() {
        Ok(&[seed]) => replay(seed),
        Ok(&[first, end]) if first < end => {
            let campaign = Campaign::run(first..end, Scenario::from_seed);
            print!("{campaign}");
            campaign.failed_seeds.is_empty()
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    ExitCode::from(u8::from(!has_passed))
}

fn replay(seed: u64) -> bool {
    let scenario = Scenario {
        keeps_log: true,
        ..Scenario::from_seed(seed)
    };
    println!("{scenario:?}");
    let report = simulate(scenario);
    println!("{}", report.log.join("\n"));
    match &report.violation {
        Some(violation) => println!("failed: {violation}"),
        None => println!("passed"),
    }
    report.violation.is_none()
}
