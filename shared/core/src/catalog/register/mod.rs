//! The one place that writes tables and partitions, and keeps what others added to them.
mod growing;
pub mod mirror;

pub use growing::{Definition, home_of, is_of, is_ours, partitions, relocate, table};

use super::{Catalog, Column, Storage, Table, TableName};
use crate::state::Stored;
use crate::{Clock, Error, Kind, Result};

/// Marks a comment as ours to rewrite.
const COMMENT_MARK: &str = "lakereflex: ";
const MAX_COMMENT: usize = 255;
const ATTEMPTS: u32 = 20;
/// What Glue writes in one call, which fits easily in one lease. Each partition carries the whole column list.
const PARTITIONS_AT_ONCE: usize = 100;

/// A column comment that Glue accepts, and that later runs know as ours.
pub fn own_comment(text: &str) -> String {
    let mut comment = format!("{COMMENT_MARK}{}", text.replace(char::is_control, " "));
    comment.truncate(comment.floor_char_boundary(MAX_COMMENT));
    comment
}

/// Our column in place of `old`, with the comment that someone else gave it.
fn laid_over(ours: &Column, old: &Column) -> Column {
    let theirs = old.comment.clone().filter(|comment| !comment.is_empty() && !comment.starts_with(COMMENT_MARK));
    Column { comment: theirs.or_else(|| ours.comment.clone()), ..ours.clone() }
}

fn partition_storage(table: &Table, location: String) -> Storage {
    let columns = table.storage.columns.iter().map(|column| Column { comment: None, ..column.clone() });
    Storage {
        location,
        columns: columns.collect(),
        format: table.storage.format.clone(),
        parameters: table.storage.parameters.clone(),
    }
}

/// Writes what `plan` makes of the table, if anything, and plans again if a rival came first.
/// `read` saves a request, if the caller has read the table already.
pub async fn change_table(
    catalog: &dyn Catalog,
    clock: &dyn Clock,
    name: &TableName,
    mut read: Option<Stored<Table>>,
    plan: impl AsyncFn(Option<&Table>) -> Result<Option<Table>>,
) -> Result<()> {
    for attempt in 0..ATTEMPTS {
        let present = match read.take() {
            None => catalog.table(name).await?,
            read => read,
        };
        let written = match (plan(present.as_ref().map(|present| &present.value)).await?, &present) {
            (Some(next), None) => catalog.create_table(name, &next).await?,
            (Some(next), Some(present)) if next != present.value => {
                catalog.update_table(name, &next, &present.version).await?
            }
            _ => true,
        };
        if written {
            return Ok(());
        }
        tokio::time::sleep(clock.backoff(attempt)).await;
    }
    Err(Error::new(Kind::Conflict, format!("other writers keep changing the table {name}")))
}
