//! Gives columns of a table that has data another type. Most files are rewritten while conversion goes on. A mark in
//! the ledger then holds conversion up, until the remaining files are rewritten and all are switched.
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use lakereflex_core::config::Written;
use lakereflex_core::{Error, Kind, Result};
use lakereflex_schema::{Action, Retype, number_folds};
use lakereflex_shred::{parse_action, retyped};
use lakereflex_tables::rewrite::{Edit, Picker, Rewriter};
use serde::Serialize;

use crate::existing::Existing;
use crate::ledger::Retyping;
use crate::table::made_anew;
use crate::{Converter, Ledger, Named};

/// Each follows a change of the ledger.
const ATTEMPTS: u32 = 10;

#[derive(Debug, Default, Serialize)]
pub struct Retyped {
    pub location: String,
    pub columns: Vec<RetypedColumn>,
    /// Of the table before.
    pub files: u64,
    pub bytes: u64,
    /// Values that went to `_rescued`, in the files that this run rewrote before the switch.
    pub misfits: u64,
}

#[derive(Debug, Serialize)]
pub struct RetypedColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub hive_type: String,
    /// The columns whose values it takes, as `name type`.
    pub from: Vec<String>,
}

impl Converter {
    /// With no column and type, folds the whole numbers and fractions of every field that has both.
    pub async fn retype(&self, named: &Named, wanted: Option<(&str, &str)>) -> Result<Retyped> {
        let table = named.open(self).await?;
        let database = &self.options.database;
        if !table.is_delta()
            && !table.ledger.is_foreign()
            && table.root.bucket().is_some()
            && table.names(database).await?.is_empty()
        {
            return Err(Error::config(format!(
                "the database {database} has no table for {}, whose entry must change with its files",
                table.root
            ))
            .with_hint("pass its --database"));
        }
        let retypes = |ledger: &Ledger| match wanted {
            _ if ledger.is_foreign() => {
                Err(Error::config("match_catalog made it, so its columns are not ours to change"))
            }
            Some((column, kind)) => asked(ledger, column, kind),
            None => Ok(number_folds(&ledger.columns)),
        };
        let done = table.retype(&retypes, database, self.options.dry_run).await;
        done.map_err(|error| error.context(&table.root))
    }
}

fn asked(ledger: &Ledger, column: &str, kind: &str) -> Result<Vec<Retype>> {
    let Action::Cast(kind, format) = parse_action(&Written::in_option("the type", kind))? else {
        return Err(Error::config(format!("`{kind}` is not a plain type"))
            .with_hint("put it under `resolve`, and `rebuild` the table"));
    };
    let Some(retype) = Retype::of(&ledger.columns, column, kind, format) else {
        return Err(Error::config(format!("it has no column `{column}` that can be retyped"))
            .with_hint("name it as `lakereflex describe` does, with dots for a struct's fields. A partition key is always a string"));
    };
    if let Some(path) = retype.path(&ledger.columns).filter(|_| !ledger.is_flat()) {
        let is_done = ledger.choices.contains(&(path, Action::Cast(kind, retype.format.clone())))
            && ledger.retyped(std::slice::from_ref(&retype)).columns == ledger.columns;
        return Ok(Vec::from_iter((!is_done).then_some(retype)));
    }
    // Later records of such a table cannot be cast by the column's name.
    let fold = Retype { is_fold: true, ..retype };
    match number_folds(&ledger.columns).contains(&fold) {
        true => Ok(vec![fold]),
        false => Err(Error::config(
            "a relationalized table's column, or a whole record's, can only fold its numbers into a double",
        )
        .with_hint("give the field its type under `resolve`, and `rebuild` the table")),
    }
}

