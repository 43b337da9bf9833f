//! Fits one batch to the agreed columns. Sealed chunks are used as they are, late columns get chunks
//! of nulls, whole numbers join their `double` column, and what has no column goes to `_rescued`.
use bytes::Bytes;
use lakereflex_core::{Error, Result};

use super::chunk::{ChunkInfo, Encoder};
use super::layout::{FileLayout, InFolder, Node};
use super::levels::Frame;
use super::render::{ListText, ObjectText, SlotText};
use super::rescue::{Rescued, Trail};
use super::scalar::Scalars;
use super::seal::SealedPages;
use super::typed::TypedValues;
use crate::batch::{Batch, Items, Leaf, List, Object, Rows, Slot};

/// Above this, not every whole number is a double.
const MAX_SAFE_INTEGER: u64 = 1 << 53;

/// The chunks of all columns, in order.
pub struct RowGroup {
    pub(super) rows: u32,
    pub(super) chunks: Vec<(ChunkInfo, Bytes)>,
}

#[derive(Clone)]
enum Placed {
    Sealed(ChunkInfo),
    Fresh(ChunkInfo),
}

struct Fitter<'a> {
    in_folder: &'a [InFolder],
    sealed: SealedPages,
    encoder: Encoder,
    chunks: Vec<Option<Placed>>,
    rescued: Rescued,
}

pub fn fit(
    batch: &Batch,
    sealed_pages: &Bytes,
    layout: &FileLayout,
    source: &str,
    in_folder: &[InFolder],
) -> Result<RowGroup> {
    let mut fitter = Fitter {
        in_folder,
        sealed: SealedPages { bytes: sealed_pages.clone(), compression: layout.compression },
        encoder: Encoder::new(layout.compression),
        chunks: vec![None; layout.schema.num_columns()],
        rescued: Rescued::new(batch.rows),
    };
    let frame = Frame::root(batch.rows);
    fitter.slot(&batch.root, &layout.record, &frame, &Trail::Record)?;
    if let Some(rows) = fitter.rescued.restart_if_overgrown() {
        let mut text = SlotText::new(&batch.root, &frame, &fitter.sealed)?;
        rows.for_each(|row| fitter.rescued.add(&Trail::Record, row, |out| _ = text.write(row, out)));
    }
    let rescued = std::mem::take(&mut fitter.rescued).into_slot();
    fitter.slot(&rescued, &layout.rescued, &frame, &Trail::Record)?;
    if let Some(column) = layout.source.strings {
        fitter.chunks[column] = Some(Placed::Fresh(fitter.encoder.constant(&frame, source)?));
    }
    let fresh_pages = Bytes::from(fitter.encoder.pages);
    let with_bytes = |placed| match placed {
        Some(Placed::Sealed(info)) => Ok((sealed_pages, info)),
        Some(Placed::Fresh(info)) => Ok((&fresh_pages, info)),
        None => Err(Error::bad_data("the ledger has two columns for one path and type")),
    };
    let chunks = fitter
        .chunks
        .into_iter()
        .map(|placed| with_bytes(placed).map(|(pages, info)| (info.clone(), pages.slice(info.range))));
    Ok(RowGroup { rows: batch.rows, chunks: chunks.collect::<Result<_>>()? })
}

