//! The words of a formula.

/// Intel's longest has about 20 KiB.
const MAX_FORMULA_BYTES: usize = 256 << 10;

const SIGNS: [&str; 13] = ["<", ">", "+", "-", "*", "/", "%", "&", "|", "^", "(", ")", ","];

/// Whose formula it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Syntax {
    /// Ours, where a `-` between letters is part of a name.
    Builtin,
    /// A file's, where such a `-` is written `\-`.
    Vendor,
}

#[derive(Debug)]
pub(super) enum Token {
    Number(f64),
    Name(String),
    /// An operator, a bracket, `if` or `else`.
    Sign(&'static str),
}

/// The error completes "its formula ...".
pub(super) fn tokens(text: &str, syntax: Syntax) -> Result<Vec<Token>, String> {
    if text.len() > MAX_FORMULA_BYTES {
        return Err(format!("is longer than {} KiB", MAX_FORMULA_BYTES >> 10));
    }
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let (token, after) = match SIGNS.iter().find(|sign| sign.starts_with(first)) {
            // Intel writes `> =`.
            Some(&sign) => match (sign, rest[1..].trim_start().strip_prefix('=')) {
                ("<", Some(after)) => (Token::Sign("<="), after),
                (">", Some(after)) => (Token::Sign(">="), after),
                _ => (Token::Sign(sign), &rest[1..]),
            },
            None if first.is_ascii_digit() || first == '.' => number(rest)?,
            None if first.is_ascii_alphabetic() || "_#".contains(first) => name(rest, syntax),
            None => return Err(format!("has a `{first}`")),
        };
        tokens.push(token);
        rest = after.trim_start();
    }
    Ok(tokens)
}

fn number(text: &str) -> Result<(Token, &str), String> {
    let mut previous = ' ';
    let end = text.find(|c: char| {
        let in_exponent = "eE".contains(std::mem::replace(&mut previous, c)) && "+-".contains(c);
        !(c.is_ascii_alphanumeric() || c == '.' || in_exponent && !text.starts_with("0x"))
    });
    let (word, rest) = text.split_at(end.unwrap_or(text.len()));
    let number = match word.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok().map(|number| number as f64),
        None => word.parse().ok().filter(|number: &f64| number.is_finite()),
    };
    Ok((Token::Number(number.ok_or_else(|| format!("has `{word}`, which is no number"))?), rest))
}

fn name(text: &str, syntax: Syntax) -> (Token, &str) {
    let (mut name, mut chars) = (String::new(), text.chars());
    let rest = loop {
        let rest = chars.as_str();
        match chars.next() {
            Some('\\') => name.extend(chars.next()),
            Some('-') if syntax == Syntax::Builtin => name.push('-'),
            Some(c) if c.is_ascii_alphanumeric() || "_#.:@".contains(c) => name.push(c),
            _ => break rest,
        }
    };
    let keyword = ["if", "else"].into_iter().find(|keyword| *keyword == name);
    (keyword.map_or(Token::Name(name), Token::Sign), rest)
}
