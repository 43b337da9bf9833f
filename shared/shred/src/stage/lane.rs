//! One target's share of a chunk: its records, shaped, partitioned and encoded.
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use lakereflex_core::config::{Compression, Drift};
use lakereflex_core::{Error, Result, digest};
use lakereflex_schema::{Action, Column, Maps, Path, RowKey};

use super::records::Records;
use super::staged::{check_partition_count, check_table_count};
use super::{Outcome, Piece, Staged};
use crate::batch::{Batch, Rows, Slot};
use crate::delimited::{CellKind, CellKinds};
use crate::encode::Encoder;
use crate::rejects::Cause;
use crate::shape::{Verdicts, relationalize, rename};
use crate::{FileLayout, Probe, Shape, partition};

const OBJECT_COLUMN: &str = "_source_object";
const OFFSET_COLUMN: &str = "_source_offset";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Keep {
    /// Only the schema is wanted.
    #[default]
    Nothing,
    /// Not encoded, for a dimension.
    Values,
    /// Encoded, where there are enough for a row group.
    Sealed(Compression),
}

/// A table that takes no new columns.
pub struct Fixed {
    /// Those of its records before any are flattened.
    pub columns: Vec<Column>,
    pub layout: FileLayout,
    pub children: BTreeSet<String>,
}

/// What reading must know of one table.
#[derive(Default)]
pub struct Lane {
    pub shape: Arc<Shape>,
    pub maps: Arc<Maps>,
    /// The choices that the table's records have shown, in order.
    pub choices: Vec<(Path, Action)>,
    /// The paths of those that a retype made.
    pub retyped: Vec<Path>,
    /// How the table holds the columns of delimited text, where that is settled.
    pub cell_kinds: CellKinds,
    pub row_keys: Vec<RowKey>,
    pub fixed: Option<Fixed>,
    pub keep: Keep,
    /// If given, it is shown every record, whatever the rules and the filter say.
    pub probe: Option<Arc<Probe>>,
}

/// Records, and the row that each has in its chunk.
struct Share<'a> {
    batch: Cow<'a, Batch>,
    rows: Vec<usize>,
}

impl Share<'_> {
    fn retain(&mut self, is_kept: &[bool]) {
        if is_kept.contains(&false) {
            match &mut self.batch {
                Cow::Owned(batch) => batch.retain(is_kept),
                Cow::Borrowed(batch) => self.batch = Cow::Owned(batch.filtered(is_kept)),
            }
            self.rows = self.rows.iter().zip(is_kept).filter_map(|(row, is_kept)| is_kept.then_some(*row)).collect();
        }
    }
}

impl Lane {
    pub(crate) fn cell_kind(&self, name: &str) -> Option<CellKind> {
        let settled = self.cell_kinds.get(self.shape.new_key(name)).copied();
        if self.shape.casts_to_string(name) { Some(CellKind::Text) } else { settled }
    }

    /// Also gives memory that the next chunk can use.
    pub(super) fn take(&self, batch: Cow<Batch>, records: &Records, encoder: &mut Option<Encoder>) -> (Outcome, Slot) {
        let mut staged = Box::new(Staged { set_aside: records.set_aside.clone(), ..Staged::default() });
        let taken = self.shaped(batch, records, &mut staged).and_then(|(mut batch, rows)| {
            if let Some(probe) = &self.probe {
                let offsets: Vec<_> = rows.iter().map(|row| records.place(*row).offset).collect();
                if self.shape.settings.relationalize {
                    batch = relationalize(batch, (&digest(records.source.as_bytes()), &offsets), None).swap_remove(0).1;
                }
                probe.note(&mut batch, &offsets);
                return Ok(Slot::default());
            }
            staged.observed = batch.root.observe();
            if self.keep != Keep::Nothing && !staged.observed.is_overfull() {
                self.keep_pieces(&mut batch, &rows, records, (encoder, &mut staged))?;
            }
            Ok(batch.root)
        });
        match taken {
            Ok(spare) => (Outcome::Staged(staged), spare),
            Err(error) => (Outcome::Failed(error), Slot::default()),
        }
    }

