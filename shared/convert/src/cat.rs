use std::io::{self, Write};
use std::sync::Arc;

use lakereflex_core::store::{Opened, Store};
use lakereflex_core::{Error, Kind, Location, Result, blocking, hive};
use lakereflex_shred::write_records;
use lakereflex_tables::{Format, Table, Values};

use crate::Ledger;
use crate::plain::live_files;

/// Writes the records of every file that engines see in a converted table, as JSON Lines, and gives `out` back.
pub async fn cat<W: Write + Send + 'static>(store: &dyn Store, table: &Location, mut out: W) -> Result<W> {
    let no_table = || Error::other(format!("there is no converted, Delta or Iceberg table at {table}"));
    let (files, ledger) = live_files(store, table).await?.ok_or_else(no_table)?;
    let ledger = Arc::new(ledger);
    for file in files {
        let at = table.join(&file.path);
        let Opened::Object(mut object) = store.open(&at, None).await? else {
            return Err(Error::new(Kind::Conflict, format!("{at} was replaced while the table was being read")));
        };
        let values = hive::values(&file.path);
        let ledger = ledger.clone();
        out = blocking(move || {
            // Parquet is read from its end, so a stream will not do.
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut object.reader, &mut copy)?;
            write_records(copy, &ledger.columns, &ledger.in_folder(&values), &mut out)
                .map_err(|error| error.context(&at))?;
            Ok(out)
        })
        .await?;
    }
    Ok(out)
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
