//! What can be said of a condition for text that has no fields, such as a broken record.
use super::{Condition, Node};

impl Condition {
    /// Whether the text has the values that the condition wants fields to equal. Its other parts do not count.
    pub fn is_mentioned_in(&self, text: &[u8]) -> bool {
        mentions(&self.root, text) == Some(true)
    }
}

fn mentions(node: &Node, text: &[u8]) -> Option<bool> {
    match node {
        Node::And(both) => both.iter().filter_map(|side| mentions(side, text)).min(),
        Node::Or(either) => either.iter().filter_map(|side| mentions(side, text)).max(),
        Node::Compare([false, true, false], sides) => sides.iter().filter_map(|side| has_literal(side, text)).max(),
        Node::In(_, values) => values.iter().filter_map(|value| has_literal(value, text)).max(),
        Node::Quantified { truths: [false, true, false], left, .. } => has_literal(left, text),
        _ => None,
    }
}

/// As a whole word, so that 17 is not found in 170.
fn has_literal(node: &Node, text: &[u8]) -> Option<bool> {
    let Node::Literal(cell) = node else { return None };
    let word = cell.text().filter(|word| !word.is_empty())?;
    let is_edge = |at: usize| !text.get(at).is_some_and(u8::is_ascii_alphanumeric);
    Some(memchr::memmem::find_iter(text, &word).any(|at| is_edge(at.wrapping_sub(1)) && is_edge(at + word.len())))
}
