//! The `module` and `mmap` elements of the symbolizer markup that Fuchsia's logs hold.
//!
//! ```text
//! [00002.668] 01032:01039> {{{module:0:kernel:elf:0bf16acb54de1cee}}}
//! [00002.668] 01032:01039> {{{mmap:0xffffffff10000000:0x1ae1f0:load:0:rx:0xffffffff00000000}}}
//! ```
//!
//! Each process numbers its modules from 0, and processes' lines can be interleaved. So a number
//! belongs to the writer that the start of its line names.

use crate::model::build_id_from_hex;
use std::collections::HashMap;
use std::ops::Range;

/// A program or library, as a log names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Module {
    pub name: String,
    pub build_id: Vec<u8>,
}

/// An executable part of a module in memory.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Mmap {
    /// Its place in [`Log::modules`].
    pub module: usize,
    pub addresses: Range<u64>,
    /// The link address of the first of those.
    pub link_address: u64,
}

#[derive(Default)]
pub(super) struct Log {
    pub modules: Vec<Module>,
    pub mmaps: Vec<Mmap>,
    /// For each writer, the place in `modules` of each of its numbers.
    numbers: HashMap<String, HashMap<u64, usize>>,
    /// How many elements could not be read.
    pub unreadable: u64,
    /// The line of the first of those, and what is wrong with it.
    pub first_problem: Option<(usize, &'static str)>,
}

impl Log {
    /// Adds the elements on the line `number`. One that cannot be read is counted and left out.
    pub fn add_line(&mut self, number: usize, line: &str) {
        let mut parts = line.split("{{{");
        let writer = writer(parts.next().unwrap_or_default());
        for (element, _) in parts.filter_map(|part| part.split_once("}}}")) {
            let added = match element.split_once(':').unwrap_or((element, "")) {
                ("module", fields) => self.add_module(writer, fields),
                ("mmap", fields) => self.add_mmap(writer, fields),
                ("reset", part) if part != "end" => {
                    self.numbers.remove(writer);
                    continue;
                }
                _ => continue,
            };
            if let Err(problem) = added {
                self.unreadable += 1;
                self.first_problem.get_or_insert((number, problem));
            }
        }
    }

    fn add_module(&mut self, writer: &str, fields: &str) -> Result<(), &'static str> {
        const FORM: &str = "a module element is not module:ID:NAME:elf:BUILDID";
        let (id, rest) = fields.split_once(':').unwrap_or((fields, ""));
        let numbers = self.numbers.entry(writer.into()).or_default();
        // Whatever this module is, later mappings are not those of an older one with its number.
        match number(id) {
            Some(id) => _ = numbers.remove(&id),
            None => numbers.clear(),
        }
        // A name such as `<VMO#7=blob:ab12>` has colons of its own.
        let (name, rest) = rest.rsplit_once(":elf:").ok_or(FORM)?;
        let build_id = build_id_from_hex(rest.split(':').next().unwrap_or_default());
        let build_id = build_id.filter(|id| !id.is_empty()).ok_or(FORM)?;
        numbers.insert(number(id).ok_or(FORM)?, self.modules.len());
        self.modules.push(Module { name: name.into(), build_id });
        Ok(())
    }

    fn add_mmap(&mut self, writer: &str, fields: &str) -> Result<(), &'static str> {
        const FORM: &str = "an mmap element is not mmap:START:SIZE:load:ID:FLAGS:ADDRESS";
        let [start, size, "load", id, flags, link_address, ..] =
            Vec::from_iter(fields.split(':'))[..]
        else {
            return Err(FORM);
        };
        let [Some(start), Some(size), Some(id), Some(link_address)] =
            [start, size, id, link_address].map(number)
        else {
            return Err(FORM);
        };
        // A log may begin in the middle of a list, and then the module is unknown.
        let module = self.numbers.get(writer).and_then(|numbers| numbers.get(&id));
        if let Some(&module) = module.filter(|_| flags.contains(['x', 'X'])) {
            let addresses =
                start..start.checked_add(size).ok_or("an mmap element ends past 2^64")?;
            self.mmaps.push(Mmap { module, addresses, link_address });
        }
        Ok(())
    }
}

