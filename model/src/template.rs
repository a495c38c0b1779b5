//! `${EXPR}` in a spec's strings.

use crate::{Params, Value, did_you_mean};
use serde::{Deserialize, Serialize};
use std::fmt;

const COUNTER: &str = "i";
/// Bounds the recursion of parsing and evaluation.
const MAX_EXPRESSION_BYTES: usize = 500;

/// Text in which only the counter `i` is still to be filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(String),
    Expression(Expression),
}

#[derive(Clone, Debug, PartialEq)]
enum Expression {
    Counter,
    Number(i64),
    Binary(Operator, Box<[Expression; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Symbol(char),
    Min,
    Max,
}

#[derive(Debug, thiserror::Error)]
pub enum TemplateError {
    #[error("{0}")]
    Syntax(String),
    #[error("`${{{0}}}` overflows or divides by zero")]
    Arithmetic(String),
}

/// The names that `${...}` may use at some place in the spec.
#[derive(Default)]
pub(crate) struct Names {
    pub values: Params,
    /// Names that exist but cannot be used here, each with the reason.
    pub barred: Vec<(String, String)>,
    /// The bytes of text that these values have added so far, to any string.
    pub inserted: std::cell::Cell<u64>,
}

impl Template {
    pub(crate) fn parse(
        source: &str,
        names: &Names,
        has_counter: bool,
    ) -> Result<Self, TemplateError> {
        let mut template = Self(Vec::new());
        let mut rest = source;
        while let Some((before, after)) = rest.split_once("${") {
            template.push_text(before);
            if after.starts_with(['"', '\'', '}']) {
                template.push_text("${");
                rest = after;
                continue;
            }
            let (inner, after) = after.split_once('}').ok_or_else(|| {
                TemplateError::Syntax("`${` is never closed; write `${$}{` for a plain `${`".into())
            })?;
            template.push_expression(inner.trim(), names, has_counter)?;
            rest = after;
            if let Some(Value::Text(text)) = names.values.get(inner.trim()) {
                names.inserted.update(|bytes| bytes + text.len() as u64);
            }
            if names.inserted.get() > crate::limits::PLAN_BYTES {
                return Err(TemplateError::Syntax(crate::limits::plan_too_large()));
            }
        }
        template.push_text(rest);
        Ok(template)
    }

    fn push_text(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(Part::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.0.push(Part::Text(text.to_owned())),
        }
    }

    fn push_expression(
        &mut self,
        source: &str,
        names: &Names,
        has_counter: bool,
    ) -> Result<(), TemplateError> {
        if source == "$" {
            self.push_text("$");
        } else if let Some(value) = names.values.get(source) {
            self.push_text(&value.to_string());
        } else {
            let expression =
                Parser::parse(source, names, has_counter).map_err(TemplateError::Syntax)?;
            if expression.counts() {
                self.0.push(Part::Expression(expression));
            } else {
                let number = expression.evaluate(0);
                let number = number.ok_or_else(|| TemplateError::Arithmetic(source.into()))?;
                self.push_text(&number.to_string());
            }
        }
        Ok(())
    }

    pub fn render(&self, counter: u64) -> Result<String, TemplateError> {
        let mut text = String::new();
        for part in &self.0 {
            match part {
                Part::Text(part) => text.push_str(part),
                Part::Expression(expression) => {
                    let number = (counter.try_into().ok())
                        .and_then(|counter| expression.evaluate(counter))
                        .ok_or_else(|| TemplateError::Arithmetic(expression.to_string()))?;
                    text.push_str(&number.to_string());
                }
            }
        }
        Ok(text)
    }
}

impl From<Template> for String {
    fn from(template: Template) -> String {
        let part = |part: &Part| match part {
            Part::Text(text) => text.replace("${", "${$}{"),
            Part::Expression(expression) => format!("${{{expression}}}"),
        };
        template.0.iter().map(part).collect()
    }
}

impl TryFrom<String> for Template {
    type Error = TemplateError;

    fn try_from(source: String) -> Result<Self, TemplateError> {
        Self::parse(&source, &Names::default(), true)
    }
}

impl Expression {
    fn counts(&self) -> bool {
        match self {
            Self::Counter => true,
            Self::Number(_) => false,
            Self::Binary(_, operands) => operands.iter().any(Self::counts),
        }
    }

    fn evaluate(&self, counter: i64) -> Option<i64> {
        let (operator, [left, right]) = match self {
            Self::Counter => return Some(counter),
            Self::Number(number) => return Some(*number),
            Self::Binary(operator, operands) => (operator, &**operands),
        };
        let (left, right) = (left.evaluate(counter)?, right.evaluate(counter)?);
        match operator {
            Operator::Min => Some(left.min(right)),
            Operator::Max => Some(left.max(right)),
            Operator::Symbol('+') => left.checked_add(right),
            Operator::Symbol('-') => left.checked_sub(right),
            Operator::Symbol('*') => left.checked_mul(right),
            Operator::Symbol('/') => left.checked_div(right),
            Operator::Symbol(_) => left.checked_rem(right),
        }
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Counter => f.write_str(COUNTER),
            Self::Number(number) => number.fmt(f),
            Self::Binary(operator, operands) => match (operator, &**operands) {
                (Operator::Min, [left, right]) => write!(f, "min({left},{right})"),
                (Operator::Max, [left, right]) => write!(f, "max({left},{right})"),
                (Operator::Symbol(symbol), [left, right]) => write!(f, "({left}{symbol}{right})"),
            },
        }
    }
}

struct Parser<'a> {
    source: &'a str,
    rest: &'a str,
    names: &'a Names,
    has_counter: bool,
}

