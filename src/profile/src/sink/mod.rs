//! Where named samples go. A sink knows nothing of where they came from.

mod interner;

pub(crate) use interner::{Carrier, Interner};

use crate::model::{
    Branch, Exit, Facts, Frame, Function, Id, Library, MachineCode, Process, Profile, Sample,
    Stack, Thread,
};

/// Takes a recording's entries in order, and numbers each sort from 0. An entry refers only to
/// earlier ones. Nothing here can fail: a sink that does I/O has a call of its own for that.
pub(crate) trait Sink {
    /// The facts so far. [`sample`](Self::sample) counts in them.
    fn facts(&mut self) -> &mut Facts;
    fn process(&mut self, process: &Process) -> Id<Process>;
    /// Adds what was learnt of a process after it was written.
    fn describe_process(&mut self, id: Id<Process>, command_line: &[String], cgroup: &str);
    /// Adds when or how a process ended. What is `None` stays as it was.
    fn end_process(&mut self, id: Id<Process>, time: Option<u64>, exit: Option<Exit>);
    fn thread(&mut self, thread: &Thread) -> Id<Thread>;
    fn library(&mut self, library: &Library) -> Id<Library>;
    fn file(&mut self, path: &str) -> Id<String>;
    fn function(&mut self, function: &Function) -> Id<Function>;
    fn frame(&mut self, frame: &Frame) -> Id<Frame>;
    /// Gives a frame of generated code the function, file and line of `renamed`.
    fn rename(&mut self, frame: Id<Frame>, renamed: &Frame);
    fn stack(&mut self, stack: &Stack) -> Id<Stack>;
    /// `cut_short` is that of its stack, which a sink need not remember.
    fn sample(&mut self, sample: &Sample, weights: &[u64], cut_short: bool);
    fn code(&mut self, code: &MachineCode);
    /// The branches of the latest sample.
    fn branches(&mut self, branches: &[Branch]);
}

impl Sink for Profile {
    fn facts(&mut self) -> &mut Facts {
        &mut self.facts
    }

    fn process(&mut self, process: &Process) -> Id<Process> {
        self.processes.push(process.clone())
    }

    fn describe_process(&mut self, id: Id<Process>, command_line: &[String], cgroup: &str) {
        let process = self.processes.get_mut(id);
        (process.command_line, process.cgroup) = (command_line.into(), cgroup.into());
    }

    fn end_process(&mut self, id: Id<Process>, time: Option<u64>, exit: Option<Exit>) {
        let process = self.processes.get_mut(id);
        (process.ended, process.exit) = (time.or(process.ended), exit.or(process.exit));
    }

    fn thread(&mut self, thread: &Thread) -> Id<Thread> {
        self.threads.push(thread.clone())
    }

    fn library(&mut self, library: &Library) -> Id<Library> {
        self.libraries.push(library.clone())
    }

    fn file(&mut self, path: &str) -> Id<String> {
        self.files.push(path.into())
    }

    fn function(&mut self, function: &Function) -> Id<Function> {
        self.functions.intern(function.clone())
    }

    fn frame(&mut self, frame: &Frame) -> Id<Frame> {
        self.frames.push(*frame)
    }

    fn rename(&mut self, frame: Id<Frame>, &Frame { function, file, line, .. }: &Frame) {
        let frame = self.frames.get_mut(frame);
        *frame = Frame { function, file, line, ..*frame };
    }

    fn stack(&mut self, stack: &Stack) -> Id<Stack> {
        self.stacks.push(*stack)
    }

    fn sample(&mut self, sample: &Sample, weights: &[u64], _: bool) {
        self.add_sample(*sample, weights);
    }

    fn code(&mut self, code: &MachineCode) {
        self.code.push(code.clone());
    }

    fn branches(&mut self, branches: &[Branch]) {
        self.add_branches(branches);
    }
}
