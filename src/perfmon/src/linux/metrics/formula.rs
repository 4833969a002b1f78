//! Formulas, in the language that perf's, Intel's and Arm's files share.
//!
//! A formula is parsed, then *bound*: each name becomes a number, a count or another formula, and a
//! condition that depends on no count chooses its branch. So only the events that the chosen
//! branches need are counted.

use super::tokens::{tokens, Syntax, Token};
use perfmon_abi::{Refusal, Status};

/// The deepest nesting of one formula. Intel's reach about 30.
const MAX_NESTING: usize = 100;
/// The deepest nesting of a formula with those that it names. This also ends a circle.
const MAX_DEPTH: usize = 300;

/// Operators by precedence, loosest first.
const LEVELS: [&[&str]; 6] =
    [&["|"], &["^"], &["&"], &["<", ">", "<=", ">="], &["+", "-"], &["*", "/", "%"]];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Formula {
    Number(f64),
    /// An event, a constant or another metric, until it is bound.
    Name(String),
    /// The count of the event with this number.
    Input(usize),
    /// The length of the measurement.
    Seconds,
    /// Operands of one precedence, from left to right.
    Chain(Box<Formula>, Vec<(&'static str, Formula)>),
    /// A condition, the value if it holds, and the value if not.
    If(Box<[Formula; 3]>),
    Call(String, Vec<Formula>),
}

// No number in a formula is NaN.
impl Eq for Formula {}

/// What the names in a formula stand for.
pub(crate) trait Names {
    /// A bound formula. `depth` is for binding one that `name` refers to.
    fn value(&mut self, name: &str, depth: usize) -> Result<Formula, Refusal>;

    /// The value of a function that asks about the machine, such as `has_event`.
    fn ask(&mut self, function: &str, _argument: &str) -> Result<f64, Refusal> {
        Err(unusable(format!("its formula calls `{function}`, which is unknown")))
    }

    /// Notes that the formula passed through `estimate(...)`.
    fn note_estimate(&mut self) {}
}

pub(crate) fn unusable(cause: impl Into<String>) -> Refusal {
    Refusal::new(Status::NOT_SUPPORTED, cause)
}

impl Formula {
    pub fn parse(text: &str, syntax: Syntax) -> Result<Self, Refusal> {
        let mut tokens = tokens(text, syntax).map_err(malformed)?;
        tokens.reverse();
        let mut parser = Parser { tokens, nesting: 0 };
        let formula = parser.conditional().map_err(malformed)?;
        parser.tokens.last().map_or(Ok(formula), |extra| Err(malformed(misplaced(Some(extra)))))
    }

    pub fn bind(&self, names: &mut dyn Names, depth: usize) -> Result<Self, Refusal> {
        if depth > MAX_DEPTH {
            return Err(unusable("its formula refers to itself, or nests too deeply"));
        }
        let depth = depth + 1;
        Ok(match self {
            Self::Name(name) => names.value(name, depth)?,
            Self::Chain(first, rest) => {
                let first = first.bind(names, depth)?;
                let rest =
                    rest.iter().map(|(sign, operand)| Ok((*sign, operand.bind(names, depth)?)));
                Self::Chain(first.into(), rest.collect::<Result<_, Refusal>>()?)
            }
            Self::If(parts) => {
                let [condition, yes, no] = &**parts;
                let condition = condition.bind(names, depth)?;
                match condition.evaluate(&|_| None, None) {
                    Some(0.0) => no.bind(names, depth)?,
                    Some(_) => yes.bind(names, depth)?,
                    None => Self::If(
                        [condition, yes.bind(names, depth)?, no.bind(names, depth)?].into(),
                    ),
                }
            }
            Self::Call(function, arguments) => match (&**function, &arguments[..]) {
                ("min" | "max" | "d_ratio", [a, b]) => {
                    Self::Call(function.clone(), vec![a.bind(names, depth)?, b.bind(names, depth)?])
                }
                ("estimate", [value]) => {
                    names.note_estimate();
                    value.bind(names, depth)?
                }
                (_, [Self::Name(name)]) => Self::Number(names.ask(function, name)?),
                (_, &[Self::Number(id)]) => {
                    Self::Number(names.ask(function, &format!("{:#x}", id as u64))?)
                }
                _ => {
                    return Err(unusable(format!(
                        "its formula calls `{function}` in an unknown way"
                    )))
                }
            },
            bound => bound.clone(),
        })
    }

    /// `None` if a count that it needs is missing, or a divisor is zero.
    pub fn evaluate(
        &self,
        input: &dyn Fn(usize) -> Option<f64>,
        seconds: Option<f64>,
    ) -> Option<f64> {
        let of = |formula: &Self| formula.evaluate(input, seconds);
        let value = match self {
            Self::Number(number) => *number,
            Self::Name(_) => return None,
            Self::Input(number) => input(*number)?,
            Self::Seconds => seconds?,
            Self::Chain(first, rest) => rest
                .iter()
                .try_fold(of(first)?, |left, (sign, right)| apply(sign, left, of(right)?))?,
            Self::If(parts) => of(&parts[if of(&parts[0])? != 0.0 { 1 } else { 2 }])?,
            Self::Call(function, arguments) => {
                apply(function, of(arguments.first()?)?, of(arguments.get(1)?)?)?
            }
        };
        Some(value).filter(|value| value.is_finite())
    }
}

fn apply(operator: &str, a: f64, b: f64) -> Option<f64> {
    let value = match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        // perf's `d_ratio` is 0 whenever `b` is, which would hide a count.
        "d_ratio" if a == 0.0 => 0.0,
        "/" | "d_ratio" => a / b,
        "%" => a % b,
        "min" => a.min(b),
        "max" => a.max(b),
        "<" => (a < b).into(),
        ">" => (a > b).into(),
        "<=" => (a <= b).into(),
        ">=" => (a >= b).into(),
        "&" => (a != 0.0 && b != 0.0).into(),
        "|" => (a != 0.0 || b != 0.0).into(),
        "^" => ((a != 0.0) != (b != 0.0)).into(),
        _ => return None,
    };
    Some(value).filter(|value| value.is_finite())
}

fn malformed(fault: String) -> Refusal {
    unusable(format!("its formula {fault}"))
}

fn misplaced(token: Option<&Token>) -> String {
    match token {
        None => "ends too soon".into(),
        Some(Token::Number(number)) => format!("has `{number}` out of place"),
        Some(Token::Name(name)) => format!("has `{name}` out of place"),
        Some(Token::Sign(sign)) => format!("has `{sign}` out of place"),
    }
}

struct Parser {
    /// The next one is last.
    tokens: Vec<Token>,
    nesting: usize,
}

impl Parser {
    fn take(&mut self, signs: &[&'static str]) -> Option<&'static str> {
        let &Token::Sign(sign) = self.tokens.last()? else { return None };
        signs.contains(&sign).then(|| self.tokens.pop()).map(|_| sign)
    }

    fn expect(&mut self, sign: &'static str) -> Result<(), String> {
        self.take(&[sign]).map(drop).ok_or_else(|| misplaced(self.tokens.last()))
    }

    /// `A if CONDITION else B`, as in Python.
    fn conditional(&mut self) -> Result<Formula, String> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(format!("nests more than {MAX_NESTING} deep"));
        }
        let mut formula = self.chain(0)?;
        if self.take(&["if"]).is_some() {
            let condition = self.chain(0)?;
            self.expect("else")?;
            formula = Formula::If([condition, formula, self.conditional()?].into());
        }
        self.nesting -= 1;
        Ok(formula)
    }

    fn chain(&mut self, level: usize) -> Result<Formula, String> {
        let Some(signs) = LEVELS.get(level) else { return self.signed() };
        let (first, mut rest) = (self.chain(level + 1)?, Vec::new());
        while let Some(sign) = self.take(signs) {
            rest.push((sign, self.chain(level + 1)?));
        }
        Ok(if rest.is_empty() { first } else { Formula::Chain(first.into(), rest) })
    }

    fn signed(&mut self) -> Result<Formula, String> {
        Ok(match self.take(&["-"]) {
            Some(minus) => {
                Formula::Chain(Formula::Number(0.0).into(), vec![(minus, self.operand()?)])
            }
            None => self.operand()?,
        })
    }

    fn operand(&mut self) -> Result<Formula, String> {
        let formula = match self.tokens.pop() {
            Some(Token::Number(number)) => return Ok(Formula::Number(number)),
            Some(Token::Name(name)) if self.take(&["("]).is_none() => {
                return Ok(Formula::Name(name))
            }
            Some(Token::Name(function)) => {
                let mut arguments = vec![self.conditional()?];
                while self.take(&[","]).is_some() {
                    arguments.push(self.conditional()?);
                }
                Formula::Call(function, arguments)
            }
            Some(Token::Sign("(")) => self.conditional()?,
            other => return Err(misplaced(other.as_ref())),
        };
        self.expect(")").map(|()| formula)
    }
}

/// Makes each distinct name an input, in order of first use.
#[derive(Default)]
pub(crate) struct AsInputs(pub Vec<String>);

impl Names for AsInputs {
    fn value(&mut self, name: &str, _: usize) -> Result<Formula, Refusal> {
        Ok(Formula::Input(self.0.iter().position(|known| known == name).unwrap_or_else(|| {
            self.0.push(name.into());
            self.0.len() - 1
        })))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The value when every count is 3, and the events that it takes.
    fn run(text: &str) -> Result<(Option<f64>, String), Refusal> {
        let mut names = AsInputs::default();
        let formula = Formula::parse(text, Syntax::Vendor)?.bind(&mut names, 0)?;
        Ok((formula.evaluate(&|_| Some(3.0), None), names.0.join(" ")))
    }

    #[test]
    fn values_follow_precedence_and_a_settled_condition_drops_its_other_branch() {
        for (text, value, events) in [
            ("1 + 2 * (9-3) / 4 - 1", Some(3.0), ""),
            ("-a*2e-1+0x10", Some(15.4), "a"),
            ("a if 2 > 1 else b", Some(3.0), "a"),
            ("a if 0 else b if 1 | 1 ^ 1 else c", Some(3.0), "b"),
            ("a + 1 if c > = 4 else b - 1", Some(2.0), "c a b"),
            (r"cpu@x\,cmask\=6@ / topdown\-retiring", Some(1.0), "cpu@x,cmask=6@ topdown-retiring"),
            ("max(0, min(a, 2))", Some(2.0), "a"),
            ("max(0, a / (b - 3))", None, "a b"),
            ("d_ratio(a, 0)", None, "a"),
        ] {
            assert_eq!(run(text).unwrap(), (value, events.into()), "{text}");
        }
    }

    #[test]
    fn each_fault_is_named() {
        for (text, cause) in [
            ("", "ends too soon"),
            ("(a", "ends too soon"),
            ("a b", "`b` out of place"),
            ("a if b", "ends too soon"),
            ("a $ b", "`$`"),
            ("1e999", "`1e999`"),
            ("sqrt(a)", "`sqrt`"),
            ("min(1, 2, 3)", "`min`"),
            (&"(".repeat(1000), "more than 100 deep"),
            (&"a+".repeat(1 << 20), "longer than"),
        ] {
            let refusal = run(text).unwrap_err();
            assert!(refusal.cause.contains(cause), "{text:.20}: {refusal}");
        }
    }
}
