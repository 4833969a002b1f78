//! The counts of threads that have ended, when a job is split by thread.
//!
//! When a thread exits, each of its counters on each CPU writes a record. A hardware counter's is
//! held until that of [`Role::TimeOnCpu`] arrives, which gives its true time enabled.

use crate::perf::open::group::Group;
use crate::perf::plan::group_spec::{Multiplexing, Role};
use crate::perf::plan::job::Job;
use crate::perf::sys::attr::Site;
use crate::perf::sys::records::Totals;
use perfmon_abi::buffer::Reading;
use std::collections::HashMap;

pub struct ExitCounts {
    /// How many reports are held together for a thread that descends from each site.
    expected: HashMap<Site, usize>,
    held: HashMap<(Site, u32), Vec<(Role, Totals)>>,
}

impl ExitCounts {
    pub fn new(groups: &[Group]) -> Self {
        let mut expected = HashMap::new();
        for group in groups.iter().filter(|group| is_held(group.role(), group.spec.multiplexing)) {
            *expected.entry(group.site).or_default() += group.spec.members.len();
        }
        Self { expected, held: HashMap::new() }
    }

    /// Takes the report of a counter at `site` on thread `tid`, and gives the readings that are
    /// now complete.
    pub fn add(
        &mut self,
        job: &Job,
        (site, tid): (Site, u32),
        multiplexing: Multiplexing,
        report: (Role, Totals),
    ) -> Vec<Reading> {
        let mut reports = vec![report];
        if is_held(report.0, multiplexing) {
            reports.extend(self.held.remove(&(site, tid)).unwrap_or_default());
            if Some(&reports.len()) != self.expected.get(&site) {
                self.held.insert((site, tid), reports);
                return Vec::new();
            }
        }
        let reference = reports.iter().find(|(role, _)| *role == Role::TimeOnCpu);
        let stay = reference.map_or(0, |(_, totals)| totals.running);
        let reading = |&(role, Totals { value, running, .. }): &(Role, Totals)| {
            let Role::Count { event, part } = role else { return None };
            let (event, ancestor, enabled) =
                (job.events[event].id, site.thread?, running.max(stay));
            let exited_thread = tid;
            // Most threads never visit most CPUs.
            (enabled > 0 || value > 0).then_some(Reading {
                event,
                part,
                on_cpu: false,
                family: ancestor,
                exited_thread,
                value,
                enabled,
                running,
            })
        };
        reports.iter().filter_map(reading).collect()
    }
}

fn is_held(role: Role, multiplexing: Multiplexing) -> bool {
    role == Role::TimeOnCpu || multiplexing == Multiplexing::PerCpu
}
