use std::io::{self, Write};
use std::sync::Arc;

use futures::TryStreamExt;
use lakereflex_core::store::{Opened, Store};
use lakereflex_core::{Error, Kind, Location, Result, blocking, hive};
use lakereflex_shred::write_records;

use crate::Ledger;
use crate::table::is_data;

/// Writes the records of every file that engines see in a converted table, as JSON Lines, and gives `out` back.
pub async fn cat<W: Write + Send + 'static>(store: &dyn Store, table: &Location, mut out: W) -> Result<W> {
    let mut files: Vec<_> = store.list(table).try_collect().await?;
    files.retain(|file| is_data(&file.location, table) && file.size > 0);
    // Read after the listing, the ledger has the columns of every listed file.
    let no_table = || Error::other(format!("there is no converted, Delta or Iceberg table at {table}"));
    let ledger = Arc::new(Ledger::read(store, table).await?.ok_or_else(no_table)?.value);
    for file in files {
        let at = file.location;
        let Opened::Object(mut object) = store.open(&at, None).await? else {
            return Err(Error::new(Kind::Conflict, format!("{at} was replaced while the table was being read")));
        };
        let values = hive::values(at.relative_to(table).unwrap_or_default());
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
