//! The tables as GitHub's Markdown, for a pull request.

use super::explain::Explanation;
use super::human;
use crate::output::Output;
use cpuperf_runs::Section;
use perfmon::text;
use std::io::{self, Write};

pub fn write(
    sections: &[Section],
    explanations: &[Explanation],
    notes: &[String],
    out: &mut Output,
) -> io::Result<()> {
    writeln!(
        out,
        "| Command | Measure | Centre | Spread | Range | Change | 95% interval | Verdict |"
    )?;
    writeln!(out, "|---|---|--:|--:|--:|--:|---|---|")?;
    for section in sections {
        let mut command = format!("{} ({})", code(&section.results.command), human::runs(section));
        for row in &section.rows {
            let cells = human::cells(row);
            let mut texts = Vec::from_iter(cells.iter().map(|cell| plain(cell.text().trim())));
            if row.known_change().is_some_and(|change| change.is_significant()) {
                texts[4] = format!("**{}**", texts[4]);
            }
            texts.resize(7, String::new());
            writeln!(out, "| {} | {} |", std::mem::take(&mut command), texts.join(" | "))?;
        }
    }
    for explanation in explanations {
        let command = code(&sections[explanation.section].results.command);
        writeln!(out, "\n{command}: {}\n", plain(&human::explanation_title(explanation)))?;
        if !explanation.functions.is_empty() {
            writeln!(
                out,
                "| Before | After | Change | Library | Function |\n|--:|--:|--:|---|---|"
            )?;
        }
        for function in &explanation.functions {
            let amounts = human::amounts(function, &explanation.unit).map(|it| plain(&it));
            let names = [&function.library, &function.name].map(|it| code(it));
            writeln!(out, "| {} | {} |", amounts.join(" | "), names.join(" | "))?;
        }
    }
    writeln!(out, "{}", if notes.is_empty() { "" } else { "\nNotes:\n" })?;
    notes.iter().try_for_each(|note| writeln!(out, "- {}", plain(note)))
}

/// `words` as a code span that is safe in a table's cell.
fn code(words: &str) -> String {
    let words = text::for_terminal(words).replace('|', "\\|");
    let longest_run = words.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{space}{words}{space}{fence}")
}

/// `words` with nothing that Markdown or HTML would act on.
fn plain(words: &str) -> String {
    let escaped = |it: char| "\\`*_[]<>|&~$".contains(it).then_some('\\').into_iter().chain([it]);
    text::for_terminal(words).chars().flat_map(escaped).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_users_text_stays_in_its_cell() {
        assert_eq!(super::code("a | b `c`"), "`` a \\| b `c` ``");
        assert_eq!(super::plain("<b>|*"), r"\<b\>\|\*");
    }
}
