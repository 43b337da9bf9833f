//! From the library's syntax tree to the part of SQL that we evaluate.
use lakereflex_core::{Error, Result};
use lakereflex_schema::{Kind, Path, Step, TimeFormat};
use regex::bytes::Regex;
use sqlparser::ast::{
    AccessExpr, BinaryOperator, DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, InTarget,
    Subscript, UnaryOperator, Value,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::number::Number;
use super::{Condition, Function, Node, Operator, evaluate};
use crate::batch::Cell;
use crate::time::check_pattern;

/// A chain of operators is as deep as it is long, and is walked by recursion. Lists do not count.
const MAX_TOKENS: usize = 1_000;
const EQUAL: [bool; 3] = [false, true, false];

impl Condition {
    pub fn parse(text: &str) -> Result<Self> {
        let not_sql = |cause: String| {
            Error::config(cause.trim_start_matches("sql parser error: ")).with_hint(
                "write a SQL condition, with 'single quotes' around text and \"double quotes\" around odd keys",
            )
        };
        let tokens = Tokenizer::new(&GenericDialect {}, text).tokenize().map_err(|error| not_sql(error.to_string()))?;
        let is_counted = |token: &&Token| {
            !matches!(token, Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_))
        };
        if tokens.iter().filter(is_counted).count() > MAX_TOKENS {
            return Err(Error::config(format!("it is over the limit of {MAX_TOKENS} names and operators"))
                .with_hint("use IN, or a lookup"));
        }
        let mut parser = Parser::new(&GenericDialect {}).with_tokens(tokens);
        let parsed = parser.parse_expr().and_then(|expr| parser.expect_token(&Token::EOF).map(|_| expr));
        let mut builder = Builder::default();
        match builder.node(&parsed.map_err(|error| not_sql(error.to_string()))?)? {
            Node::Arithmetic(..) | Node::Literal(Cell::Text(_) | Cell::Integer(_) | Cell::Decimal(..)) => {
                Err(not_sql("it is a value, and not a condition".to_owned()))
            }
            root => Ok(Self { root, fields: builder.fields, arrays: builder.arrays }),
        }
    }
}

fn unsupported(part: impl std::fmt::Display) -> Error {
    Error::config(format!("`{part}` is not supported")).with_hint("docs/shaping.md lists the operators and functions")
}

fn step(name: &Ident) -> Step {
    if name.quote_style.is_some() { Step::Key(name.value.clone()) } else { Step::Name(name.value.clone()) }
}

fn steps(expr: &Expr) -> Option<Vec<Step>> {
    match expr {
        Expr::Identifier(name) => Some(vec![step(name)]),
        // The library takes these for calls with no brackets, but records do have such keys.
        Expr::Function(call) if call.args == FunctionArguments::None && call.name.to_string().ends_with("user") => {
            Some(vec![Step::Name(call.name.to_string())])
        }
        Expr::CompoundIdentifier(names) => Some(names.iter().map(step).collect()),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let mut all = steps(root)?;
            for access in access_chain {
                all.extend(match access {
                    AccessExpr::Dot(name) => steps(name)?,
                    AccessExpr::Subscript(Subscript::Index { index }) => vec![match quoted(index) {
                        Some(key) => Step::Key(key.to_owned()),
                        None => Step::Element(index.to_string().parse::<usize>().ok()?.checked_sub(1)?),
                    }],
                    AccessExpr::Subscript(_) => return None,
                });
            }
            Some(all)
        }
        _ => None,
    }
}

fn quoted(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(value) if let Value::SingleQuotedString(text) = &value.value => Some(text),
        _ => None,
    }
}

fn literal(value: &Value) -> Option<Cell<'static>> {
    Some(match value {
        Value::Null => Cell::Null,
        Value::Boolean(value) => Cell::Boolean(*value),
        Value::Number(digits, _) => Number::parse(digits.as_bytes())?.cell(),
        Value::SingleQuotedString(text) => Cell::Text(text.as_bytes().to_vec().into()),
        _ => return None,
    })
}

fn kind(data_type: &DataType) -> Result<Kind> {
    let name = data_type.to_string().replace("TEXT", "STRING").replace(" PRECISION", "");
    Kind::parse(&name).ok_or_else(|| unsupported(data_type))
}

fn not_if(is_negated: bool, node: Node) -> Node {
    if is_negated { Node::Not(node.into()) } else { node }
}

fn like_as_regex(pattern: &str, escape: Option<&str>) -> String {
    let (mut regex, mut characters) = ("^".to_owned(), pattern.chars());
    while let Some(character) = characters.next() {
        regex += &match character {
            _ if escape.is_some_and(|escape| escape.starts_with(character)) => {
                regex::escape(&characters.next().map(String::from).unwrap_or_default())
            }
            '%' => ".*".to_owned(),
            '_' => ".".to_owned(),
            _ => regex::escape(&character.to_string()),
        };
    }
    regex.push('$');
    // With no anchors, the library can search for the literal text.
    let regex = regex.strip_prefix("^.*").unwrap_or(&regex);
    format!("(?s){}", regex.strip_suffix(".*$").unwrap_or(regex))
}

