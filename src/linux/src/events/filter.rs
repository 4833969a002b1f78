//! A tracepoint's filter. The kernel parses it, but says only that a bad one is invalid.

use super::terms::invalid;
use perfmon_abi::{suggest, Refusal};
use std::ffi::CString;

/// Parts a tracepoint's name from its filter, as in `sched:sched_switch if prev_pid == 0`.
pub const FILTER_SEPARATOR: &str = " if ";

/// What the kernel lets any tracepoint's filter use, besides the fields of its format.
const GENERIC_FIELDS: [&str; 5] = ["cpu", "CPU", "common_cpu", "comm", "COMM"];

/// `filter` as the kernel takes it, if it uses only fields that are in tracefs's `format`.
pub(super) fn checked(filter: &str, tracepoint: &str, format: &str) -> Result<CString, Refusal> {
    let fields = fields(format);
    let is_known = |name: &&str| fields.contains(name) || GENERIC_FIELDS.contains(name);
    if let Some(unknown) = fields_used(filter).into_iter().find(|name| !is_known(name)) {
        let nearest = suggest::nearest(unknown, &fields).map(|it| format!("did you mean `{it}`? "));
        let fix = format!("{}its fields are {}", nearest.unwrap_or_default(), fields.join(", "));
        return Err(invalid(format!("{tracepoint} has no field `{unknown}`"), fix));
    }
    CString::new(filter).map_err(|_| rejected(filter))
}

/// The refusal of a filter that the kernel cannot parse.
pub(crate) fn rejected(filter: &str) -> Refusal {
    invalid(
        format!("the kernel rejects the filter `{filter}`"),
        "compare numbers with == != < <= > >= &, and text with == != ~; join with && and ||",
    )
}

/// Each line of a field reads as `field:char comm[16]; offset:8; ...`.
fn fields(format: &str) -> Vec<&str> {
    let lines = format.lines().filter_map(|line| line.trim().strip_prefix("field:"));
    let names = lines.filter_map(|line| {
        let declaration = line.split(';').next()?;
        let array = declaration.strip_suffix(']').and_then(|it| it.rsplit_once('['));
        array.map_or(declaration, |(start, _)| start).rsplit([' ', '*']).next()
    });
    names.collect()
}

/// The word that begins each comparison.
fn fields_used(filter: &str) -> Vec<&str> {
    let (mut starts, mut quote) = (vec![filter], None);
    for (at, character) in filter.char_indices() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (None, '"' | '\'') => quote = Some(character),
            (None, _) if ["&&", "||"].iter().any(|it| filter[at..].starts_with(it)) => {
                starts.push(&filter[at + 2..]);
            }
            _ => {}
        }
    }
    let starts = starts.iter().map(|it| it.trim_start_matches([' ', '\t', '\n', '(', '!']));
    let words = starts.filter_map(|it| it.split(|c: char| !c.is_alphanumeric() && c != '_').next());
    words.filter(|word| !word.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT: &str = "name: t\nformat:\n\tfield:int common_pid;\toffset:4;\n\n\
        \tfield:char prev_comm[16];\toffset:8;\n\tfield:__data_loc char[] name;\toffset:24;\n\
        \tfield:const char * buf;\toffset:32;\n\tfield:u8 addr[sizeof(struct in6)];\toffset:40;\n";

    #[test]
    fn an_unknown_field_lists_the_real_ones() {
        let refusal = checked("buf != 0 && !(nmae == 1)", "a:t", FORMAT).unwrap_err();
        assert_eq!(refusal.cause, "a:t has no field `nmae`");
        let fix = "did you mean `name`? its fields are common_pid, prev_comm, name, buf, addr";
        assert_eq!(refusal.fix, fix);
    }

    #[test]
    fn values_are_not_taken_for_fields() {
        let filter = r#"(name == "a && b" || prev_comm ~ sh*) && buf.ustring == 'c||d' && CPU & 1"#;
        assert!(checked(filter, "a:t", FORMAT).is_ok());
    }
}
