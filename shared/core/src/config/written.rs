use std::ops::Range;

use toml::Spanned;

use crate::{Error, Result};

/// A setting's text, which the job that uses it checks.
#[derive(Clone, Debug)]
pub struct Written {
    pub text: String,
    /// The key of the setting, and its line if it is in a config.
    place: String,
}

/// Where it stands makes no difference.
impl PartialEq for Written {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

pub(super) fn line(config: &str, span: Range<usize>) -> String {
    format!("line {}", config.get(..span.start).unwrap_or_default().matches('\n').count() + 1)
}

impl Written {
    pub fn in_option(name: &str, text: &str) -> Self {
        Self { text: text.to_owned(), place: name.to_owned() }
    }

    pub(super) fn at(key: &str, text: &str, span: Range<usize>, config: &str) -> Self {
        Self { text: text.to_owned(), place: format!("{} of the config: {key}", line(config, span)) }
    }

    pub(super) fn new(key: &str, text: &Spanned<String>, config: &str) -> Self {
        Self::at(key, text.get_ref(), text.span(), config)
    }

    pub(super) fn all(key: &str, texts: &[Spanned<String>], config: &str) -> Vec<Self> {
        texts.iter().map(|text| Self::new(key, text, config)).collect()
    }

    pub fn blame(&self, error: Error) -> Error {
        error.context(self)
    }

    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        parse(&self.text).map_err(|error| self.blame(error))
    }
}

impl std::fmt::Display for Written {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} `{}`", self.place, self.text)
    }
}
