//! The counts of threads that have ended, when a job is split by thread.
//!
//! Each of a thread's counters, on each CPU, reports by itself. A hardware counter's report is held
//! until the reference's has come too, which says for how long the thread was there to be counted.

use super::attr::Site;
use super::blueprint::{Role, Sharing};
use super::group::Group;
use super::job::Job;
use super::parse::Totals;
use perfmon_abi::buffer::Reading;
use std::collections::HashMap;

pub struct FinalCounts {
    /// How many reports are held together for a thread that descends from each site.
    expected: HashMap<Site, usize>,
    held: HashMap<(Site, u32), Vec<(Role, Totals)>>,
}

impl FinalCounts {
    pub fn new(groups: &[Group]) -> Self {
        let mut expected = HashMap::new();
        for group in groups.iter().filter(|group| is_held(group.role(), group.blueprint.sharing)) {
            *expected.entry(group.site).or_default() += group.blueprint.members.len();
        }
        Self { expected, held: HashMap::new() }
    }

    /// Takes the report of a counter at `site` on thread `tid`, and gives the readings that are
    /// now complete.
    pub fn add(
        &mut self,
        job: &Job,
        (site, tid): (Site, u32),
        sharing: Sharing,
        report: (Role, Totals),
    ) -> Vec<Reading> {
        let mut reports = vec![report];
        if is_held(report.0, sharing) {
            reports.extend(self.held.remove(&(site, tid)).unwrap_or_default());
            if Some(&reports.len()) != self.expected.get(&site) {
                self.held.insert((site, tid), reports);
                return Vec::new();
            }
        }
        let reference = reports.iter().find(|(role, _)| *role == Role::Reference);
        let stay = reference.map_or(0, |(_, totals)| totals.running);
        let reading = |&(role, Totals { value, running, .. }): &(Role, Totals)| {
            let Role::Count { event, part } = role else { return None };
            let (event, family, enabled) = (job.events[event].id, site.thread?, running.max(stay));
            let exited_thread = tid;
            // Most threads never visit most CPUs.
            (enabled > 0 || value > 0).then_some(Reading {
                event,
                part,
                on_cpu: false,
                family,
                exited_thread,
                value,
                enabled,
                running,
            })
        };
        reports.iter().filter_map(reading).collect()
    }
}

fn is_held(role: Role, sharing: Sharing) -> bool {
    role == Role::Reference || sharing == Sharing::PerCpu
}
