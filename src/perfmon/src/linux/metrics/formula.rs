//! Arithmetic over event names. Spaces separate every token, since names contain `-`.

use std::iter::Peekable;
use std::str::SplitWhitespace;

/// The distinct event names in `formula`, in order.
pub(super) fn events(formula: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for token in formula.split_whitespace() {
        if token.starts_with(char::is_alphabetic) && !names.contains(&token) {
            names.push(token);
        }
    }
    names
}

/// `None` if an event has no value, or a divisor is zero.
pub(super) fn evaluate(formula: &str, value: &dyn Fn(&str) -> Option<f64>) -> Option<f64> {
    let mut reader = Reader { tokens: formula.split_whitespace().peekable(), value };
    reader.sum().filter(|sum| sum.is_finite() && reader.tokens.next().is_none())
}

struct Reader<'a> {
    tokens: Peekable<SplitWhitespace<'a>>,
    value: &'a dyn Fn(&str) -> Option<f64>,
}

impl Reader<'_> {
    fn sum(&mut self) -> Option<f64> {
        let mut sum = self.product()?;
        while let Some(sign) = self.tokens.next_if(|token| matches!(*token, "+" | "-")) {
            sum += if sign == "+" { self.product()? } else { -self.product()? };
        }
        Some(sum)
    }

    fn product(&mut self) -> Option<f64> {
        let mut product = self.operand()?;
        while let Some(sign) = self.tokens.next_if(|token| matches!(*token, "*" | "/")) {
            let operand = self.operand()?;
            product = if sign == "*" { product * operand } else { product / operand };
        }
        Some(product)
    }

    fn operand(&mut self) -> Option<f64> {
        match self.tokens.next()? {
            "(" => self.sum().filter(|_| self.tokens.next() == Some(")")),
            name if name.starts_with(char::is_alphabetic) => (self.value)(name),
            number => number.parse().ok(),
        }
    }
}
