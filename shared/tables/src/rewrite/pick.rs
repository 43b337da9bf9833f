//! Tells which rows are to go.
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use lakereflex_core::{Error, Result};
use lakereflex_schema::SOURCE_COLUMN;

use super::Tag;
use crate::Values;

type Test = dyn Fn(&RecordBatch, &Values) -> Result<Vec<bool>> + Send + Sync;

#[derive(Clone)]
pub struct Picker {
    /// The only one that it looks at, if it does not need them all.
    pub(super) column: Option<&'static str>,
    test: Arc<Test>,
}

/// Each row's value of one of our own columns.
pub fn texts<'a>(rows: &'a RecordBatch, column: &str) -> Result<impl Iterator<Item = Option<&'a str>> + use<'a>> {
    let texts = rows.column_by_name(column).and_then(|column| column.as_string_opt::<i32>());
    texts
        .map(IntoIterator::into_iter)
        .ok_or_else(|| Error::bad_data(format!("it no longer has the text column {column}")))
}

impl Picker {
    pub fn new(test: impl Fn(&RecordBatch, &Values) -> Result<Vec<bool>> + Send + Sync + 'static) -> Self {
        Self { column: None, test: Arc::new(test) }
    }

    pub fn by_text(column: &'static str, test: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        let rows = move |rows: &RecordBatch, _: &Values| {
            // Rows of one source or parent lie together.
            let mut last = (None, false);
            let pick = |text| {
                if text != last.0 {
                    last = (text, text.is_some_and(&test));
                }
                last.1
            };
            Ok(texts(rows, column)?.map(pick).collect())
        };
        Self { column: Some(column), ..Self::new(rows) }
    }

    pub fn of_sources(test: impl Fn(&Tag) -> bool + Send + Sync + 'static) -> Self {
        Self::by_text(SOURCE_COLUMN, move |text| Tag::parse(text).is_some_and(|tag| test(&tag)))
    }

    pub(super) fn picks_any(&self, rows: &RecordBatch, values: &Values) -> Result<bool> {
        Ok((self.test)(rows, values)?.contains(&true))
    }

    pub(super) fn others(&self, rows: &RecordBatch, values: &Values) -> Result<RecordBatch> {
        let kept: BooleanArray = (self.test)(rows, values)?.into_iter().map(|is_picked| Some(!is_picked)).collect();
        filter_record_batch(rows, &kept).map_err(Error::other)
    }
}
