use serde::{Deserialize, Serialize};

/// Says which source object, in which generation, a row came from.
pub const SOURCE_COLUMN: &str = "_source";
/// Maps JSON Pointers to the exact text of what the other columns cannot give back.
pub const RESCUED_COLUMN: &str = "_rescued";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Boolean,
    Bigint,
    Double,
    String,
    Struct,
    // Only hints and other people's tables give the rest.
    Tinyint,
    Smallint,
    Int,
    Float,
    Date,
    Timestamp,
    /// Precision and scale.
    Decimal(u8, u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Nest {
    Array,
    Map,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The member of the enclosing object that has this key.
    Key(String),
    /// The record itself, where it is no object or has ids for keys.
    Record,
    Source,
    Rescued,
}

/// The values of one type at one path.
///
/// A choice is several columns with one origin. Inside an array or map they run in parallel, each
/// with nulls where another has the value, so a new type never changes a column that exists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub origin: Origin,
    /// The arrays and maps around the values, outermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nesting: Vec<Nest>,
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Column>,
}

impl Kind {
    pub fn word(self) -> &'static str {
        match self {
            Self::Boolean => "boolean",
            Self::Bigint => "bigint",
            Self::Double => "double",
            Self::String => "string",
            Self::Struct => "struct",
            Self::Tinyint => "tinyint",
            Self::Smallint => "smallint",
            Self::Int => "int",
            Self::Float => "float",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::Decimal(..) => "decimal",
        }
    }

    /// A scalar type, as Hive, Glue or SQL spells it.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.replace(' ', "").to_lowercase();
        let (name, sizes) = text.strip_suffix(')').and_then(|text| text.split_once('(')).unwrap_or((&text, ""));
        Some(match (name, sizes) {
            ("boolean" | "bool", "") => Self::Boolean,
            ("bigint" | "long", "") => Self::Bigint,
            ("double", "") => Self::Double,
            ("string", "") | ("varchar" | "char", _) => Self::String,
            ("tinyint", "") => Self::Tinyint,
            ("smallint", "") => Self::Smallint,
            ("int" | "integer", "") => Self::Int,
            ("float" | "real", "") => Self::Float,
            ("date", "") => Self::Date,
            ("timestamp", "") => Self::Timestamp,
            ("decimal", _) => {
                let (precision, scale) = sizes.split_once(',').unwrap_or((sizes, "0"));
                let precision = precision.parse().ok().filter(|precision| (1..=38).contains(precision))?;
                Self::Decimal(precision, scale.parse().ok().filter(|scale| *scale <= precision)?)
            }
            _ => return None,
        })
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp)
    }

    pub fn hive_type(self) -> String {
        match self {
            Self::Decimal(precision, scale) => format!("decimal({precision},{scale})"),
            _ => self.word().to_owned(),
        }
    }
}

impl Origin {
    pub fn key(&self) -> Option<&str> {
        if let Self::Key(key) = self { Some(key) } else { None }
    }
}

impl Nest {
    /// Spectrum allows no array or map directly inside an array, so a struct with this one field goes between.
    pub const WRAPPER_FIELD: &str = "items";

    pub fn word(self) -> &'static str {
        match self {
            Self::Array => "array",
            Self::Map => "map",
        }
    }
}

impl Column {
    pub fn own() -> [Self; 2] {
        let column = |name: &str, origin, nesting| Self {
            name: name.into(),
            origin,
            nesting,
            kind: Kind::String,
            fields: vec![],
        };
        [column(SOURCE_COLUMN, Origin::Source, vec![]), column(RESCUED_COLUMN, Origin::Rescued, vec![Nest::Map])]
    }

    /// Whether the array or map at this level of the nesting lies in a wrapping struct.
    pub fn is_wrapped(&self, level: usize) -> bool {
        level > 0 && level < self.nesting.len() && self.nesting[level - 1] == Nest::Array
    }

    pub fn hive_type(&self) -> String {
        let mut text = self.kind.hive_type();
        if self.kind == Kind::Struct {
            let fields: Vec<_> =
                self.fields.iter().map(|field| format!("{}:{}", field.name, field.hive_type())).collect();
            text = format!("struct<{}>", fields.join(","));
        }
        for (level, nest) in self.nesting.iter().enumerate().rev() {
            text = match nest {
                Nest::Array => format!("array<{text}>"),
                Nest::Map => format!("map<string,{text}>"),
            };
            if self.is_wrapped(level) {
                text = format!("struct<{}:{text}>", Nest::WRAPPER_FIELD);
            }
        }
        text
    }

    /// The Parquet columns that this takes.
    pub fn leaves(&self) -> usize {
        let keys = self.nesting.iter().filter(|nest| **nest == Nest::Map).count();
        keys + self.fields.iter().map(Self::leaves).sum::<usize>().max(1)
    }
}
