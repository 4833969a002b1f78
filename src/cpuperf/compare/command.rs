//! From commands as they were typed to the words that are run.

use crate::failure::Failure;
use cpuperf_runs::Shell;
use std::ffi::OsString;

/// Words that mean something only to a shell, at the start of a command.
const SHELL_WORDS: [&str; 7] = ["!", ".", ":", "cd", "eval", "exec", "exit"];
/// Commands that only bash has.
const BASH_WORDS: [&str; 12] = [
    "[[",
    "declare",
    "disown",
    "function",
    "let",
    "mapfile",
    "popd",
    "pushd",
    "readarray",
    "shopt",
    "source",
    "typeset",
];
/// Syntax that only bash has. dash rejects some of it and misreads the rest: `a &>f` starts `a` in
/// the background.
const BASH_SYNTAX: [&str; 12] = [
    "&>",
    "|&",
    "<<<",
    "<(",
    ">(",
    "=(",
    "$'",
    "$RANDOM",
    "$SECONDS",
    "$BASH",
    "PIPESTATUS",
    "o pipefail",
];
/// Stands for each character that quoting has made plain text.
const QUOTED: char = '_';

pub struct Command {
    pub text: String,
    pub words: Vec<OsString>,
}

/// The commands, and the shell that they go through. A shell's start would be measured too, so
/// there is none unless some command needs one or the baseline had one. Then all have the same.
pub fn parse(texts: &[String], baseline: Shell) -> Result<(Vec<Command>, Shell), Failure> {
    let shell = texts.iter().map(|text| shell_for(text)).fold(baseline, Shell::max);
    let command = |text: &String| {
        let words = match (shlex::split(text), shell.program()) {
            (Some(words), _) if words.is_empty() => {
                return Err(Failure::usage("a command is empty"))
            }
            (_, Some(shell)) => vec![shell.into(), "-c".into(), text.clone()],
            (Some(words), None) => words,
            (None, None) => {
                return Err(Failure::usage(format!("a quote is not closed in: {text}")))
            }
        };
        Ok(Command { text: text.clone(), words: words.into_iter().map(Into::into).collect() })
    };
    Ok((texts.iter().map(command).collect::<Result<_, _>>()?, shell))
}

/// The shell for a command that is not measured, and so may as well have one.
pub fn shell_for_hook(text: &str) -> &'static str {
    shell_for(text).program().unwrap_or("sh")
}

/// The least shell that runs `text` as it was meant.
fn shell_for(text: &str) -> Shell {
    let text = mask_quoted(text.trim());
    let first = text.split_whitespace().next().unwrap_or_default();
    let is_assignment = first.contains('=') && !first.starts_with(['.', '/']);
    if is_bash(&text) {
        Shell::Bash
    } else if text.contains(|c| "$`|&;<>()*?[~\n".contains(c))
        || SHELL_WORDS.contains(&first)
        || is_assignment
    {
        Shell::Sh
    } else {
        Shell::None
    }
}

fn is_bash(text: &str) -> bool {
    let is_keyword =
        |word: &&str| ["!", "{", "if", "then", "else", "while", "until", "do"].contains(word);
    let mut commands = (text.split([';', '&', '|', '(', '\n']))
        .filter_map(|command| command.split_whitespace().find(|word| !is_keyword(word)));
    let after =
        |mark| text.match_indices(mark).map(|(at, it)| (&text[..at], &text[at + it.len()..]));
    let is_braces = |(before, after): (&str, &str)| {
        let Some((inside, _)) = after.split_once('}') else { return false };
        if before.ends_with('$') {
            // `${a/b/c}`, `${a^^}`, `${a[0]}` and `${a:1}`, but not `${a:-b}` or `${a%b}`.
            let operator = inside.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
            let is_slice = |rest: &str| !rest.starts_with(['-', '=', '?', '+']);
            operator.starts_with(['/', '^', ',', '['])
                || operator.strip_prefix(':').is_some_and(is_slice)
        } else {
            !inside.contains(' ') && (inside.contains(',') || inside.contains(".."))
        }
    };
    let names_a_file =
        |after: &str| !after.trim_start().starts_with(|c: char| c.is_ascii_digit() || c == '-');
    BASH_SYNTAX.iter().any(|syntax| text.contains(syntax))
        || commands.any(|command| BASH_WORDS.contains(&command))
        || after("{").any(is_braces)
        || after("((").any(|(before, _)| !before.ends_with(['$', '(']))
        || after(">&").any(|(_, after)| names_a_file(after))
}

/// `text` with [`QUOTED`] for all that a shell would take literally. In double quotes, that is all
/// but the words that begin with `$` or a backquote.
fn mask_quoted(text: &str) -> String {
    let (mut quote, mut is_expansion, mut characters) = (None, false, text.chars());
    let mut masked = String::new();
    while let Some(character) = characters.next() {
        is_expansion =
            matches!(character, '$' | '`') || (is_expansion && !" \"'".contains(character));
        masked.push(match (quote, character) {
            (Some(open), _) if open == character => quote.take().unwrap_or(character),
            (Some('\''), _) => QUOTED,
            (_, '\\') => characters.next().map_or(character, |_| QUOTED),
            (None, '\'' | '"') => *quote.insert(character),
            (Some(_), _) if !is_expansion => QUOTED,
            _ => character,
        });
    }
    masked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_shell(shell: Shell, texts: &[&str]) {
        texts.iter().for_each(|text| assert_eq!(shell_for(text), shell, "{text}"));
    }

    #[test]
    fn only_syntax_outside_quotes_needs_a_shell() {
        let sh = ["a | b", "a >f", "N=1 a", "a \"$N\"", "a *.c", "exit 3", "a 'b'; c"];
        assert_shell(Shell::Sh, &sh);
        let none = ["a --n=1", "sh -c 'a | $b'", "a \"b;'c\"", r"a \*", "./n=1/a", "a\n"];
        assert_shell(Shell::None, &none);
    }

    #[test]
    fn only_what_dash_lacks_needs_bash() {
        let bash = ["a &>f", "a |& b", "a >& f", "a <<<b", "a <(b)", "a {1..3}", "a x{b,c}"];
        assert_shell(Shell::Bash, &bash);
        let bash = ["if [[ a ]]; then b; fi", "source a", "a \"${b/c/d}\"", "a ${b:1}", "((a++))"];
        assert_shell(Shell::Bash, &bash);
        let sh =
            ["a >f 2>&1", "a & >f", "a $((1+(2)))", "a ${b:-c,d}", "{ a; b, c; }", "a source >f"];
        assert_shell(Shell::Sh, &sh);
        assert_shell(Shell::None, &["a '&>' \"{b,c}\"", "find -exec a {} +", "grep 'a$'"]);
    }
}