impl Fitter<'_> {
    fn slot(&mut self, slot: &Slot, node: &Node, frame: &Frame, trail: &Trail) -> Result<()> {
        // Exact texts come first, so that they win over other text for the same value.
        if let Some(exact) = &slot.exact {
            for (position, text) in exact.rows.iter().zip(exact.values.iter()) {
                self.rescued.add(trail, position, |out| out.extend_from_slice(text));
            }
        }
        let folder_is_string = match trail {
            Trail::Field { above: Trail::Record, key, .. } => {
                self.in_folder.iter().find(|field| field.key == *key).map(|field| field.is_string)
            }
            _ => None,
        };
        if folder_is_string != Some(true) {
            self.leaf(slot.strings.as_deref(), node.strings, frame, trail)?;
        }
        if folder_is_string != Some(false) {
            self.leaf(slot.booleans.as_deref(), node.booleans, frame, trail)?;
            self.numbers(slot, node, frame, trail)?;
        }
        for (kind, column) in &node.typed {
            let (rows, values) = match slot.typed.iter().find(|(own, _)| own == kind) {
                Some((_, leaf)) => (&leaf.rows, &leaf.values[..]),
                None => (&Rows::default(), &[][..]),
            };
            let values = TypedValues { kind: *kind, values: values.into() };
            self.chunks[*column] = Some(Placed::Fresh(self.encoder.chunk(frame, Some(rows), &values)?));
        }
        for (kind, leaf) in &slot.typed {
            if folder_is_string != Some(kind.is_time()) && node.typed.iter().all(|(own, _)| own != kind) {
                for (position, value) in leaf.rows.iter().zip(&leaf.values) {
                    self.rescued.add(trail, position, |out| crate::typed::write_json(*kind, *value, out));
                }
            }
        }
        if slot.list.is_some() || node.element.is_some() {
            self.list(slot.list.as_deref().unwrap_or(&List::default()), node, frame, trail)?;
        }
        if slot.object.is_some() || node.entry.is_some() || !node.fields.is_empty() {
            self.object(slot.object.as_deref().unwrap_or(&Object::default()), node, frame, trail)?;
        }
        Ok(())
    }

    fn leaf<V: Scalars>(
        &mut self,
        leaf: Option<&Leaf<V>>,
        column: Option<usize>,
        frame: &Frame,
        trail: &Trail,
    ) -> Result<()> {
        match (leaf, column) {
            (Some(Leaf { sealed: Some(sealed), .. }), Some(column)) => {
                self.chunks[column] = Some(Placed::Sealed((**sealed).clone()))
            }
            (leaf, Some(column)) => {
                let nothing = Leaf::default();
                let Leaf { rows, values, .. } = leaf.unwrap_or(&nothing);
                self.chunks[column] = Some(Placed::Fresh(self.encoder.chunk(frame, Some(rows), values)?));
            }
            (Some(leaf), None) => {
                let leaf = self.sealed.unseal(leaf, frame)?;
                for (index, position) in leaf.rows.iter().enumerate() {
                    self.rescued.add(trail, position, |out| leaf.values.write_json(index, out));
                }
            }
            (None, None) => {}
        }
        Ok(())
    }

    fn numbers(&mut self, slot: &Slot, node: &Node, frame: &Frame, trail: &Trail) -> Result<()> {
        let Some(integers) = slot.integers.as_ref().filter(|_| node.integers.is_none() && node.doubles.is_some())
        else {
            self.leaf(slot.integers.as_deref(), node.integers, frame, trail)?;
            return self.leaf(slot.doubles.as_deref(), node.doubles, frame, trail);
        };
        let (integers, nothing) = (self.sealed.unseal(integers, frame)?, Leaf::default());
        let doubles = self.sealed.unseal(slot.doubles.as_deref().unwrap_or(&nothing), frame)?;
        let mut doubles = doubles.rows.iter().zip(doubles.values.iter().copied()).peekable();
        let mut merged = Leaf::<Vec<f64>>::default();
        let mut push = |(position, value): (usize, f64)| {
            merged.rows.push(position as u32);
            merged.values.push(value);
        };
        for (index, (position, &value)) in integers.rows.iter().zip(&integers.values).enumerate() {
            while let Some(earlier) = doubles.next_if(|(at, _)| *at < position) {
                push(earlier);
            }
            push((position, value as f64));
            if value.unsigned_abs() > MAX_SAFE_INTEGER {
                self.rescued.add(trail, position, |out| integers.values.write_json(index, out));
            }
        }
        doubles.for_each(push);
        self.leaf(Some(&merged), node.doubles, frame, trail)
    }

    fn list(&mut self, list: &List, node: &Node, frame: &Frame, trail: &Trail) -> Result<()> {
        let List { rows, items } = list;
        let Some(element) = &node.element else {
            let mut text = ListText::new(list, frame, &self.sealed)?;
            rows.iter()
                .enumerate()
                .for_each(|(index, position)| self.rescued.add(trail, position, |out| text.write(index, out)));
            return Ok(());
        };
        self.slot(
            &items.values,
            element,
            &frame.of_items(rows, items, true),
            &Trail::Item { above: trail, owners: rows, items },
        )
    }

    fn object(&mut self, object: &Object, node: &Node, frame: &Frame, trail: &Trail) -> Result<()> {
        let is_record = matches!(trail, Trail::Record);
        if !is_record && node.fields.is_empty() && node.entry.is_none() {
            let (mut text, rows) = (ObjectText::new(object, frame, &self.sealed)?, &object.rows);
            rows.iter()
                .enumerate()
                .for_each(|(index, position)| self.rescued.add(trail, position, |out| text.write(index, out)));
            return Ok(());
        }
        let inner = frame.of_fields(&object.rows);
        let (no_slot, no_node) = (Slot::default(), Node::default());
        let mut is_seen = vec![false; node.fields.len()];
        for field in &object.fields {
            let found = node.fields.get_full(&*field.key).inspect(|(index, ..)| is_seen[*index] = true);
            let trail = Trail::Field { above: trail, objects: &object.rows, key: &field.key };
            self.slot(&field.slot, found.map_or(&no_node, |(.., node)| node), &inner, &trail)?;
        }
        for ((key, node), _) in node.fields.iter().zip(is_seen).filter(|(_, is_seen)| !is_seen) {
            self.slot(&no_slot, node, &inner, &Trail::Field { above: trail, objects: &object.rows, key })?;
        }
        match &object.entries {
            Some(entries) => self.entries(&object.rows, entries, node, frame, trail),
            None if node.entry.is_some() => self.entries(
                &object.rows,
                &Items { ends: vec![0; object.rows.len()], ..Items::default() },
                node,
                frame,
                trail,
            ),
            None => Ok(()),
        }
    }

    fn entries(&mut self, owners: &Rows, items: &Items, node: &Node, frame: &Frame, trail: &Trail) -> Result<()> {
        let inner = frame.of_items(owners, items, false);
        if !node.keys.is_empty() {
            let keys = self.encoder.chunk(&inner, None, &items.keys)?;
            node.keys.iter().for_each(|&column| self.chunks[column] = Some(Placed::Fresh(keys.clone())));
        }
        self.slot(
            &items.values,
            node.entry.as_deref().unwrap_or(&Node::default()),
            &inner,
            &Trail::Item { above: trail, owners, items },
        )
    }
}
