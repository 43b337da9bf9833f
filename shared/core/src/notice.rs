use crate::store::{Store, Version};
use crate::{Location, Result};

/// An event's word that an object was created or deleted. It is only a hint: jobs read the present state.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub location: Location,
    /// The key as the event spelled it, where it is not known whether that was encoded.
    pub literal: Option<Location>,
    /// Whether it was deleted, and not created.
    pub is_gone: bool,
    /// Whether a lifecycle rule deleted it, and not a request.
    pub is_expired: bool,
    pub size: u64,
    pub version: Option<Version>,
}

impl Notice {
    pub fn created(location: Location) -> Self {
        Self { location, literal: None, is_gone: false, is_expired: false, size: 0, version: None }
    }

    pub fn spellings(&self) -> impl Iterator<Item = &Location> {
        [&self.location].into_iter().chain(&self.literal)
    }

    /// The objects that this may be about. An ambiguous key costs one request.
    pub async fn locations(&self, store: &dyn Store) -> Result<Vec<Location>> {
        let Some(literal) = &self.literal else { return Ok(vec![self.location.clone()]) };
        Ok(match store.head(&self.location).await? {
            None => vec![literal.clone()],
            Some(decoded) if Some(&decoded.version) == self.version.as_ref() => vec![decoded.location],
            Some(decoded) => vec![decoded.location, literal.clone()],
        })
    }
}