    fn shaped(&self, mut batch: Cow<Batch>, records: &Records, staged: &mut Staged) -> Result<(Batch, Vec<usize>)> {
        let (shape, mut resolver) = (&self.shape, self.shape.resolver());
        if !shape.restore.is_empty() {
            rename(&mut batch.to_mut().root, &shape.restore);
        }
        let mut is_kept = Cow::Borrowed(records.is_kept);
        if self.probe.is_some() {
            is_kept.to_mut().fill(true);
        } else if let Some(filter) = &shape.filter {
            let holds = filter.holds(&batch, records.is_delimited);
            staged.filtered =
                is_kept.iter().zip(&holds).filter(|(is_kept, holds)| **is_kept && !**holds).count() as u64;
            is_kept = is_kept.iter().zip(holds).map(|(is_kept, holds)| is_kept & holds).collect();
        }
        let batch = shape.selected(&batch, &mut resolver).map_or(batch, Cow::Owned);
        let mut share = Share { rows: (0..batch.rows as usize).collect(), batch };
        share.retain(&is_kept);
        let root = &mut share.batch.to_mut().root;
        shape.apply(root, &mut resolver, records.shapes, &self.retyped)?;
        self.choices.iter().try_for_each(|(path, action)| resolver.at(root, path, &shape.as_read(action)))?;
        if let Some(fixed) = self.fixed.as_ref().filter(|_| shape.matches_catalog) {
            resolver.conform(root, &fixed.columns)?;
        }
        root.regroup(Some(&self.maps));
        if let Some(fixed) = self.fixed.as_ref().filter(|_| shape.settings.drift == Drift::Reject) {
            let verdicts = self.judge_drift(fixed, &share.batch);
            staged
                .set_aside
                .add(records.describe(verdicts.failed.iter().map(|(row, cause)| (share.rows[*row], &**cause)))?);
            share.retain(&verdicts.is_kept);
        }
        let (mut batch, rows) = (share.batch.into_owned(), share.rows);
        if shape.settings.source_columns && batch.rows > 0 {
            add_source_columns(&mut batch, &rows, records);
        }
        (staged.records, staged.misfits, staged.discarded) = (batch.rows.into(), resolver.rescued, resolver.discarded);
        staged.unmatched = rows.iter().filter(|row| records.is_unmatched[**row]).count() as u64;
        Ok((batch, rows))
    }

    fn judge_drift(&self, fixed: &Fixed, batch: &Batch) -> Verdicts {
        let mut verdicts = Verdicts::new(vec![true; batch.rows as usize]);
        let moved: Vec<_> = self.row_keys.iter().filter_map(RowKey::moved_field).collect();
        fixed.layout.find_strays(batch, &moved, &mut |path, kind, rows| {
            // A key can be data.
            let stray = if self.shape.hides_fields() { "one of its values" } else { path };
            let reason = format!("the table has no {} column for {stray}", kind.word());
            verdicts.set_aside(rows, Cause { rule: "drift".to_owned(), reason });
        });
        verdicts.failed.sort_by_key(|(row, _)| *row);
        verdicts
    }

    fn keep_pieces(
        &self,
        batch: &mut Batch,
        rows: &[usize],
        records: &Records,
        (encoder, staged): (&mut Option<Encoder>, &mut Staged),
    ) -> Result<()> {
        let groups = partition::group(batch, &self.row_keys);
        check_partition_count(groups.values.len())?;
        let is_flat = self.shape.settings.relationalize;
        let mut offsets = vec![Vec::new(); groups.values.len()];
        for (index, row) in rows.iter().enumerate().filter(|_| is_flat) {
            offsets[groups.of_rows.get(index).map_or(0, |group| *group as usize)].push(records.place(*row).offset);
        }
        let (source_id, mut serialized) = (digest(records.source.as_bytes()), Vec::new());
        batch.split(&groups.of_rows, groups.values.len() as u32, &mut |group, batch| {
            let share_of = |all: usize| records.text_size * batch.rows as usize / all;
            let text_size = share_of(records.is_kept.len());
            // What a filter leaves of a chunk is a row group too, unless it is very little.
            let is_row_group = share_of(rows.len()) * 2 >= records.chunk_size && text_size * 16 >= records.chunk_size;
            let mut keep = |path: String, batch: &mut Batch| {
                let table = staged.tables.entry(path).or_default();
                if is_flat {
                    table.flat.get_or_insert_default().merge(batch.root.observe());
                }
                let pages = match self.keep {
                    Keep::Sealed(compression) if is_row_group => {
                        encoder.take_if(|encoder| encoder.compression != compression);
                        let encoder = encoder.get_or_insert_with(|| Encoder::new(compression));
                        Some(records.spool.keep(encoder.seal(batch, text_size)?)?)
                    }
                    _ => None,
                };
                serialized.clear();
                postcard::to_extend(&batch, &mut serialized).map_err(Error::other)?;
                let kept = records.spool.keep(&serialized)?;
                let piece = Piece { batch: kept, pages, text_size, rows: batch.rows };
                table.partitions.insert(groups.values[group as usize].clone(), vec![piece]);
                check_table_count(staged.tables.len())
            };
            if !is_flat {
                return keep(String::new(), batch);
            }
            let only_children = self.fixed.as_ref().map(|fixed| &fixed.children);
            let tables = relationalize(std::mem::take(batch), (&source_id, &offsets[group as usize]), only_children);
            tables.into_iter().try_for_each(|(path, mut batch)| keep(path, &mut batch))
        })
    }
}

/// A record's own key of such a name moves aside.
fn add_source_columns(batch: &mut Batch, rows: &[usize], records: &Records) {
    let (all, object) = (Rows::all(rows.len()), batch.members_of_all());
    let objects = Slot::of_strings(all.clone(), rows.iter().map(|_| records.source).collect());
    let offsets = Slot::of_integers(all, rows.iter().map(|row| records.place(*row).offset as i64).collect());
    for (key, ours) in [(OBJECT_COLUMN, objects), (OFFSET_COLUMN, offsets)] {
        let theirs = std::mem::replace(object.field(key), ours);
        object.put_somewhere(&format!("{key}_"), theirs);
    }
}
