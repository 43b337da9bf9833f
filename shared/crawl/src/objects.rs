//! The objects of one run, and their shapes.
use std::sync::Arc;

use futures::{StreamExt, stream};
use indexmap::{IndexMap, IndexSet};
use lakereflex_core::config::CrawlJob;
use lakereflex_core::{Services, digest};
use tokio::sync::Semaphore;

use crate::classify::{classify, first_read};
use crate::define::Counted;
use crate::report::Report;
use crate::shape::{Format, Shape};

const READS_AT_ONCE: usize = 64;
const BYTES_AT_ONCE: usize = 16_000_000;

/// Small, since a crawl holds every one.
pub struct Object {
    pub key: Box<str>,
    pub size: u64,
    /// Changes with the key and the content.
    pub id: u64,
    /// Its number among the [`Shapes`]. `None` until it is read, or if it cannot be.
    pub shape: Option<u32>,
}

impl Object {
    pub fn new(key: &str, size: u64, version: &str) -> Self {
        let id = u64::from_str_radix(&digest(format!("{key}\n{version}").as_bytes())[..16], 16).unwrap_or_default();
        Self { key: key.into(), size, id, shape: None }
    }
}

#[derive(Default)]
pub struct Shapes(IndexSet<Shape>);

impl Shapes {
    pub fn number(&mut self, shape: Shape) -> u32 {
        self.0.insert_full(shape).0 as u32
    }

    pub fn get(&self, number: u32) -> &Shape {
        &self.0[number as usize]
    }

    /// The shape of an object that can be in a table.
    pub fn usable(&self, object: &Object) -> Option<u32> {
        object.shape.filter(|number| self.get(*number).usable().is_some())
    }

    /// Each shape once, in order of first appearance.
    pub fn counted(&self, numbers: impl Iterator<Item = u32>) -> Vec<Counted<'_>> {
        let mut counts = IndexMap::<_, u64>::new();
        numbers.for_each(|number| *counts.entry(number).or_default() += 1);
        counts.into_iter().map(|(number, count)| (number, self.get(number), count)).collect()
    }

    /// Reads the objects that have no shape yet.
    pub async fn classify(&mut self, services: &Services, job: &CrawlJob, objects: &mut [Object], report: &mut Report) {
        let room = Arc::new(Semaphore::new(BYTES_AT_ONCE));
        let read = |object| {
            let object: &mut Object = object;
            let (store, room, at, size, text) =
                (services.store.clone(), room.clone(), job.root.with_key(&*object.key), object.size, job.text);
            // On its own task it can use any processor, and a library's panic is that object's alone.
            let task = tokio::spawn(async move {
                let _held = room.acquire_many(first_read(&at, size)).await;
                classify(&*store, &at, size, &text).await
            });
            async move { (task.await, object) }
        };
        let mut reads = stream::iter(objects.iter_mut().filter(|object| object.shape.is_none()))
            .map(read)
            .buffer_unordered(READS_AT_ONCE);
        while let Some((result, object)) = reads.next().await {
            report.read += 1;
            match result.unwrap_or_else(|_| Ok(Some(Shape::refused(Format::Unknown, "it is too damaged to read")))) {
                Ok(shape) => object.shape = shape.map(|shape| self.number(shape)),
                Err(error) => report.fail(&job.root.with_key(&*object.key), error),
            }
        }
    }
}

/// Which of some sorted objects lie under the folder with this key.
pub fn under(objects: &[Object], folder: &str) -> std::ops::Range<usize> {
    let start = objects.partition_point(|object| *object.key < *folder);
    start..start + objects[start..].partition_point(|object| object.key.starts_with(folder))
}
