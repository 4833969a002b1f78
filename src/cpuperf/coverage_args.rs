//! perf's options that narrow every event of a run.

use crate::target::NOT_PROCESSES;
use perfmon::gap::{Gap, Kind};
use perfmon::linux::{EventSpec, Modes};

#[derive(clap::Args)]
pub struct CoverageArgs {
    /// Measure user mode alone, as if each event with no mode had :u
    #[arg(long, conflicts_with = "all_kernel")]
    all_user: bool,

    /// Measure the kernel alone, as if each event with no mode had :k
    #[arg(long)]
    all_kernel: bool,

    /// Leave out the threads and children that start during the run
    #[arg(short = 'i', long, conflicts_with_all = NOT_PROCESSES, conflicts_with = "with_children")]
    pub no_inherit: bool,
}

impl CoverageArgs {
    /// The mode that was chosen, if any, and its name.
    fn mode(&self) -> Option<(Modes, &'static str)> {
        let user = self.all_user.then_some((Modes::User, "--all-user leaves out the kernel"));
        user.or(self.all_kernel.then_some((Modes::Kernel, "--all-kernel leaves out user mode")))
    }

    pub fn chooses_mode(&self) -> bool {
        self.mode().is_some()
    }

    /// Gives the chosen mode to those of `events` that have none.
    pub fn narrow(&self, events: &mut [EventSpec]) {
        let Some((mode, _)) = self.mode() else { return };
        events.iter_mut().filter(|it| it.modes == Modes::Allowed).for_each(|it| it.modes = mode);
    }

    /// What is left out. A result outlives the command line that says so.
    pub fn gaps(&self) -> Vec<Gap> {
        let inherited = self
            .no_inherit
            .then_some("-i leaves out the threads and children that began in the run");
        let causes = self.mode().map(|(_, cause)| cause).into_iter().chain(inherited);
        causes.map(|cause| Gap::new(Kind::Caveat).cause(format!("the option {cause}"))).collect()
    }
}
