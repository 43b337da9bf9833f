//! Moves each record of a shaped batch to one of several new ones, in time linear in its values.
use lakereflex_core::Result;

use super::{Batch, Items, Leaf, Object, Rows, Slot, Values};

/// Each destination has a tree of its own, so many at once would take more memory than the values do.
const FAN_OUT: u32 = 32;

/// Where one position goes.
#[derive(Clone, Copy)]
struct Route {
    to: u32,
    at: u32,
}

type Destinations<'a, 'b, T> = &'a mut [Option<&'b mut T>];

impl Batch {
    /// Gives `emit` the records of each group, where `groups` has a number below `count` for each record.
    pub fn split(
        &mut self,
        groups: &[u32],
        count: u32,
        emit: &mut dyn FnMut(u32, &mut Self) -> Result<()>,
    ) -> Result<()> {
        if count <= 1 {
            return if self.rows > 0 { emit(0, self) } else { Ok(()) };
        }
        let span = count.div_ceil(FAN_OUT);
        let mut parts: Vec<Self> = (0..count.div_ceil(span)).map(|_| Self::default()).collect();
        let part_of: Vec<_> = (0..count).map(|group| group / span).collect();
        self.scatter(groups.iter().map(|group| part_of[*group as usize]), &mut parts);
        let mut inner_groups = vec![Vec::new(); parts.len()];
        groups.iter().filter(|_| span > 1).for_each(|group| inner_groups[(group / span) as usize].push(group % span));
        for ((first, mut part), groups) in (0..).step_by(span as usize).zip(parts).zip(inner_groups) {
            part.split(&groups, span, &mut |group, batch| emit(first + group, batch))?;
        }
        Ok(())
    }

    fn scatter(&self, destinations: impl Iterator<Item = u32>, batches: &mut [Self]) {
        let route = |to: u32| {
            let rows = &mut batches[to as usize].rows;
            *rows += 1;
            Route { to, at: *rows - 1 }
        };
        let routes: Vec<_> = destinations.map(route).collect();
        let mut roots: Vec<_> = batches.iter_mut().map(|batch| Some(&mut batch.root)).collect();
        scatter_slot(&self.root, &routes, &mut roots);
    }
}

/// Calls `place` with the destination, the new position and the index of each of `rows`.
#[inline]
fn route_each<T>(rows: &Rows, routes: &[Route], to: Destinations<T>, mut place: impl FnMut(&mut T, Route, usize)) {
    rows.iter().enumerate().for_each(|(index, position)| {
        let route = routes[position];
        if let Some(destination) = &mut to[route.to as usize] {
            place(destination, route, index);
        }
    });
}

fn scatter_leaf<V: Values>(
    from: &Option<Box<Leaf<V>>>,
    routes: &[Route],
    to: Destinations<Slot>,
    pick: impl Fn(&mut Slot) -> &mut Option<Box<Leaf<V>>>,
) {
    let Some(from) = from else { return };
    let mut counts = vec![0; to.len()];
    from.rows.iter().for_each(|position| counts[routes[position].to as usize] += 1);
    let sized = |count| Leaf { values: V::sized_like(&from.values, count), ..Leaf::default() };
    let mut leaves: Vec<_> = counts.into_iter().map(sized).collect();
    from.rows.iter().enumerate().for_each(|(index, position)| {
        let Route { to, at } = routes[position];
        let leaf = &mut leaves[to as usize];
        leaf.rows.push(at);
        leaf.values.push_from(&from.values, index);
    });
    for (slot, Leaf { rows, values, .. }) in to.iter_mut().zip(leaves) {
        if let Some(slot) = slot {
            *pick(slot) = Leaf::boxed(rows, values);
        }
    }
}

/// Gives the routes of the containers themselves.
fn scatter_rows(
    from: &Rows,
    routes: &[Route],
    to: Destinations<Slot>,
    pick: impl Fn(&mut Slot) -> &mut Rows,
) -> Vec<Route> {
    let mut inner = Vec::with_capacity(from.len());
    route_each(from, routes, to, |slot, route, _| {
        let rows = pick(slot);
        inner.push(Route { to: route.to, at: rows.len() as u32 });
        rows.push(route.at);
    });
    inner
}

fn scatter_slot(from: &Slot, routes: &[Route], to: Destinations<Slot>) {
    scatter_leaf(&from.strings, routes, to, |slot| &mut slot.strings);
    scatter_leaf(&from.integers, routes, to, |slot| &mut slot.integers);
    scatter_leaf(&from.doubles, routes, to, |slot| &mut slot.doubles);
    scatter_leaf(&from.booleans, routes, to, |slot| &mut slot.booleans);
    scatter_leaf(&from.exact, routes, to, |slot| &mut slot.exact);
    for (kind, typed) in &from.typed {
        route_each(&typed.rows, routes, to, |slot, route, index| {
            let leaf = slot.typed_leaf(*kind);
            leaf.rows.push(route.at);
            leaf.values.push(typed.values[index]);
        });
    }
    if let Some(list) = &from.list {
        let owners = scatter_rows(&list.rows, routes, to, |slot| &mut slot.list.get_or_insert_default().rows);
        let mut items: Vec<_> = to.iter_mut().map(|slot| Some(&mut slot.as_mut()?.list.as_mut()?.items)).collect();
        scatter_items(&list.items, &owners, &mut items);
    }
    if let Some(object) = &from.object {
        let owners = scatter_rows(&object.rows, routes, to, |slot| &mut slot.object.get_or_insert_default().rows);
        let mut objects: Vec<_> = to.iter_mut().map(|slot| slot.as_mut()?.object.as_deref_mut()).collect();
        scatter_members(object, &owners, &mut objects);
    }
}

fn scatter_members(from: &Object, routes: &[Route], to: Destinations<Object>) {
    for field in &from.fields {
        // Where every destination is sure to get a value, finding out which do would be wasted.
        let is_everywhere = field.slot.variants().any(|rows| rows.len() == routes.len());
        let mut is_used = vec![is_everywhere; to.len()];
        if !is_everywhere {
            field
                .slot
                .variants()
                .flat_map(Rows::iter)
                .for_each(|position| is_used[routes[position].to as usize] = true);
        }
        let mut slots = Vec::with_capacity(to.len());
        for (object, is_used) in to.iter_mut().zip(is_used) {
            slots.push(object.as_mut().filter(|_| is_used).map(|object| object.field(&field.key)));
        }
        scatter_slot(&field.slot, routes, &mut slots);
    }
    if let Some(entries) = &from.entries {
        let mut items: Vec<_> =
            to.iter_mut().map(|object| Some(&mut **object.as_mut()?.entries.get_or_insert_default())).collect();
        scatter_items(entries, routes, &mut items);
    }
}

fn scatter_items(from: &Items, owners: &[Route], to: Destinations<Items>) {
    let mut routes = Vec::with_capacity(from.len() as usize);
    route_each(&Rows::all(owners.len()), owners, to, |items, owner, index| {
        let (range, start) = (from.range(index), items.len());
        routes.extend((start..).take(range.len()).map(|at| Route { to: owner.to, at }));
        items.ends.push(start + range.len() as u32);
        if from.keys.len() > 0 {
            range.for_each(|index| items.keys.push_from(&from.keys, index));
        }
    });
    let mut slots: Vec<_> = to.iter_mut().map(|items| Some(&mut items.as_mut()?.values)).collect();
    scatter_slot(&from.values, &routes, &mut slots);
}