impl Existing<'_> {
    /// What `retypes` would do.
    pub async fn describe(&self, retypes: &[Retype]) -> Result<Retyped> {
        let columns = &self.ledger.columns;
        let column = |retype: &Retype| RetypedColumn {
            name: retype.name(columns),
            hive_type: retype.result(columns).map(|column| column.hive_type()).unwrap_or_default(),
            from: retype.members(columns).iter().map(|old| format!("{} {}", old.name, old.hive_type())).collect(),
        };
        let files = if retypes.is_empty() { Default::default() } else { self.files().await?.0 };
        Ok(Retyped {
            location: self.root.to_string(),
            columns: retypes.iter().map(column).collect(),
            files: files.values().flatten().count() as u64,
            bytes: files.values().flatten().map(|file| file.size).sum(),
            misfits: 0,
        })
    }

    pub async fn retype(
        &self,
        wanted: &dyn Fn(&Ledger) -> Result<Vec<Retype>>,
        database: &str,
        dry_run: bool,
    ) -> Result<Retyped> {
        let mut failure = made_anew();
        for _ in 0..ATTEMPTS {
            if !dry_run {
                self.again().await?.finish_retype().await?;
            }
            let table = self.again().await?;
            let retypes = wanted(&table.ledger)?;
            let report = table.describe(&retypes).await?;
            if retypes.is_empty() {
                return Ok(report);
            }
            let misfits = Arc::<AtomicU64>::default();
            let edit = table.retype_edit(&retypes, table.ledger.epoch + 1, misfits.clone());
            match if dry_run { table.try_edit(edit.0).await } else { table.try_retype(retypes, edit, database).await } {
                Err(error) if error.kind() == Kind::Conflict => failure = error,
                done => return done.map(|()| Retyped { misfits: misfits.load(Relaxed), ..report }),
            }
        }
        Err(failure)
    }

    /// Writes nothing.
    async fn try_edit(&self, edit: Edit) -> Result<()> {
        let (files, rewriter, _) = self.files().await?;
        rewriter.search(files, &Picker::new(move |rows, _| edit(rows.clone()).map(|_| Vec::new()))).await.map(drop)
    }

    async fn try_retype(&self, retypes: Vec<Retype>, (edit, purpose): (Edit, String), database: &str) -> Result<()> {
        let mut shown_in = Vec::new();
        if self.is_delta() {
            let table =
                self.log().open_with(&self.ledger.in_log(None), &self.settings()).await?.ok_or_else(made_anew)?;
            // A file with columns that the edit does not know would keep a sibling that has gone.
            (self.again().await?.ledger.columns == self.ledger.columns).ok_or_else(made_anew)?;
            Rewriter::new(self.services, &table.head, &self.settings())?
                .edited(table.files_as_logged().await?, &edit, &purpose)
                .await?;
        } else {
            self.with_plans_done(&|_| true, async { Ok(()) }).await?;
            self.edited_files(&edit, &purpose).await?;
            shown_in = self.names(database).await?;
        }
        let retyping = Retyping { retypes, shown_in };
        let hold_up = |ledger: &Ledger| match ledger.is_same_epoch(&self.ledger) && ledger.retyping.is_none() {
            true => Ok(Some(Ledger { epoch: ledger.epoch + 1, retyping: Some(retyping.clone()), ..ledger.clone() })),
            false => Err(made_anew()),
        };
        let marked = self.change_ledger(hold_up).await?;
        marked.finish_retype().await?;
        // A rival may have called it off.
        let columns = self.again().await?.ledger.columns;
        let is_done = |retype: &Retype| matches!(retype.members(&columns)[..], [only] if only.kind == retype.kind);
        retyping.retypes.iter().all(is_done).ok_or_else(made_anew)
    }

    /// The change to each batch of rows, and a text that names it. Columns that come later make no difference to it,
    /// since the files that it was made for have no values in them.
    pub fn retype_edit(&self, retypes: &[Retype], epoch: u64, misfits: Arc<AtomicU64>) -> (Edit, String) {
        let (mut columns, mut steps) = (self.ledger.columns.clone(), Vec::new());
        for retype in retypes {
            steps.push((columns.clone(), retype.clone()));
            retype.apply(&mut columns);
        }
        let step = move |rows, (columns, retype): &(Vec<_>, _)| {
            let (rows, count) = retyped(rows, columns, retype)?;
            misfits.fetch_add(count, Relaxed);
            Ok(rows)
        };
        let edit = move |rows| steps.iter().try_fold(rows, &step);
        (Arc::new(edit), serde_json::json!([self.ledger.id, epoch, retypes]).to_string())
    }

    /// Finishes the one that the ledger is marked with, if any.
    pub async fn finish_retype(&self) -> Result<()> {
        if self.ledger.retyping.is_none() {
            return Ok(());
        }
        if !self.is_delta() {
            return self.with_plans_done(&|_| true, async { Ok(()) }).await;
        }
        let finish = async {
            let table = self.again().await?;
            let Some(Retyping { retypes, .. }) = &table.ledger.retyping else { return Ok(()) };
            let (epoch, next) = (table.ledger.epoch, table.ledger.retyped(retypes));
            let before = Ledger { epoch: epoch - 1, ..table.ledger.clone() };
            let ((edit, purpose), mut log) = (table.retype_edit(retypes, epoch, Arc::default()), self.log());
            table
                .or_call_off(log.retype(
                    (&before.in_log(None), &next.in_log(None)),
                    (&edit, &purpose),
                    &self.settings(),
                ))
                .await?;
            self.change_ledger(|ledger| Ok((*ledger == table.ledger).then(|| next.clone()))).await.map(drop)
        };
        self.with_lease(finish).await?;
        self.publish().await
    }

    /// If the files cannot be rewritten, takes the mark away, so that conversion goes on with the old columns.
    pub async fn or_call_off<T>(&self, rewriting: impl Future<Output = Result<T>>) -> Result<T> {
        let done = rewriting.await;
        if done.as_ref().is_err_and(|error| matches!(error.kind(), Kind::BadData | Kind::Config)) {
            self.change_ledger(|ledger| {
                Ok((*ledger == self.ledger).then(|| Ledger { retyping: None, ..ledger.clone() }))
            })
            .await?;
        }
        done
    }
}