fn matches(text: Node, regex: &str) -> Result<Node> {
    let regex = Regex::new(regex).map_err(|error| Error::config(error).context("its pattern"))?;
    Ok(Node::Matches(text.into(), regex))
}

#[derive(Default)]
struct Builder {
    fields: Vec<Path>,
    arrays: Vec<Path>,
}

impl Builder {
    fn pair(&mut self, left: &Expr, right: &Expr) -> Result<Box<[Node; 2]>> {
        Ok(Box::new([self.node(left)?, self.node(right)?]))
    }

    fn is(&mut self, expr: &Expr, value: bool) -> Result<Node> {
        Ok(Node::IsSame(Box::new([self.node(expr)?, Node::Literal(Cell::Boolean(value))])))
    }

    fn node(&mut self, expr: &Expr) -> Result<Node> {
        if let Some(path) = steps(expr).map(Path) {
            let known = self.fields.iter().position(|field| *field == path);
            self.fields.extend(known.is_none().then_some(path));
            return Ok(Node::Field(known.unwrap_or(self.fields.len() - 1)));
        }
        match expr {
            Expr::BinaryOp { left, op, right } => self.pair(left, right).and_then(|both| binary(op, both, expr)),
            _ => self.other(expr),
        }
    }

    #[inline(never)]
    fn other(&mut self, expr: &Expr) -> Result<Node> {
        Ok(match expr {
            Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Plus, expr: inner } => self.node(inner)?,
            Expr::Value(value) => Node::Literal(literal(&value.value).ok_or_else(|| unsupported(expr))?),
            Expr::TypedString(typed) => {
                let cell = evaluate::cast(
                    &literal(&typed.value.value).unwrap_or_default(),
                    kind(&typed.data_type)?,
                    &TimeFormat::Usual,
                );
                let invalid =
                    || Error::config(format!("`{expr}` is not valid")).with_hint("write it as in DATE '2027-01-04'");
                Node::Literal(Some(cell).filter(|cell| *cell != Cell::Null).ok_or_else(invalid)?)
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => not_if(true, self.node(expr)?),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
                Node::Arithmetic(Operator::Subtract, Box::new([Node::Literal(Cell::Integer(0)), self.node(expr)?]))
            }
            Expr::IsNull(inner) | Expr::IsUnknown(inner) => Node::IsNull(self.node(inner)?.into()),
            Expr::IsNotNull(inner) | Expr::IsNotUnknown(inner) => not_if(true, Node::IsNull(self.node(inner)?.into())),
            Expr::IsTrue(inner) => self.is(inner, true)?,
            Expr::IsFalse(inner) => self.is(inner, false)?,
            Expr::IsNotTrue(inner) => not_if(true, self.is(inner, true)?),
            Expr::IsNotFalse(inner) => not_if(true, self.is(inner, false)?),
            Expr::IsNotDistinctFrom(left, right) => Node::IsSame(self.pair(left, right)?),
            Expr::IsDistinctFrom(left, right) => not_if(true, Node::IsSame(self.pair(left, right)?)),
            Expr::In { expr, target: InTarget::List(list), negated, .. } => {
                let list = list.iter().map(|one| self.node(one)).collect::<Result<_>>()?;
                not_if(*negated, Node::In(self.node(expr)?.into(), list))
            }
            Expr::AnyOp { left, compare_op, right, .. } | Expr::AllOp { left, compare_op, right } => {
                let (truths, array) = truths(compare_op).zip(steps(right)).ok_or_else(|| unsupported(expr))?;
                let (left, decisive) = (self.node(left)?.into(), matches!(expr, Expr::AnyOp { .. }));
                self.arrays.push(Path(array));
                Node::Quantified { truths, left, array: self.arrays.len() - 1, decisive }
            }
            Expr::CompoundFieldAccess { .. } => return Err(unsupported(expr).with_hint("an index is a number from 1")),
            Expr::Between { expr, negated, low, high } => {
                let above = Node::Compare([false, true, true], self.pair(expr, low)?);
                not_if(
                    *negated,
                    Node::And(Box::new([above, Node::Compare([true, true, false], self.pair(expr, high)?)])),
                )
            }
            Expr::Like { negated, any: false, expr: text, pattern, escape_char }
            | Expr::ILike { negated, any: false, expr: text, pattern, escape_char } => {
                let (text, pattern) = (self.node(text)?, quoted(pattern).ok_or_else(|| unsupported(expr))?);
                let escape = escape_char.as_deref().and_then(quoted);
                let like = match expr {
                    Expr::Like { .. } => matches(text, &like_as_regex(pattern, escape)),
                    _ => matches(
                        Node::Call(Function::Lower, vec![text]),
                        &like_as_regex(&pattern.to_lowercase(), escape),
                    ),
                };
                not_if(*negated, like?)
            }
            Expr::Cast { expr, data_type, format: None, .. } => {
                Node::Cast(self.node(expr)?.into(), kind(data_type)?, TimeFormat::Usual)
            }
            Expr::Trim { expr, trim_where: None, trim_what: None, trim_characters: None } => {
                Node::Call(Function::Trim, vec![self.node(expr)?])
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                let mut branches = Vec::new();
                for when in conditions {
                    let condition = match operand {
                        Some(operand) => Node::Compare(EQUAL, self.pair(operand, &when.condition)?),
                        None => self.node(&when.condition)?,
                    };
                    branches.push([condition, self.node(&when.result)?]);
                }
                Node::Case(
                    branches,
                    else_result.as_ref().map_or(Ok(Node::Literal(Cell::Null)), |last| self.node(last))?.into(),
                )
            }
            Expr::Function(call) if let (FunctionArguments::List(list), None) = (&call.args, &call.over) => {
                let plain = |argument| match argument {
                    &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref argument)) => Ok(argument),
                    _ => Err(unsupported(expr)),
                };
                let arguments = list.args.iter().map(plain).collect::<Result<Vec<_>>>()?;
                self.call(&call.name.to_string().to_lowercase(), &arguments)?.ok_or_else(|| unsupported(expr))?
            }
            _ => return Err(unsupported(expr)),
        })
    }

    fn call(&mut self, name: &str, arguments: &[&Expr]) -> Result<Option<Node>> {
        let function = match (name, arguments) {
            ("regexp_like" | "regexp_matches", [text, pattern]) => {
                return quoted(pattern).map(|pattern| matches(self.node(text)?, pattern)).transpose();
            }
            ("strptime" | "try_strptime", [text, pattern]) if let Some(pattern) = quoted(pattern) => {
                check_pattern(pattern)?;
                return Ok(Some(Node::Cast(
                    self.node(text)?.into(),
                    Kind::Timestamp,
                    TimeFormat::Pattern(pattern.to_owned()),
                )));
            }
            ("round", [_] | [_, _]) => Function::Round,
            ("lower", [_]) => Function::Lower,
            ("upper", [_]) => Function::Upper,
            ("length" | "len", [_]) => Function::Length,
            ("cardinality" | "size" | "array_length", [_]) => Function::Cardinality,
            ("abs", [_]) => Function::Abs,
            ("starts_with", [_, _]) => Function::StartsWith,
            ("nullif", [_, _]) => Function::NullIf,
            ("coalesce", [_, ..]) => Function::Coalesce,
            _ => return Ok(None),
        };
        Ok(Some(Node::Call(function, arguments.iter().map(|argument| self.node(argument)).collect::<Result<_>>()?)))
    }
}

