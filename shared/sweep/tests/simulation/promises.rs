//! What must hold once the faults are over and one sweep has run: the five promises of docs/architecture.md.
use std::sync::Arc;

use futures::TryStreamExt;
use lakereflex_core::catalog::{Catalog, TableName};
use lakereflex_core::store::Store;
use lakereflex_tables::{At, Source, Table};
use serde_json::Value;

use crate::ensure;
use crate::network::Weather;
use crate::script::{Function, Step, Story, table_root};
use crate::stack::{DATABASE, NOTE, Stack};
use crate::watch::{Verdict, at_once};

fn sorted(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut texts: Vec<_> = texts.collect();
    texts.sort();
    texts
}

fn values(text: &[u8]) -> impl Iterator<Item = Value> {
    serde_json::Deserializer::from_slice(text).into_iter().map(Result::unwrap)
}

/// Keys in order, and `1.0` as `1`.
fn spelled(mut record: Value) -> String {
    record.sort_all_objects();
    record.to_string().replace(".0,", ",").replace(".0}", "}")
}

impl Stack<'_> {
    pub async fn sweep_and_check(&self) -> Verdict {
        let instance = self.start("last".to_owned(), Weather::default(), usize::MAX);
        // No sweep makes up for the lost event of a deletion that is to erase rows.
        let erasures =
            self.script.events.iter().filter(|(function, notice)| *function == Function::Convert && notice.is_gone);
        let erasures: Vec<_> = erasures.map(|(_, notice)| notice.clone()).collect();
        let mut failures = self.invoke(&instance, Function::Convert, &erasures).await.unwrap();
        failures.extend(self.invoke(&instance, Function::Sweep, &[]).await.unwrap());
        ensure!(failures.is_empty(), "the last sweep failed: {failures:?}");
        self.check_each_row_once()?;
        if matches!(self.script.story, Story::ToParquet | Story::ToDelta) {
            self.check_nothing_lost().await?;
        }
        self.check_notes_survive()?;

        let before = self.network.trace.lock().unwrap().len();
        // An event for a deleted object adds its partition from the key alone, and then drops it again.
        let is_there = |at| self.script.story != Story::Crawled || self.script.newest.contains_key(at);
        for (function, notice) in self.script.events.iter().filter(|(_, notice)| is_there(&notice.location)) {
            let failures = self.invoke(&instance, *function, std::slice::from_ref(notice)).await.unwrap();
            ensure!(failures.is_empty(), "an old event failed: {failures:?}");
        }
        // What a crash left may still be tidied: a slow writer's files, which stay on their receipt until its deadline,
        // and columns that the ledger got for a source that then went.
        let has_lost_any = self.script.steps.iter().any(|(_, step)| matches!(step, Step::Delete(_) | Step::Expire(_)));
        let is_tidying = |line: &str| {
            line.contains("/_lakereflex/")
                || line.contains(" delete ")
                || has_lost_any && line.contains(" update_table ")
        };
        let mut changes = self.network.trace.lock().unwrap()[before..].to_vec();
        changes.retain(|(line, is_write)| *is_write && !is_tidying(line));
        ensure!(changes.is_empty(), "old events wrote {changes:?}");
        self.check_each_row_once()
    }

    fn records(&self) -> impl Iterator<Item = &Value> {
        self.script.newest.values().flat_map(|content| &content.records)
    }

    fn check_each_row_once(&self) -> Verdict {
        let (names, expected) =
            (self.watch.names(), sorted(self.records().map(|own| own["id"].as_str().unwrap().into())));
        let wanted = (if matches!(self.script.story, Story::ToParquet | Story::Crawled) { 1 } else { 2 })
            << u8::from(self.script.has_child);
        ensure!(names.len() == wanted || expected.is_empty(), "the catalog has the tables {names:?}");
        for name in names {
            let ids = self.watch.query(&name, true)?;
            ensure!(ids.as_ref() == Some(&expected), "{name} has the rows {ids:?}, and not {expected:?}");
            let has_emptied = self.watch.partitions(&name)?.iter().any(|files| files.is_empty());
            ensure!(!has_emptied || self.script.story != Story::Crawled, "{name} has a partition with no files");
        }
        Ok(())
    }

    async fn check_nothing_lost(&self) -> Verdict {
        let (store, root): (Arc<dyn Store>, _) = (self.network.cloud.store.clone(), table_root());
        let mut text = Vec::new();
        let read = match self.script.story {
            _ if self.records().next().is_none() && self.watch.names().is_empty() => Ok(()),
            Story::ToDelta => match Table::open(&store, &Source::folder(&root), At::Latest).await {
                Ok(table) => lakereflex_convert::cat_table(&store, &table, &[], &mut text).await,
                Err(error) => Err(error),
            },
            _ => lakereflex_convert::cat(&store, &root, &mut text).await,
        };
        read.map_err(|error| error.to_string())?;
        let (records, expected) = (sorted(values(&text).map(spelled)), sorted(self.records().cloned().map(spelled)));
        ensure!(records == expected || self.script.has_child, "the table gives back {records:?}, and not {expected:?}");

        let folder = root.join("_lakereflex/rejects/");
        let files: Vec<_> = at_once(store.list(&folder).try_collect());
        let lines =
            files.iter().flat_map(|file| values(&at_once(store.get(&file.location)).unwrap().0).collect::<Vec<_>>());
        let rejects = sorted(lines.map(|line| line["text"].as_str().unwrap().trim_end().to_owned()));
        let broken = sorted(self.script.newest.values().flat_map(|content| content.broken.clone()));
        ensure!(rejects == broken, "the rejects are {rejects:?}, and not {broken:?}");

        let entry = at_once(self.network.cloud.catalog.table(&TableName::parse("t", DATABASE)));
        let types: Vec<_> =
            entry.iter().flat_map(|own| &own.value.storage.columns).filter(|own| own.name.starts_with('n')).collect();
        let has = |kind| types.iter().any(|column| column.hive_type == kind);
        ensure!(!(has("bigint") && has("double")), "sum(n) would miss a part of {types:?}");
        Ok(())
    }

    fn check_notes_survive(&self) -> Verdict {
        for name in &*self.annotated.lock().unwrap() {
            let table = at_once(self.network.cloud.catalog.table(&TableName::parse(name, DATABASE))).unwrap().value;
            let has_comment = table.storage.columns.iter().any(|column| column.comment.as_deref() == Some(NOTE));
            ensure!(
                has_comment && table.parameters.get("owner").is_some_and(|own| own == NOTE),
                "{name} lost its notes"
            );
        }
        Ok(())
    }
}
