//! Takes frames that the user did not write out of a recording's stacks. Every sample stays.

use super::{Frame, FrameKind, Id, Profile, Stack, Table};
use crate::runtime::Runtime;
use perfmon::gap::{Gap, Kind};

/// Parts of the paths of the standard libraries of Rust, C and C++, and Go.
const STANDARD_SOURCES: [&str; 7] = [
    "/rustc/",
    "/rustlib/src/",
    "/usr/include/",
    "/include/c++/",
    "/lib/gcc/",
    "/lib/clang/",
    "/go/src/runtime/",
];
/// How V8's own code begins in a perf map or a jitdump.
const V8_STUBS: [&str; 3] = ["Builtin:", "BytecodeHandler:", "Stub:"];

pub(crate) fn is_standard_source(path: &str) -> bool {
    STANDARD_SOURCES.iter().any(|part| path.contains(part))
}

impl Profile {
    /// Gives the time of an interpreter to the nearest Python, JavaScript or Java function, by
    /// removing the interpreter's frames below one. Other libraries stay. A gap says so.
    pub fn hide_runtime_frames(&mut self) {
        let runtimes =
            Vec::from_iter(self.libraries.iter().map(|(_, it)| Runtime::of_file(it.path.as_ref())));
        if runtimes.iter().all(Option::is_none) {
            return;
        }
        let hid = self.retain_frames(|profile, frame, is_in_script| {
            let function = &profile.functions[frame.function];
            let name = &*function.name;
            let is_runtime = match runtimes[function.library.index()] {
                // Node's program also holds libraries such as OpenSSL and zlib.
                Some(Runtime::Node) => {
                    name.contains("v8::") || name.starts_with("Builtins_") || name.contains("+0x")
                }
                Some(_) => true,
                None => V8_STUBS.iter().any(|stub| name.starts_with(stub)),
            };
            let is_java_method = name.contains('.') && name.ends_with(')');
            let is_script =
                frame.kind == FrameKind::Generated && (frame.file.is_some() || is_java_method);
            (!(is_in_script && is_runtime), is_in_script || is_script)
        });
        if hid {
            self.facts.add_gap(Gap::new(Kind::RuntimeHidden));
        }
    }

    /// Gives the cost of a standard library's inlined code to the line that it was inlined into, if
    /// that is the user's own.
    pub fn hide_standard_inlines(&mut self) {
        let standard = Vec::from_iter(self.files.iter().map(|(_, path)| is_standard_source(path)));
        self.retain_frames(|_, frame, is_in_own| {
            let is_standard = frame.file.map(|file| standard[file.index()]);
            let is_in_own = is_in_own && frame.inlined;
            (!(is_in_own && is_standard == Some(true)), is_in_own || is_standard == Some(false))
        });
    }

    /// `judge` gets each frame with what it said of the caller, and says whether to keep the frame,
    /// and what to pass on. An outermost frame is always kept. Returns whether any was removed.
    fn retain_frames(&mut self, judge: impl Fn(&Self, &Frame, bool) -> (bool, bool)) -> bool {
        let (mut passed, mut is_kept) = (Vec::new(), Vec::new());
        for (_, stack) in self.stacks.iter() {
            let from_caller = stack.caller.is_some_and(|caller| passed[caller.index()]);
            let (keeps, passes) = judge(self, &self.frames[stack.frame], from_caller);
            is_kept.push(keeps || stack.caller.is_none());
            passed.push(passes);
        }
        let removes_any = is_kept.contains(&false);
        if removes_any {
            self.replace_frames(|id, frame| is_kept[id.index()].then_some(frame));
        }
        removes_any
    }

    /// Rebuilds the stacks. `replace` gets each stack and its innermost frame, and gives the frames
    /// to put in its place, outermost first: at least one for an outermost frame.
    pub(crate) fn replace_frames<Frames: IntoIterator<Item = Id<Frame>>>(
        &mut self,
        replace: impl Fn(Id<Stack>, Id<Frame>) -> Frames,
    ) {
        let (mut stacks, mut new) = (Table::default(), Vec::<Id<Stack>>::new());
        for (id, &Stack { caller, frame, cut_short }) in self.stacks.iter() {
            let caller = caller.map(|caller| new[caller.index()]);
            let stack = (replace(id, frame).into_iter()).fold(caller, |caller, frame| {
                Some(stacks.intern(Stack { caller, frame, cut_short }))
            });
            new.push(stack.expect("an outermost frame is replaced by some"));
        }
        self.samples.iter_mut().for_each(|sample| sample.stack = new[sample.stack.index()]);
        self.stacks = stacks;
    }
}

#[cfg(test)]
mod tests {
    use super::super::*;

    /// One sample with these frames, outermost first: name, library, file and whether it is inlined.
    fn profile(frames: &[(&str, &str, Option<&str>, bool)]) -> Profile {
        let mut profile = Profile::default();
        profile.facts.events.push(Event::new("cpu-clock", "ns", Attribution::Sampled));
        let frames = Vec::from_iter(frames.iter().map(|&(name, path, file, inlined)| {
            let library = profile.libraries.intern(Library::new(path));
            let function = profile.functions.intern(Function::new(name, library));
            let file = file.map(|file| profile.files.intern(file.into()));
            let kind = if path == Library::JIT { FrameKind::Generated } else { FrameKind::Native };
            profile.frames.push(Frame { file, inlined, kind, ..Frame::new(function) })
        }));
        let stack = profile.intern_stack(frames, false);
        let thread = profile.threads.push(Thread::new(1, 1, "a", "a"));
        profile.add_sample(Sample::new(0, 0, thread, stack), &[1]);
        profile
    }

    fn innermost_first(profile: &Profile) -> Vec<&str> {
        let frames = profile.frames_of(profile.samples[0].stack);
        frames.map(|frame| &*profile.functions[profile.frames[frame].function].name).collect()
    }

    #[test]
    fn an_interpreter_is_hidden_below_a_script_and_other_libraries_are_not() {
        let python = |name| (name, "/bin/python3.12", None, false);
        let script = ("f (a.py)", Library::JIT, Some("a.py"), false);
        let zlib = ("deflate", "/lib/libz.so", None, false);
        let mut profile = profile(&[python("main"), script, python("eval"), zlib, python("alloc")]);
        profile.hide_runtime_frames();
        assert_eq!(innermost_first(&profile), ["deflate", "f (a.py)", "main"]);
    }

    #[test]
    fn standard_code_is_hidden_only_where_it_is_inlined_into_the_users() {
        let standard = |name, inlined| (name, "app", Some("/rustc/1/library/a.rs"), inlined);
        let own = ("work", "app", Some("/home/a.rs"), false);
        let frames = [own, standard("next", true), standard("sort", false), standard("swap", true)];
        let mut profile = profile(&frames);
        profile.hide_standard_inlines();
        assert_eq!(innermost_first(&profile), ["swap", "sort", "work"]);
    }
}