/// What is ahead of a line's markup, less the date and time that begin it.
fn writer(prefix: &str) -> &str {
    // `70:71` is a process and a thread, and must stay.
    let is_time = |text: &str| {
        text.chars().all(|it| it.is_ascii_digit() || "-:.,TZ+ ".contains(it))
            && (text.contains('.') || text.matches([':', '-']).count() >= 2)
    };
    let mut rest = prefix.trim_start_matches([' ', '\t', '\u{feff}']);
    if let Some((time, after)) = rest.strip_prefix('[').and_then(|it| it.split_once(']')) {
        return if is_time(time) { after } else { rest }.trim();
    }
    while let Some((word, after)) = rest.split_once(' ').filter(|(word, _)| is_time(word)) {
        rest = after.trim_start();
        // Only a date is followed by a time.
        if word.contains([':', '.']) {
            break;
        }
    }
    rest.trim()
}

/// As C writes it: hexadecimal after `0x`, octal after `0`, and otherwise decimal.
fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => u64::from_str_radix(text, if text.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn placed(text: &str) -> Vec<(String, u64)> {
        let mut log = Log::default();
        text.lines().for_each(|line| log.add_line(1, line));
        log.mmaps
            .iter()
            .map(|it| (log.modules[it.module].name.clone(), it.addresses.start))
            .collect()
    }

    #[test]
    fn interleaved_processes_keep_their_own_numbers() {
        let log = "[1.001][10][11] INFO: {{{reset:begin}}}{{{module:0:<VMO#7=blob:a>:elf:0a}}}
            [1.002][20][21] INFO: {{{module:0x0:other:elf:0B}}}
            [1.003][10][11] INFO: {{{mmap:0x1000:0x10:load:0:rx:0}}} {{{mmap:0x2000:16:load:0:rw:0x1000}}}
            [1.004][20][21] INFO: {{{mmap:0x5000:0x10:load:0:RX:0}}} {{{bt:0:0x5004}}}
            [1.005][20][21] INFO: {{{reset}}} {{{mmap:0x7000:0x10:load:0:rx:0}}}";
        assert_eq!(placed(log), [("<VMO#7=blob:a>".into(), 0x1000), ("other".into(), 0x5000)]);
    }

    #[test]
    fn a_mapping_never_gets_another_writers_module() {
        let times =
            ["[1.00#]", "[2025-03-01T10:00:00.00#Z]", "12:00:0# ", "2025-03-01 10:00:0#.5 "];
        let elements = [
            "20:21 {{{module:0:b:elf:0b}}}",
            "10:11 {{{module:0:a:elf:0a}}}",
            "20:21 {{{mmap:0x1000:16:load:0:rx:0}}}",
        ];
        for time in times {
            let line = |it: usize| time.replace('#', &it.to_string()) + elements[it];
            assert_eq!(placed(&[0, 1, 2].map(line).join("\n")), [("b".into(), 0x1000)], "{time}");
            assert_eq!(placed(&[1, 2].map(line).join("\n")), [], "{time}");
        }
    }

    #[test]
    fn a_broken_element_is_counted_and_ends_its_number() {
        let mut log = Log::default();
        let lines = [
            "{{{module:0:a:elf:0a}}}",
            "{{{module:0:noid:elf:}}}",
            "{{{mmap:0x1000:16:load:0:rx:0}}}",
            "{{{mmap:0x10:1:load:0}}}",
        ];
        (1..).zip(lines).for_each(|(number, line)| log.add_line(number, line));
        assert_eq!((log.mmaps.len(), log.unreadable, log.first_problem.unwrap().0), (0, 2, 2));
    }
}
