//! Discovery, on the sysfs trees of real machines.

mod arm;
mod names;
mod polled;
mod trees;
mod x86;

use super::{format_cpu_list, Class, Machine, ResolvedEvent, Resolver, Source};
use perfmon_abi::{Refusal, Status};
use std::fs;
use tempfile::TempDir;

/// A made-up machine.
struct Tree(TempDir);

impl Tree {
    fn new(online: &str) -> Self {
        let tree = Self(TempDir::new().unwrap());
        tree.file("sys/devices/system/cpu/online", online);
        tree
    }

    fn file(&self, path: &str, text: &str) -> &Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
        self
    }

    /// Each line of `files` is a path in the PMU's directory, a space, and its content.
    fn pmu(&self, name: &str, perf_type: u32, files: &[&str]) -> &Self {
        let directory = format!("sys/bus/event_source/devices/{name}");
        for line in files.iter().flat_map(|files| files.lines()).filter(|l| !l.trim().is_empty()) {
            let (path, text) = line.trim().split_once(' ').unwrap();
            self.file(&format!("{directory}/{path}"), text);
        }
        self.file(&format!("{directory}/type"), &perf_type.to_string())
    }

    fn resolver(&self) -> Resolver {
        Resolver { machine: Machine::under(self.0.path().into()) }
    }

    fn event(&self, name: &str) -> ResolvedEvent {
        self.resolver().resolve(name).unwrap_or_else(|refusal| panic!("{name}: {refusal}"))
    }

    fn refusal(&self, name: &str) -> Refusal {
        self.resolver().resolve(name).map(|event| panic!("{name}: {event:?}")).unwrap_err()
    }

    /// Checks what each name opens, written as by [`opened`].
    #[track_caller]
    fn opens(&self, cases: &[(&str, &str)]) {
        for (name, expected) in cases {
            assert_eq!(opened(&self.event(name)), *expected, "{name}");
        }
    }

    /// Checks each name's status, and a piece of its message.
    #[track_caller]
    fn refuses(&self, status: Status, cases: &[(&str, &str)]) {
        for (name, piece) in cases {
            let refusal = self.refusal(name);
            assert_eq!(refusal.status, status, "{name}: {refusal}");
            assert!(refusal.to_string().contains(piece), "{name}: {refusal}");
        }
    }
}

/// `TYPE:CONFIG[,CONFIG1..]@CPUS` for each part, with `*` for every CPU.
fn opened(event: &ResolvedEvent) -> String {
    let Source::Perf { parts, .. } = &event.source else { panic!("{event:?} is not perf's") };
    let parts = parts.iter().map(|part| {
        let used = part.config.iter().rposition(|&word| word != 0).unwrap_or(0);
        let words: Vec<_> = part.config[..=used].iter().map(|word| format!("{word:#x}")).collect();
        let cpus = part.cpus.as_deref().map_or("*".into(), format_cpu_list);
        format!("{}:{}@{cpus}", part.perf_type, words.join(","))
    });
    parts.collect::<Vec<_>>().join(" ")
}

fn class(event: &ResolvedEvent) -> Class {
    let Source::Perf { class, .. } = event.source else { panic!("{event:?} is not perf's") };
    class
}
