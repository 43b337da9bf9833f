//! What can be said of a condition for text that has no fields, such as a broken record.
use lakereflex_schema::Path;

use super::{Condition, Node};

/// A value this long names what it belongs to, also with no key before it, as in delimited text.
const TELLING_LENGTH: usize = 6;

impl Condition {
    /// Whether the text has the values that the condition wants fields to equal. Any other test does not hold.
    pub fn is_mentioned_in(&self, text: &[u8]) -> bool {
        self.mentions(&self.root, text)
    }

    fn mentions(&self, node: &Node, text: &[u8]) -> bool {
        let has =
            |field: &Node, value| matches!(field, Node::Field(index) if has_value(text, &self.fields[*index], value));
        match node {
            Node::And(both) => both.iter().all(|side| self.mentions(side, text)),
            Node::Or(either) => either.iter().any(|side| self.mentions(side, text)),
            Node::Compare([false, true, false], sides) => has(&sides[0], &sides[1]) || has(&sides[1], &sides[0]),
            Node::In(field, values) => values.iter().any(|value| has(field, value)),
            Node::Quantified { truths: [false, true, false], left, array, decisive: true } => {
                has_value(text, &self.arrays[*array], left)
            }
            _ => false,
        }
    }
}

/// As a whole word, so that 17 is found neither in 170 nor in 17.5.
fn has_value(text: &[u8], field: &Path, value: &Node) -> bool {
    let Node::Literal(cell) = value else { return false };
    let Some(word) = cell.text().filter(|word| !word.is_empty()) else { return false };
    let is_edge = |at: usize| !text.get(at).is_some_and(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(byte));
    let is_after_key = |at: usize| {
        let mut quoted = text[..at].rsplit(|byte| b"\"'".contains(byte)).filter(|part| !part.trim_ascii().is_empty());
        let key = quoted.next().filter(|between| between.trim_ascii() == b":").and(quoted.next());
        key.zip(field.keys().last()).is_some_and(|(key, step)| step.matches(key))
    };
    memchr::memmem::find_iter(text, &word).any(|at| {
        is_edge(at.wrapping_sub(1)) && is_edge(at + word.len()) && (word.len() >= TELLING_LENGTH || is_after_key(at))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_value_needs_its_key_and_every_test_must_be_decided() {
        for (condition, text, expected) in [
            ("id = 1", r#"{"id": 1,"#, true),
            ("id IN (2, 1)", r#"{'id':'1'"#, true),
            ("id = 1", r#"{"id":2,"qty":1,"#, false),
            ("id = 1", r#"{"id":1.5,"#, false),
            ("user.email = 'a@b.org'", "7,a@b.org,\"x", true),
            ("user.email = 'a@b.org'", "7,a.a@b.org,\"x", false),
            ("s = 'paid' AND y < 2021", r#"{"s":"paid","y":2027"#, false),
            ("NOT s = 'paid'", r#"{"s":"paid""#, false),
        ] {
            assert_eq!(
                Condition::parse(condition).unwrap().is_mentioned_in(text.as_bytes()),
                expected,
                "{condition}: {text}"
            );
        }
    }
}
