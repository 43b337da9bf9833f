//! What is known of a table while its sources are read. Some things that the records show change how they must
//! be read, and then they are read again.
use std::sync::Arc;

use lakereflex_core::Result;
use lakereflex_core::config::Drift;
use lakereflex_schema::{Action, Column, Maps, Observed, Path, find_choices};
use lakereflex_shred::delimited::CellKinds;
use lakereflex_shred::{FileLayout, Fixed, Keep, Lane};

use crate::converter::Input;
use crate::foreign::Foreign;
use crate::roster::Roster;
use crate::sources::Sources;
use crate::table::Table;
use crate::{Ledger, cell_kinds, partitioning, stored_shape};

pub struct Draft {
    /// The stored one, or one with revision zero.
    pub ledger: Arc<Ledger>,
    maps: Arc<Maps>,
    choices: Vec<(Path, Action)>,
    read_as_text: CellKinds,
    /// Those of its records, if it takes no others.
    fixed_columns: Option<Vec<Column>>,
}

impl Draft {
    pub async fn new(table: &mut Table<'_>, inputs: &[&Input<'_>]) -> Result<Self> {
        if table.shape.matches_catalog {
            table.foreign = Some(Foreign::read(table).await?);
        }
        let ledger = match table.ledger().await? {
            Some(ledger) => ledger,
            None => Arc::new(new_ledger(table, inputs).await?),
        };
        ledger
            .row_keys()
            .iter()
            .try_for_each(|key| stored_shape::check_row_key(key, &table.shape))
            .map_err(|error| table.blame(error))?;
        let fixed_columns = match &table.foreign {
            Some(foreign) => Some(foreign.columns(&ledger.columns)?),
            None => ledger.is_fixed(table.target.shape.drift).then(|| ledger.record_columns().to_vec()),
        };
        let (maps, choices) = (ledger.maps.clone(), ledger.choices.clone());
        Ok(Self { ledger, maps, choices, read_as_text: CellKinds::new(), fixed_columns })
    }

    fn columns(&self) -> &[Column] {
        self.fixed_columns.as_deref().unwrap_or(self.ledger.record_columns())
    }

    fn cell_kinds(&self) -> CellKinds {
        self.read_as_text.clone().into_iter().chain(cell_kinds::of_columns(self.columns())).collect()
    }

    pub fn lane(&self, table: &Table) -> Result<Lane> {
        let compression = table.target.compression;
        let fixed = |columns: &Vec<Column>| {
            let children = self.ledger.children.iter().map(|child| child.path.clone()).collect();
            FileLayout::new(columns, compression).map(|layout| Fixed { columns: columns.clone(), layout, children })
        };
        Ok(Lane {
            shape: table.shape.clone(),
            maps: self.maps.clone(),
            choices: self.choices.clone(),
            retyped: self.ledger.retyped.clone(),
            cell_kinds: self.cell_kinds(),
            row_keys: self.ledger.row_keys(),
            fixed: self.fixed_columns.as_ref().map(fixed).transpose()?,
            keep: Keep::Sealed(compression),
            probe: None,
        })
    }

    /// Says whether the records show objects that must be read as maps.
    pub fn learn_maps(&mut self, observed: &Observed) -> bool {
        let row_keys = self.ledger.row_keys();
        let pinned: Vec<_> = row_keys.iter().flat_map(|key| &key.path).map(String::as_str).collect();
        let found = self.maps.with_found(observed, self.columns(), &pinned);
        let is_new = found != *self.maps;
        self.maps = Arc::new(found);
        is_new
    }

    /// Says whether the sources must be read again.
    pub fn learn(&mut self, table: &Table, sources: &Sources) -> bool {
        if self.learn_maps(&sources.observed) {
            return true;
        }
        let mixed = cell_kinds::mixed(&sources.observed, &self.cell_kinds());
        if sources.has_delimited() && !mixed.is_empty() {
            self.read_as_text.extend(mixed);
            return true;
        }
        let Some(action) = &table.shape.choices else { return false };
        let mut found = find_choices(action, &sources.observed, self.columns());
        found.retain(|(path, _)| self.choices.iter().all(|(known, _)| known != path));
        if *action == Action::MakeStruct && !found.is_empty() {
            // Their objects are now a level further down.
            self.maps = self.ledger.maps.clone();
        }
        self.choices.extend_from_slice(&found);
        !found.is_empty()
    }

    /// Whether what was read by this draft also fits a rival's ledger.
    pub fn reads_like(&self, rival: &Self, sources: &Sources) -> bool {
        (self.ledger.revision == 0 || rival.ledger.is_same_epoch(&self.ledger))
            && !sources.has_delimited()
            && (&self.maps, &self.choices, &self.fixed_columns) == (&rival.maps, &rival.choices, &rival.fixed_columns)
            && self.ledger.row_keys() == rival.ledger.row_keys()
    }

    /// The ledger with columns for what was read. It has the same revision if nothing was new.
    pub fn grown(&self, table: &Table, sources: &Sources) -> Ledger {
        let mut next = Ledger { maps: self.maps.clone(), choices: self.choices.clone(), ..(*self.ledger).clone() };
        next.published_as = table.published_as(&next);
        next.shape = stored_shape::settings(&table.target.shape);
        match &self.fixed_columns {
            Some(columns) if table.foreign.is_some() => next.columns.clone_from(columns),
            Some(_) => {}
            None if table.target.shape.relationalize => {
                next.nested = next.with_columns_for(&next.nested, &sources.observed);
                next.grow(sources.flat.get("").unwrap_or(&Observed::default()), Drift::Evolve);
                next.add_children(sources.flat.keys().filter(|path| !path.is_empty()));
            }
            None => next.grow(&sources.observed, Drift::Evolve),
        }
        if next.revision == 0 {
            next.settle_moved_fields(&sources.observed);
        }
        next.revised_from(&self.ledger)
    }
}

async fn new_ledger(table: &Table<'_>, inputs: &[&Input<'_>]) -> Result<Ledger> {
    let (partition_by, sources): (_, Vec<_>) =
        (&table.target.partition_by, inputs.iter().map(|input| &input.key_values).collect());
    let keys = match &table.foreign {
        Some(foreign) => foreign.partition_keys(partition_by.as_deref(), &sources),
        None => partitioning::resolve(partition_by.as_deref(), &sources),
    };
    let keys = keys.map_err(|error| table.blame(error))?;
    let namesakes = Roster::read(&*table.services.store, table.target).await?.namesakes(&table.location)?;
    let mut ledger = Ledger::new(table.services.clock.token(), namesakes, partition_by.clone(), keys);
    ledger.choices.extend(inputs.iter().take(1).flat_map(|input| input.job.retypes.clone()));
    ledger.retyped = ledger.choices.iter().map(|(path, _)| path.clone()).collect();
    if table.foreign.is_none() {
        table.check_new(&table.name(&ledger)).await?;
    }
    Ok(ledger)
}
