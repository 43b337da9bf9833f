//! How the config names fields: `customer.email`, `items[*].sku`, `"a.b"`, `$["Coupon Code"]`, `users.*.email`.
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::names;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// The key in any case, as a bare name is in SQL.
    Name(String),
    /// Also any key whose column would have this name.
    Column(String),
    Key(String),
    /// Every key but these.
    Others(BTreeSet<String>),
    Elements,
    /// From zero.
    Element(usize),
}

impl Step {
    pub fn matches(&self, key: &[u8]) -> bool {
        match self {
            Self::Name(name) => key.eq_ignore_ascii_case(name.as_bytes()),
            Self::Column(name) => {
                let is_plain = key.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
                key.eq_ignore_ascii_case(name.as_bytes())
                    || !is_plain && names::safe(&String::from_utf8_lossy(key)).eq_ignore_ascii_case(name)
            }
            Self::Key(own) => key == own.as_bytes(),
            Self::Others(except) => except.is_empty() || !except.contains(&*String::from_utf8_lossy(key)),
            Self::Elements | Self::Element(_) => false,
        }
    }

    pub fn key(&self) -> Option<&str> {
        if let Self::Name(key) | Self::Column(key) | Self::Key(key) = self { Some(key) } else { None }
    }

    pub fn is_in_array(&self) -> bool {
        matches!(self, Self::Elements | Self::Element(_))
    }

    /// Whether some key could match both.
    fn meets(&self, other: &Self) -> bool {
        let is_alike =
            |(own, theirs): (&str, &str)| own.eq_ignore_ascii_case(theirs) || self.matches(theirs.as_bytes());
        self.key().zip(other.key()).is_none_or(is_alike)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Path(pub Vec<Step>);

impl Path {
    /// `$` alone is the record itself.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let rooted = text.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        let dotted = if text.starts_with('[') { text.to_owned() } else { format!(".{text}") };
        let (mut rest, mut steps) = (rooted.unwrap_or(&dotted), Vec::new());
        while !rest.is_empty() {
            let step;
            (step, rest) = if let Some(rest) = rest.strip_prefix("[*]").or(rest.strip_prefix("[]")) {
                (Step::Elements, rest)
            } else if let Some(rest) = rest.strip_prefix('[') {
                quoted(rest).and_then(|(key, rest)| Some((key, rest.strip_prefix(']')?)))?
            } else if let Some(found) = quoted(rest.strip_prefix('.')?) {
                found
            } else {
                match rest[1..].split_at(rest[1..].find(['.', '[']).unwrap_or(rest.len() - 1)) {
                    ("*", rest) => (Step::Others(BTreeSet::new()), rest),
                    (name, _) if name.is_empty() || name.contains(['"', '*']) => return None,
                    (name, rest) => (Step::Name(name.to_owned()), rest),
                }
            };
            steps.push(step);
        }
        Some(Self(steps))
    }

    /// Without its steps into arrays.
    pub fn keys(&self) -> impl Iterator<Item = &Step> {
        self.0.iter().filter(|step| !step.is_in_array())
    }

    /// Whether `inner` could be this path, or lie below it.
    pub fn may_hold(&self, inner: &Self) -> bool {
        self.keys().count() <= inner.keys().count() && self.keys().zip(inner.keys()).all(|(a, b)| a.meets(b))
    }
}

/// As a path has it: bare if it is plain, and otherwise in quotes.
pub fn spelled_key(key: &str) -> String {
    let is_plain =
        key.starts_with(|c: char| !c.is_ascii_digit()) && key.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_plain { key.to_owned() } else { format!("\"{}\"", key.replace('"', "\"\"")) }
}

/// A key in single or double quotes, in which a doubled quote stands for one.
fn quoted(text: &str) -> Option<(Step, &str)> {
    let quote = text.chars().next().filter(|first| ['"', '\''].contains(first))?;
    let (mut key, mut rest) = (String::new(), text);
    while let Some(inside) = rest.strip_prefix(quote) {
        let part;
        (part, rest) = inside.split_once(quote)?;
        key.push_str(part);
        key.extend(rest.starts_with(quote).then_some(quote));
    }
    Some((Step::Key(key), rest))
}

#[cfg(test)]
mod tests {
    use super::Step::{Elements, Key, Name, Others};
    use super::*;

    #[test]
    fn paths_read_as_people_write_them() {
        for (text, steps) in [
            ("$", vec![]),
            ("a.b c", vec![Name("a".into()), Name("b c".into())]),
            ("$.a[*].b", vec![Name("a".into()), Elements, Name("b".into())]),
            ("$[*]", vec![Elements]),
            ("$ref", vec![Name("$ref".into())]),
            (r#""a.""b"[]"#, vec![Key("a.\"b".into()), Elements]),
            (r#"$["x y"]['z']"#, vec![Key("x y".into()), Key("z".into())]),
            ("a.*.b", vec![Name("a".into()), Others([].into()), Name("b".into())]),
        ] {
            assert_eq!(Path::parse(text), Some(Path(steps)), "{text}");
        }
        for key in ["", "a.b", "say \"a\\\"", "7", "*"] {
            assert_eq!(Path::parse(&spelled_key(key)), Some(Path(vec![Key(key.into())])));
        }
        for wrong in ["", "a..b", "a.", "a[0]", "\"a", "a*", "$..a", "\"a\"b"] {
            assert_eq!(Path::parse(wrong), None, "{wrong}");
        }
    }
}
