use std::io::Write;
use std::sync::Arc;

use lakereflex_core::store::Store;
use lakereflex_core::{Error, Location, Result};
use lakereflex_tables::rewrite::values_in_path;
use lakereflex_tables::{Format, Table, Values};

use crate::Ledger;
use crate::plain::live_files;

/// Writes the records of every file that engines see in a converted table, as JSON Lines.
pub async fn cat(store: &Arc<dyn Store>, table: &Location, out: &mut impl Write) -> Result<()> {
    let no_table = || Error::other(format!("there is no converted, Delta or Iceberg table at {table}"));
    let (files, ledger) = live_files(&**store, table).await?.ok_or_else(no_table)?;
    let files = files.into_iter().map(|file| (table.join(&file.path), file.size, values_in_path(&file.path)));
    let render = move |rows, values: &Values| ledger.lines(rows, values, Vec::new());
    lakereflex_tables::cat_files(store, files.collect(), render, out).await
}

/// Writes a Delta or Iceberg table's rows or, for one that `convert` made, its records. Columns that another writer
/// added to that have no place in a record, so it then shows as rows too.
pub async fn cat_table(store: &Arc<dyn Store>, table: &Table, omitted: &[String], out: &mut impl Write) -> Result<()> {
    let (head, files) = (table.head(), table.files().await?);
    let may_be_ours = head.format() == Format::Delta && omitted.is_empty();
    let ledger = if may_be_ours { Ledger::read(&**store, &head.root).await? } else { None };
    let mut ledgers = ledger.into_iter().flat_map(|ledger| [ledger.value.once_retyped(), ledger.value]);
    let Some(ledger) = ledgers.find(|ledger| ledger.in_log(None).covers(head)) else {
        return lakereflex_tables::cat(store, (head, files), omitted, out).await;
    };
    let render = move |rows, values: &Values| ledger.lines(rows, values, Vec::new());
    lakereflex_tables::cat_as(store, (head, files), &[], render, out).await
}
