//! Giving a published column another type, which takes the values of its siblings too.
use serde::{Deserialize, Serialize};

use crate::{Column, Kind, Nest, Origin, Path, Step, TimeFormat};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retype {
    /// The names of the struct columns around it, outermost first.
    pub within: Vec<String>,
    pub origin: Origin,
    /// The arrays and maps around the values, which stay.
    pub nesting: Vec<Nest>,
    pub kind: Kind,
    pub format: TimeFormat,
    /// Whether it takes only whole numbers and fractions, and leaves other siblings as they are.
    pub is_fold: bool,
}

/// Visits the fields of the table and of each struct in it, with the names of the columns around them.
fn each_level(columns: &[Column], within: &[String], visit: &mut impl FnMut(&[Column], &[String])) {
    visit(columns, within);
    for column in columns.iter().filter(|column| column.kind == Kind::Struct) {
        each_level(&column.fields, &[within, std::slice::from_ref(&column.name)].concat(), visit);
    }
}

/// One for each place whose numbers are spread over a `bigint` and a `double` column.
pub fn number_folds(columns: &[Column]) -> Vec<Retype> {
    let mut folds = Vec::new();
    each_level(columns, &[], &mut |level, within| {
        let doubles = level.iter().filter(|column| column.kind == Kind::Double);
        let fold = |double: &Column| Retype { is_fold: true, ..Retype::new(within, double, Kind::Double) };
        folds.extend(doubles.map(fold).filter(|fold| level.iter().filter(|column| fold.takes(column)).count() > 1));
    });
    folds
}

/// The dotted names of the columns that hold another type of an earlier column's field.
pub fn siblings(columns: &[Column]) -> Vec<String> {
    let mut names = Vec::new();
    each_level(columns, &[], &mut |level, within| {
        let mut seen = std::collections::HashSet::new();
        let later = level.iter().filter(|column| !seen.insert(&column.origin));
        names.extend(later.map(|column| [within, std::slice::from_ref(&column.name)].concat().join(".")));
    });
    names
}

impl Retype {
    fn new(within: &[String], column: &Column, kind: Kind) -> Self {
        let (origin, nesting) = (column.origin.clone(), column.nesting.clone());
        Self { within: within.to_vec(), origin, nesting, kind, format: TimeFormat::Usual, is_fold: false }
    }

    /// For the column with this dotted name, as engines show it.
    pub fn of(columns: &[Column], name: &str, kind: Kind, format: TimeFormat) -> Option<Self> {
        let name = name.to_lowercase().replace("[*]", "").replace("[]", "");
        let mut within: Vec<_> = name.split('.').map(str::to_owned).collect();
        let last = within.pop()?;
        let column = level(columns, &within)?.iter().find(|column| column.name == last)?;
        let retype = Self { format, ..Self::new(&within, column, kind) };
        matches!(column.origin, Origin::Key(_) | Origin::Record).then_some(retype)
    }

    pub fn takes(&self, column: &Column) -> bool {
        column.origin == self.origin
            && match self.is_fold {
                true => column.nesting == self.nesting && matches!(column.kind, Kind::Bigint | Kind::Double),
                false => column.nesting.starts_with(&self.nesting),
            }
    }

    /// The columns that it takes.
    pub fn members<'a>(&self, columns: &'a [Column]) -> Vec<&'a Column> {
        level(columns, &self.within).into_iter().flatten().filter(|column| self.takes(column)).collect()
    }

    /// The column that stands in the place of the first that it takes.
    pub fn result(&self, columns: &[Column]) -> Option<Column> {
        let (members, level) = (self.members(columns), level(columns, &self.within)?);
        let has_bare_name = level.iter().find(|column| column.origin == self.origin) == members.first().copied();
        // Other names end in a type, which should be the right one.
        let fitting = members.iter().find(|member| !has_bare_name && member.kind == self.kind);
        let name = fitting.or(members.first())?.name.clone();
        Some(Column {
            name,
            origin: self.origin.clone(),
            nesting: self.nesting.clone(),
            kind: self.kind,
            fields: vec![],
        })
    }

    /// As a dotted name.
    pub fn name(&self, columns: &[Column]) -> String {
        self.within.iter().cloned().chain(self.result(columns).map(|column| column.name)).collect::<Vec<_>>().join(".")
    }

    pub fn apply(&self, columns: &mut Vec<Column>) {
        let (mut result, mut level) = (self.result(columns), columns);
        for name in &self.within {
            let Some(outer) = level.iter_mut().find(|column| column.name == *name) else { return };
            level = &mut outer.fields;
        }
        level.retain_mut(|column| !self.takes(column) || result.take().map(|result| *column = result).is_some());
    }

    /// Where records hold its values. `None` for those that are no field, or lie in no field.
    pub fn path(&self, mut level: &[Column]) -> Option<Path> {
        let mut steps = Vec::new();
        let mut enter = |level: &[Column], origin: &Origin, nesting: &[Nest]| {
            steps.push(Step::Key(origin.key()?.to_owned()));
            for (depth, nest) in nesting.iter().enumerate() {
                // A map beside a struct has only the keys that are no fields.
                let beside =
                    level.iter().filter(|column| column.origin == *origin && column.nesting == nesting[..depth]);
                let fields = beside.flat_map(|column| &column.fields).filter_map(|field| field.origin.key());
                steps.push(if *nest == Nest::Map {
                    Step::Others(fields.map(str::to_owned).collect())
                } else {
                    Step::Elements
                });
            }
            Some(())
        };
        for name in &self.within {
            let outer = level.iter().find(|column| column.name == *name)?;
            enter(level, &outer.origin, &outer.nesting)?;
            level = &outer.fields;
        }
        enter(level, &self.origin, &self.nesting).map(|()| Path(steps))
    }
}

fn level<'a>(columns: &'a [Column], within: &[String]) -> Option<&'a [Column]> {
    within.iter().try_fold(columns, |level, name| Some(&level.iter().find(|column| column.name == *name)?.fields[..]))
}
