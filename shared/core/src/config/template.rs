use serde::{Deserialize, Serialize};

/// Text with `{name}` placeholders. Any other brace is plain text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Template(pub String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Part<'a> {
    Text(&'a str),
    Capture(&'a str),
}

impl Template {
    pub(super) fn parts(&self) -> Vec<Part<'_>> {
        let (text, mut parts, mut start) = (self.0.as_str(), Vec::new(), 0);
        for (open, _) in text.match_indices('{') {
            let name = text[open + 1..].split_once('}').map_or("", |(name, _)| name);
            if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
                parts.extend([Part::Text(&text[start..open]), Part::Capture(name)]);
                start = open + name.len() + 2;
            }
        }
        parts.push(Part::Text(&text[start..]));
        parts.retain(|part| *part != Part::Text(""));
        parts
    }

    pub fn captures(&self) -> Vec<&str> {
        self.parts()
            .into_iter()
            .filter_map(|part| if let Part::Capture(name) = part { Some(name) } else { None })
            .collect()
    }

    /// The text before the first capture.
    pub(super) fn literal_start(&self) -> &str {
        if let Some(Part::Text(text)) = self.parts().first() { text } else { "" }
    }

    /// Splits a path into the folders that hold no capture, and the rest.
    pub(super) fn split_folders(&self) -> (&str, Self) {
        let start = self.literal_start();
        let cut = if start.len() == self.0.len() { start.len() } else { start.rfind('/').map_or(0, |slash| slash + 1) };
        (&self.0[..cut], Self(self.0[cut..].to_owned()))
    }

    /// Gives `None` if a capture has no value.
    pub fn fill(&self, value_of: impl Fn(&str) -> Option<String>) -> Option<String> {
        let fill = |part| match part {
            Part::Text(text) => Some(text.to_owned()),
            Part::Capture(name) => value_of(name),
        };
        self.parts().into_iter().map(fill).collect()
    }
}
