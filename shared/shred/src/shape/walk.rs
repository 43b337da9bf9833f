//! Follows a path through a batch. A key looks into arrays too, so `items.sku` is `items[*].sku`.
use lakereflex_schema::Step;

use crate::batch::{Object, Slot};

type Visit<'a, T> = &'a mut dyn FnMut(&mut T);

/// Visits the slots at a path, and is `passing` each one above them.
pub fn slots(slot: &mut Slot, steps: &[Step], passing: Visit<Slot>, visit: Visit<Slot>) {
    let Some((step, rest)) = steps.split_first() else { return visit(slot) };
    if step.is_in_array() && !rest.iter().all(Step::is_in_array) {
        return slots(slot, rest, passing, visit);
    }
    passing(slot);
    if let Some(list) = &mut slot.list {
        slots(&mut list.items.values, if step.is_in_array() { rest } else { steps }, passing, visit);
    }
    let Some(object) = slot.object.as_mut().filter(|_| !step.is_in_array()) else { return };
    let is_any = step.key().is_none();
    object.lift(|key| step.matches(key) != is_any);
    for field in object.fields.iter_mut().filter(|field| step.matches(field.key.as_bytes())) {
        slots(&mut field.slot, rest, passing, visit);
    }
    if let Some(entries) = object.entries.as_mut().filter(|_| is_any) {
        slots(&mut entries.values, rest, passing, visit);
    }
}

/// Visits the objects that could hold the last key of a path.
pub fn owners(slot: &mut Slot, steps: &[Step], passing: &mut (impl FnMut(&mut Slot) + Clone), visit: Visit<Object>) {
    let last = steps.iter().rposition(|step| !step.is_in_array()).unwrap_or(0);
    let (above, mut in_owner) = (&steps[..last], passing.clone());
    let end = above.iter().rposition(|step| !step.is_in_array()).map_or(0, |key| key + 1);
    slots(slot, &above[..end], passing, &mut |slot| {
        let mut next = Some(slot);
        while let Some(slot) = next {
            in_owner(slot);
            slot.object.iter_mut().for_each(|object| visit(object));
            next = slot.list.as_mut().map(|list| &mut list.items.values);
        }
    });
}
