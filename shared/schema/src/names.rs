//! Names that Glue, Athena and Spectrum all take: lower-case letters, digits and `_`.
use std::collections::HashSet;

/// Spectrum cuts longer names.
const MAX_NAME_BYTES: usize = 127;
/// Leaves room for suffixes.
const MAX_STEM: usize = 100;

pub fn safe(text: &str) -> String {
    let spelled = match text.split_at_checked(1) {
        Some(("+", rest)) => format!("plus_{rest}"),
        Some(("-", rest)) if rest.starts_with(|c: char| c.is_ascii_digit()) => format!("minus_{rest}"),
        _ => text.to_owned(),
    };
    let ascii = deunicode::deunicode_with_tofu(&spelled, " ").to_ascii_lowercase();
    let words: Vec<_> =
        ascii.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
    let mut name = if words.is_empty() { "field".to_owned() } else { words.join("_") };
    name.truncate(MAX_STEM);
    name
}

/// Only its letters and digits, as a name would spell them.
pub fn folded(text: &str) -> String {
    deunicode::deunicode_with_tofu(text, "").to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "")
}

#[derive(Clone, Copy)]
pub enum Role {
    Column,
    StructField,
    PartitionKey,
}

/// Whether engines take a name as it is, once lower-cased. Hive keeps columns' names in a list and a struct's
/// in its type, and Trino sends a partition key's to Glue unquoted.
pub fn is_usable(name: &str, role: Role) -> bool {
    let fits = |c: char| match role {
        Role::Column => !c.is_control() && !",:;/`".contains(c),
        Role::StructField => c.is_alphabetic() || c.is_ascii_digit() || "_.".contains(c),
        Role::PartitionKey => c.is_ascii_alphanumeric() || c == '_',
    };
    let name = name.to_lowercase();
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.trim() == name && name.chars().all(fits)
}

/// A safe name of at most `max_len` bytes for a folder or file. Engines skip those that start with `_`.
pub fn visible(text: &str, max_len: usize) -> String {
    let mut name = safe(safe(text).trim_start_matches('_'));
    name.truncate(max_len);
    name
}

/// The names in use among one struct's fields.
#[derive(Default)]
pub struct Taken(HashSet<String>);

impl Taken {
    pub fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self(names.into_iter().map(str::to_owned).collect())
    }

    /// Takes the first of the wishes that is free, or else the last one with a number.
    pub fn take(&mut self, wishes: &[String]) -> String {
        let last = wishes.last().map_or("field", String::as_str);
        let numbered = (2..).map(|number| format!("{last}_{number}"));
        wishes.iter().cloned().chain(numbered).find(|name| self.0.insert(name.clone())).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_recognisable() {
        for (key, name) in [
            ("userId", "userid"),
            ("_id", "_id"),
            ("@timestamp", "timestamp"),
            ("Body Mass (g)", "body_mass_g"),
            ("aws:ec2/x.y", "aws_ec2_x_y"),
            ("+1", "plus_1"),
            ("-1", "minus_1"),
            ("größe", "grosse"),
            ("цена", "tsena"),
            ("", "field"),
            ("<>", "field"),
        ] {
            assert_eq!(safe(key), name);
        }
        assert_eq!(safe(&"é".repeat(500)).len(), MAX_STEM);
    }
}