/// For less, equal and greater.
fn truths(comparison: &BinaryOperator) -> Option<[bool; 3]> {
    Some(match comparison {
        BinaryOperator::Eq => EQUAL,
        BinaryOperator::NotEq => [true, false, true],
        BinaryOperator::Lt => [true, false, false],
        BinaryOperator::LtEq => [true, true, false],
        BinaryOperator::Gt => [false, false, true],
        BinaryOperator::GtEq => [false, true, true],
        _ => return None,
    })
}

fn binary(operator: &BinaryOperator, both: Box<[Node; 2]>, whole: &Expr) -> Result<Node> {
    let is_comparison = matches!(operator, BinaryOperator::Eq | BinaryOperator::NotEq);
    if is_comparison && both.iter().any(|side| matches!(side, Node::Literal(Cell::Null))) {
        return Err(Error::config(format!("`{whole}` is never true")).with_hint("write IS NULL or IS NOT NULL"));
    }
    Ok(match operator {
        BinaryOperator::And => Node::And(both),
        BinaryOperator::Or => Node::Or(both),
        BinaryOperator::Plus => Node::Arithmetic(Operator::Add, both),
        BinaryOperator::Minus => Node::Arithmetic(Operator::Subtract, both),
        BinaryOperator::Multiply => Node::Arithmetic(Operator::Multiply, both),
        BinaryOperator::Divide => Node::Arithmetic(Operator::Divide, both),
        BinaryOperator::Modulo => Node::Arithmetic(Operator::Remainder, both),
        BinaryOperator::StringConcat => Node::Call(Function::Concat, Vec::from(*both)),
        _ => Node::Compare(truths(operator).ok_or_else(|| unsupported(operator))?, both),
    })
}
