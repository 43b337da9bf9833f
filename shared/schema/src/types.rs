//! Column types, as files hold them and as the catalog spells them.
use serde::{Deserialize, Serialize};

/// Glue takes a type of thousands of levels, which would overflow the stack.
const MAX_LEVELS: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    /// No value has shown it.
    Unknown,
    /// In Hive's spelling.
    Leaf(String),
    Struct(Vec<Field>),
    List(Box<Type>),
    Map(Box<Type>, Box<Type>),
    /// One that engines have no type for, or would misread.
    Unreadable(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    /// As files spell it.
    pub key: String,
    pub kind: Type,
    /// Its name in the catalog, once it is there.
    #[serde(skip)]
    pub name: Option<String>,
}

impl Field {
    pub fn new(key: &str, kind: Type) -> Self {
        Self { key: key.to_owned(), kind, name: None }
    }
}

/// Splits at the commas outside any brackets.
fn parts(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |character| {
        depth += i32::from("<(".contains(character)) - i32::from(">)".contains(character));
        character == ',' && depth == 0
    })
}

impl Type {
    pub fn leaf(name: &str) -> Self {
        Self::Leaf(name.to_owned())
    }

    /// `key_of` gives the key in files for a field's name. What is not understood becomes a leaf.
    pub fn parse(hive: &str, key_of: &impl Fn(&str) -> String) -> Self {
        Self::parse_levels(hive, key_of, MAX_LEVELS)
    }

    fn parse_levels(hive: &str, key_of: &impl Fn(&str) -> String, levels: usize) -> Self {
        let inside = |hive: &str| Self::parse_levels(hive, key_of, levels - 1);
        let field = |part: &str| {
            let (name, kind) = part.split_once(':')?;
            let name = name.trim().trim_matches('`');
            Some(Field { key: key_of(name), kind: inside(kind), name: Some(name.to_owned()) })
        };
        let nested = || {
            let (outer, inner) = hive.trim().strip_suffix('>').filter(|_| levels > 0)?.split_once('<')?;
            match (outer.trim().to_lowercase().as_str(), &parts(inner).collect::<Vec<_>>()[..]) {
                ("array", [element]) => Some(Self::List(inside(element).into())),
                ("map", [key, value]) => Some(Self::Map(inside(key).into(), inside(value).into())),
                ("struct", fields) => fields.iter().copied().map(field).collect::<Option<_>>().map(Self::Struct),
                _ => None,
            }
        };
        nested().unwrap_or_else(|| Self::Leaf(hive.replace(' ', "").to_lowercase().replace("integer", "int")))
    }

    /// For people, with the keys as files spell them.
    pub fn spelled(&self) -> String {
        match self {
            Self::Unknown => "null".to_owned(),
            Self::Leaf(name) | Self::Unreadable(name) => name.clone(),
            Self::List(element) => format!("array<{}>", element.spelled()),
            Self::Map(key, value) => format!("map<{},{}>", key.spelled(), value.spelled()),
            Self::Struct(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|field| format!("{}:{}", field.key, field.kind.spelled())).collect();
                format!("struct<{}>", fields.join(","))
            }
        }
    }

    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::Struct(fields) => fields.iter().map(|field| &field.kind).collect(),
            Self::List(element) => vec![element],
            Self::Map(key, value) => vec![key, value],
            _ => Vec::new(),
        }
    }

    /// Calls `visit` on this type and on each inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.children().into_iter().for_each(|child| child.walk(visit));
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::Leaf(name) if name == "string" || name.starts_with("varchar") || name.starts_with("char"))
    }
}
