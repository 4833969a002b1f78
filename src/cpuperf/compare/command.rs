//! From commands as they were typed to the words that are run.

use crate::failure::Failure;
use std::ffi::OsString;

/// Words that mean something only to a shell, at the start of a command.
const SHELL_WORDS: [&str; 7] = ["!", ".", ":", "cd", "eval", "exec", "exit"];

pub struct Command {
    pub text: String,
    pub words: Vec<OsString>,
}

/// The commands, and whether they go through `sh`. A shell's start would be measured too, so there
/// is none unless some command needs it or the baseline had it. Then all have it, and it favours
/// none.
pub fn parse(texts: &[String], baseline_had_shell: bool) -> Result<(Vec<Command>, bool), Failure> {
    let shell = baseline_had_shell || texts.iter().any(|text| needs_shell(text));
    let command = |text: &String| {
        let words = match shlex::split(text) {
            Some(words) if words.is_empty() => return Err(Failure::usage("a command is empty")),
            _ if shell => vec!["sh".into(), "-c".into(), text.clone()],
            Some(words) => words,
            None => return Err(Failure::usage(format!("a quote is not closed in: {text}"))),
        };
        Ok(Command { text: text.clone(), words: words.into_iter().map(Into::into).collect() })
    };
    Ok((texts.iter().map(command).collect::<Result<_, _>>()?, shell))
}

fn needs_shell(text: &str) -> bool {
    let first = text.split_whitespace().next().unwrap_or_default();
    let (mut quote, mut characters) = (None, text.trim().chars());
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => drop(characters.next()),
            (_, '$' | '`') => return true,
            (None, '\'' | '"') => quote = Some(character),
            (None, _) if "|&;<>()*?[~\n".contains(character) => return true,
            _ => {}
        }
    }
    SHELL_WORDS.contains(&first) || (first.contains('=') && !first.starts_with(['.', '/']))
}

#[cfg(test)]
mod tests {
    use super::needs_shell;

    #[test]
    fn only_syntax_outside_quotes_needs_a_shell() {
        for text in ["a | b", "a >f", "N=1 a", "a \"$N\"", "a *.c", "exit 3", "a 'b'; c"] {
            assert!(needs_shell(text), "{text}");
        }
        for text in ["a --n=1", "sh -c 'a | $b'", "a \"b;'c\"", r"a \*", "./n=1/a", "a\n"] {
            assert!(!needs_shell(text), "{text}");
        }
    }
}
