//! What to do with a path that holds several types, and finding those paths.
use serde::{Deserialize, Serialize};

use crate::maps::Place;
use crate::{Column, Kind, Nest, Observed, Origin, Path, Step};

/// The types of JSON.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JsonType {
    Boolean,
    Bigint,
    Double,
    String,
    Struct,
    Array,
}

impl JsonType {
    pub const ALL: [Self; 6] = [Self::Bigint, Self::Double, Self::String, Self::Boolean, Self::Struct, Self::Array];

    pub fn word(self) -> &'static str {
        match self {
            Self::Array => Nest::Array.word(),
            _ => self.scalar().unwrap_or(Kind::Struct).word(),
        }
    }

    fn scalar(self) -> Option<Kind> {
        match self {
            Self::Boolean => Some(Kind::Boolean),
            Self::Bigint => Some(Kind::Bigint),
            Self::Double => Some(Kind::Double),
            Self::String => Some(Kind::String),
            Self::Struct | Self::Array => None,
        }
    }

    fn is_in(self, seen: &Observed) -> bool {
        match self {
            Self::Boolean => seen.booleans > 0,
            Self::Bigint => seen.integers > 0,
            Self::Double => seen.integers + seen.doubles > 0,
            Self::String => seen.strings > 0,
            Self::Struct => seen.object.is_some(),
            Self::Array => seen.list.is_some(),
        }
    }
}

/// How a record writes a time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeFormat {
    /// ISO 8601, or an epoch whose unit shows in its size.
    #[default]
    Usual,
    /// An epoch, in units of ten to this power of nanoseconds.
    Epoch(u8),
    Pattern(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Cast(Kind, TimeFormat),
    Project(JsonType),
    MakeCols,
    MakeStruct,
    Map,
    Json,
}

impl Action {
    pub fn parse(text: &str) -> Option<Self> {
        let (word, rest) = text.trim().split_once(':').map_or((text.trim(), None), |(word, rest)| (word, Some(rest)));
        Some(match (word.trim().to_lowercase().as_str(), rest) {
            ("make_cols", None) => Self::MakeCols,
            ("make_struct", None) => Self::MakeStruct,
            ("map", None) => Self::Map,
            ("json", None) => Self::Json,
            ("cast", Some(rest)) => Self::parse(rest).filter(|action| matches!(action, Self::Cast(..)))?,
            ("project", Some(name)) => {
                let word = match Kind::parse(name) {
                    Some(Kind::Tinyint | Kind::Smallint | Kind::Int) => Kind::Bigint.word(),
                    Some(Kind::Float) => Kind::Double.word(),
                    Some(kind) => kind.word(),
                    None => name.trim(),
                };
                Self::Project(JsonType::ALL.into_iter().find(|known| known.word() == word)?)
            }
            (name, None) => Self::Cast(Kind::parse(name)?, TimeFormat::Usual),
            (name, Some(format)) => {
                let format = match format.trim() {
                    "s" | "seconds" => TimeFormat::Epoch(9),
                    "ms" | "millis" => TimeFormat::Epoch(6),
                    "us" | "micros" => TimeFormat::Epoch(3),
                    "ns" | "nanos" => TimeFormat::Epoch(0),
                    pattern => TimeFormat::Pattern(pattern.to_owned()),
                };
                Self::Cast(Kind::parse(name).filter(|kind| kind.is_time())?, format)
            }
        })
    }
}

/// The outermost choices in `observed`, each with what the table's `action` means for it.
/// A published column keeps its type, so other types are cast or projected to that.
pub fn find_choices(action: &Action, observed: &Observed, columns: &[Column]) -> Vec<(Path, Action)> {
    let mut search = Search { action, path: Vec::new(), found: Vec::new() };
    search.inside(observed, &Place::of(columns, &Origin::Record), columns);
    search.found
}

struct Search<'a> {
    action: &'a Action,
    path: Vec<Step>,
    found: Vec<(Path, Action)>,
}

impl Search<'_> {
    fn inside(&mut self, seen: &Observed, place: &Place, fields: &[Column]) {
        if let Some(list) = &seen.list {
            self.at(Step::Elements, &list.element, &place.inside(Nest::Array));
        }
        let Some(object) = &seen.object else { return };
        for (key, field) in &object.fields {
            self.at(Step::Key(key.clone()), field, &Place::of(fields, &Origin::Key(key.clone())));
        }
        if let Some(entries) = &object.entries {
            let published = fields.iter().filter_map(|column| column.origin.key());
            let except = object.fields.keys().map(String::as_str).chain(published).map(str::to_owned).collect();
            self.at(Step::Others(except), entries, &place.inside(Nest::Map));
        }
    }

    fn at(&mut self, step: Step, seen: &Observed, place: &Place) {
        self.path.push(step);
        match self.action_for(seen, place.first_type()) {
            Some(action) => self.found.push((Path(self.path.clone()), action)),
            None => self.inside(seen, place, place.fields()),
        }
        self.path.pop();
    }

    fn action_for(&self, seen: &Observed, published: Option<JsonType>) -> Option<Action> {
        // Whole numbers and fractions are one type in JSON.
        let as_json = |own| if own == JsonType::Bigint { JsonType::Double } else { own };
        let is_there =
            |own: &JsonType| *own != JsonType::Bigint && own.is_in(seen) || published.map(as_json) == Some(*own);
        if JsonType::ALL.into_iter().filter(is_there).count() < 2 {
            return None;
        }
        match (self.action, published) {
            (Action::Cast(..), Some(own)) if let Some(kind) = own.scalar() => {
                Some(Action::Cast(kind, TimeFormat::Usual))
            }
            (Action::Cast(..) | Action::Project(_), Some(own)) => Some(Action::Project(own)),
            (Action::Project(wanted), None) if !wanted.is_in(seen) => None,
            (Action::MakeCols, _) | (_, Some(_)) => None,
            (action, None) => Some(action.clone()),
        }
    }
}
