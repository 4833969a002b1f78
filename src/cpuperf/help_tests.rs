//! Each command's `--help` ends with two or three examples, which the parser takes.

use crate::Cli;
use clap::{error::ErrorKind, CommandFactory, Parser};

/// The lines below `Examples:` in the help of `command`, which is `cpuperf` and perhaps a name.
fn examples(command: &str) -> Vec<String> {
    let words = command.split(' ').chain(["--help"]);
    let help = Cli::command().term_width(100).try_get_matches_from(words).unwrap_err();
    assert_eq!(help.kind(), ErrorKind::DisplayHelp, "{command}");
    let help = help.to_string();
    let (_, lines) = help.split_once("\nExamples:\n").unwrap_or_default();
    lines.lines().map(str::to_owned).collect()
}

/// The words that an example gives cpuperf. Two spaces begin its remark.
fn arguments(example: &str) -> Vec<String> {
    let typed = example.trim_start().split("  ").next().unwrap();
    let words = shlex::split(typed).unwrap().into_iter();
    (words.skip_while(|word| word == "sudo" || word.contains('=')))
        .take_while(|word| word != "|" && word != ">")
        .collect()
}

#[test]
fn each_help_ends_with_examples_that_parse() {
    let cli = Cli::command();
    let named = cli.get_subcommands().map(|command| format!("cpuperf {}", command.get_name()));
    for command in named.chain(["cpuperf".to_owned()]) {
        let examples = examples(&command);
        assert!(matches!(examples.len(), 2 | 3), "{command} has the examples {examples:#?}");
        for example in examples {
            let arguments = arguments(&example);
            assert!(arguments.join(" ").starts_with(&command), "{command} has {example:?}");
            if let Err(error) = Cli::try_parse_from(arguments) {
                panic!("{example}\n{error}");
            }
        }
    }
}
