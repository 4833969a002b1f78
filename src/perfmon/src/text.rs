//! Keeps other people's text (thread names, symbols, paths) from acting on whatever shows it.

use std::borrow::Cow;

/// `text` on one line, with whatever a terminal would obey written as an escape such as `\u{1b}`.
pub fn for_terminal(text: &str) -> Cow<'_, str> {
    // Besides the controls: line separators, and the marks that reorder the text around them.
    let acts = |c: char| {
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(acts) {
        return text.into();
    }
    let mut shown = String::new();
    for c in text.chars() {
        if acts(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown.into()
}

/// `text` as [`for_terminal`] gives it, with a `'` in front if a spreadsheet would take it for a
/// formula. It is for text cells, not numbers, and leaves quoting to the CSV writer.
pub fn for_csv(text: &str) -> Cow<'_, str> {
    let text = for_terminal(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}").into()
    } else {
        text
    }
}

/// A number with commas between its thousands, in every locale: `separated(format!("{x:.2}"))`.
pub fn separated(number: impl ToString) -> String {
    let mut text = number.to_string();
    let first = text.find(|c: char| c.is_ascii_digit()).unwrap_or(0);
    let mut end = first + text[first..].bytes().take_while(u8::is_ascii_digit).count();
    while end > first + 3 {
        end -= 3;
        text.insert(end, ',');
    }
    text
}

/// A share from 0 to 1, such as `12.5%`. Rounding never makes it none or all.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        percent if percent > 0.0 && percent < 0.05 => "<0.1%".into(),
        99.95..100.0 => ">99.9%".into(),
        percent => format!("{percent:.1}%"),
    }
}

/// Each distinct cause, in order of first appearance, after a list of the labels that have it.
pub fn by_cause<'a>(causes: impl IntoIterator<Item = (&'a str, String)>) -> Vec<(String, String)> {
    let mut groups: Vec<(Vec<&str>, String)> = Vec::new();
    for (label, cause) in causes {
        match groups.iter_mut().find(|(_, known)| *known == cause) {
            Some((labels, _)) if labels.contains(&label) => {}
            Some((labels, _)) => labels.push(label),
            None => groups.push((vec![label], cause)),
        }
    }
    let listed = |labels: Vec<&str>| match labels.len() {
        ..=8 => labels.join(", "),
        count => format!("{} and {} more", labels[..3].join(", "), count - 3),
    };
    groups.into_iter().map(|(labels, cause)| (listed(labels), cause)).collect()
}

/// `lead a, b: cause` for each cause that [`by_cause`] gives.
pub fn lines_by_cause<'a>(
    lead: &str,
    causes: impl IntoIterator<Item = (&'a str, String)>,
) -> Vec<String> {
    let line = |(labels, cause)| format!("{lead} {labels}: {cause}");
    by_cause(causes).into_iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_become_visible_and_other_text_stays() {
        assert_eq!(for_terminal("a\x1b[2J\n\u{9b}\u{202e}"), r"a\u{1b}[2J\n\u{9b}\u{202e}");
        assert_eq!(for_terminal("größe<'a> \"名\""), "größe<'a> \"名\"");
    }

    #[test]
    fn formulas_become_text() {
        assert_eq!(for_csv("=1+1"), "'=1+1");
        assert_eq!(for_csv(" @SUM(A1)"), "' @SUM(A1)");
        assert_eq!(for_csv("\t=1"), r"\t=1");
        assert_eq!(for_csv("page-faults"), "page-faults");
    }

    #[test]
    fn thousands_are_separated() {
        assert_eq!(separated(999), "999");
        assert_eq!(separated(-100_000), "-100,000");
        assert_eq!(separated("1234.5678"), "1,234.5678");
        assert_eq!(separated(u64::MAX), "18,446,744,073,709,551,615");
    }
}
