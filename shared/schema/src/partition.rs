use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeUnit {
    Year,
    Month,
    Day,
    Hour,
}

/// A partition value that each record gives: a field, or a part of the time in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RowKey {
    pub path: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<TimeUnit>,
}

impl RowKey {
    /// The top-level key that moves into the folder name, and so gets no column.
    pub fn moved_field(&self) -> Option<&str> {
        match (&self.path[..], self.unit) {
            ([key], None) => Some(key),
            _ => None,
        }
    }
}
