use std::borrow::Cow;
use std::collections::BTreeMap;

/// One record's `_rescued` entries, as a tree.
#[derive(Default)]
pub struct Patch<'a> {
    pub text: Option<&'a str>,
    pub children: BTreeMap<Cow<'a, str>, Patch<'a>>,
}

impl<'a> Patch<'a> {
    pub fn insert(&mut self, pointer: &'a str, text: &'a str) {
        let unescape = |step: &'a str| {
            if step.contains('~') { step.replace("~1", "/").replace("~0", "~").into() } else { step.into() }
        };
        pointer.split('/').skip(1).fold(self, |patch, step| patch.children.entry(unescape(step)).or_default()).text =
            Some(text);
    }

    pub fn insert_member_if_absent(&mut self, key: &'a str, text: &'a str) {
        self.children.entry(key.into()).or_insert(Self { text: Some(text), children: BTreeMap::new() });
    }

    pub fn child(&self, key: &str) -> Option<&Self> {
        self.children.get(key)
    }
}