impl<'a> Parser<'a> {
    fn parse(source: &'a str, names: &'a Names, has_counter: bool) -> Result<Expression, String> {
        let too_long = || format!("an expression has at most {MAX_EXPRESSION_BYTES} characters");
        if source.len() > MAX_EXPRESSION_BYTES {
            return Err(too_long());
        }
        let mut parser = Self { source, rest: source, names, has_counter };
        let expression = parser.sum()?;
        if !parser.rest.trim().is_empty() {
            return Err(parser.unreadable());
        }
        // The stored form, with values and parentheses filled in, must be readable too.
        if expression.to_string().len() > MAX_EXPRESSION_BYTES {
            return Err(too_long());
        }
        Ok(expression)
    }

    fn unreadable(&self) -> String {
        format!(
            "`${{{}}}` is neither a name nor integer arithmetic with + - * / %, min and max; \
             write `${{$}}{{` for a plain `${{`",
            self.source
        )
    }

    fn take(&mut self, symbols: &[char]) -> Option<char> {
        self.rest = self.rest.trim_start();
        let symbol = self.rest.chars().next().filter(|c| symbols.contains(c))?;
        self.rest = &self.rest[1..];
        Some(symbol)
    }

    fn expect(&mut self, symbol: char) -> Result<(), String> {
        self.take(&[symbol]).map(drop).ok_or_else(|| self.unreadable())
    }

    fn chain(
        &mut self,
        symbols: &[char],
        operand: fn(&mut Self) -> Result<Expression, String>,
    ) -> Result<Expression, String> {
        let mut left = operand(self)?;
        while let Some(symbol) = self.take(symbols) {
            left = Expression::Binary(Operator::Symbol(symbol), Box::new([left, operand(self)?]));
        }
        Ok(left)
    }

    fn sum(&mut self) -> Result<Expression, String> {
        self.chain(&['+', '-'], |parser| parser.chain(&['*', '/', '%'], Self::atom))
    }

    fn atom(&mut self) -> Result<Expression, String> {
        if self.take(&['(']).is_some() {
            let inner = self.sum()?;
            return self.expect(')').map(|()| inner);
        }
        if self.take(&['-']).is_some() {
            let operands = Box::new([Expression::Number(0), self.atom()?]);
            return Ok(Expression::Binary(Operator::Symbol('-'), operands));
        }
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let word;
        (word, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        match word {
            "" => Err(self.unreadable()),
            "min" if self.take(&['(']).is_some() => self.arguments(Operator::Min),
            "max" if self.take(&['(']).is_some() => self.arguments(Operator::Max),
            _ if word.starts_with(|c: char| c.is_ascii_digit()) => {
                crate::param::parse_integer(word)
                    .map(Expression::Number)
                    .ok_or_else(|| self.unreadable())
            }
            _ => self.name(word),
        }
    }

    fn arguments(&mut self, operator: Operator) -> Result<Expression, String> {
        let mut left = self.sum()?;
        while self.take(&[',']).is_some() {
            left = Expression::Binary(operator, Box::new([left, self.sum()?]));
        }
        self.expect(')').map(|()| left)
    }

    fn name(&self, name: &str) -> Result<Expression, String> {
        let Names { values, barred, .. } = self.names;
        match values.get(name) {
            Some(Value::Integer(number)) => Ok(Expression::Number(*number)),
            Some(_) => Err(format!("`{name}` is not an integer, so it takes no arithmetic")),
            None if name == COUNTER && self.has_counter => Ok(Expression::Counter),
            None if name == COUNTER => Err("`i` exists only in `each` and with `repeat`".into()),
            None => Err(match barred.iter().find(|(barred, _)| barred == name) {
                Some((_, reason)) => format!("`{name}` {reason}"),
                None => format!("unknown name `{name}`{}", did_you_mean(name, values.keys())),
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    fn parse(source: &str) -> Result<Template, TemplateError> {
        let values = Params::from([
            ("tables".to_owned(), Value::Integer(20_000)),
            ("hint".to_owned(), Value::Text("${tables}".into())),
        ]);
        Template::parse(source, &Names { values, ..Names::default() }, true)
    }

    #[test]
    fn expressions_and_dollars_render_as_documented() {
        for (source, text) in [
            ("${max(64, tables / 50)}", "400"),
            ("${1 + 2 * (3 - i) % 5 - -1}", "-1"),
            ("${min(9, 8, i)} ${ tables }", "7 20000"),
            ("${$}{x} $1 $$ a$", "${x} $1 $$ a$"),
            (r#"$${"a":1}$$ '${}' ${'"#, r#"$${"a":1}$$ '${}' ${'"#),
            ("${hint}", "${tables}"),
            ("$${i}", "$7"),
        ] {
            assert_eq!(parse(source).unwrap().render(7).unwrap(), text, "{source}");
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (source, message) in [
            ("${tabels}", "did you mean `tables`"),
            ("${hint + 1}", "not an integer"),
            ("${1 / 0}", "divides by zero"),
            ("${tables", "never closed"),
            ("${1 2}", "neither a name"),
            (&format!("${{{}}}", "(".repeat(100_000)), "at most"),
        ] {
            let error = parse(source).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn stored_template_renders_the_same(
            pieces in prop::collection::vec(prop::sample::select(vec![
                "$", "{", "}", "'", "x", "${", "${$}", "${i}", "${hint}", "${tables - -i}", "é",
            ]), 0..8)
        ) {
            if let Ok(template) = parse(&pieces.concat()) {
                let stored = Template::try_from(String::from(template.clone())).unwrap();
                prop_assert_eq!(stored.render(3).unwrap(), template.render(3).unwrap());
            }
        }
    }
}
