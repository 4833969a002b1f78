//! `cpuperf verify`: whether this machine's counters count what they claim to.

use crate::connect::Connector;
use crate::failure::Outcome;
use crate::output::Output;
use crate::table::{Align, Table};
use perfmon::linux::verify::{self, Check, Verdict};
use perfmon::text::{self, separated};
use perfmon_abi::extended::Description;
use serde_json::json;
use std::io::{self, Write};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  cpuperf verify         Can this machine's counters be trusted?
  cpuperf verify --json  The same, for a bug report")]
pub struct Args {
    /// Print one JSON object, with all that a bug report needs
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, connector: &Connector) -> Outcome {
    let machine = connector.connect()?.describe()?;
    let checks = verify::run(connector.chooser(), &machine)?;
    Output::stdout().print(|out| match args.json {
        true => writeln!(out, "{}", report(&machine, &checks)),
        false => write_table(out, &checks),
    })?;
    Ok(checks.iter().any(|check| check.verdict == Verdict::Wrong).into())
}

fn report(machine: &Description, checks: &[Check]) -> serde_json::Value {
    let system = rustix::system::uname();
    let cores = machine
        .cores
        .iter()
        .map(|core| json!({"name": core.name, "id": core.id, "cpus": core.cpus}));
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "kernel": system.release().to_string_lossy(),
        "architecture": system.machine().to_string_lossy(),
        "cores": Vec::from_iter(cores),
        "pmus": Vec::from_iter(machine.pmus.iter().map(|pmu| &pmu.name)),
        "smt": machine.smt,
        "checks": checks,
    })
}

fn write_table(out: &mut Output, checks: &[Check]) -> io::Result<()> {
    use Align::{Left, Right};
    let mut table = Table::new([Left, Left, Left, Right, Right, Right, Right, Left]);
    table.heading(["", "check", "verdict", "measured", "expected", "off by", "allowed"]);
    let number = |number: Option<f64>| number.map(|it| separated(it.round())).unwrap_or_default();
    let mut reasons = Vec::new();
    for check in checks {
        let (verdict, remark) = match check.verdict {
            Verdict::Right => ("right", &*check.remark),
            Verdict::Wrong => ("WRONG", &*check.remark),
            Verdict::Measured => ("measured", &*check.remark),
            Verdict::NotCountable => {
                if !reasons.contains(&(check.name, check.remark.clone())) {
                    reasons.push((check.name, check.remark.clone()));
                }
                ("not countable", "")
            }
        };
        let percent = check.error.map(|error| (error * 100.0, check.tolerance.fraction * 100.0));
        table.row([
            check.pmu.clone().unwrap_or_default(),
            check.name.into(),
            verdict.into(),
            number(check.measured),
            number(check.expected),
            percent.map(|(error, _)| format!("{error:+.2}%")).unwrap_or_default(),
            percent.map(|(_, allowed)| format!("{allowed:.0}%")).unwrap_or_default(),
            remark.into(),
        ]);
    }
    table.write(out)?;
    let mut notes = text::by_cause(reasons).into_iter();
    notes.try_for_each(|(names, reason)| out.note(format!("{names}: {reason}.")))
}
