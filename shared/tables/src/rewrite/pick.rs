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
    /// The top-level columns that it looks at, if it does not need them all.
    pub(super) columns: Option<Vec<String>>,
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
        Self { columns: None, test: Arc::new(test) }
    }

    pub fn reading<'a>(self, columns: impl IntoIterator<Item = &'a str>) -> Self {
        Self { columns: Some(columns.into_iter().map(str::to_owned).collect()), ..self }
    }

    /// Whether it needs only the one column that every file has in one form.
    pub(super) fn goes_by_source(&self) -> bool {
        self.columns.as_deref().is_some_and(|columns| columns == [SOURCE_COLUMN])
    }

    pub fn of_sources(test: impl Fn(&Tag) -> bool + Send + Sync + 'static) -> Self {
        let rows = move |rows: &RecordBatch, _: &Values| {
            // Rows of one source lie together.
            let mut last = (None, false);
            let pick = |text| {
                if text != last.0 {
                    last = (text, text.and_then(Tag::parse).is_some_and(|tag| test(&tag)));
                }
                last.1
            };
            Ok(texts(rows, SOURCE_COLUMN)?.map(pick).collect())
        };
        Self::new(rows).reading([SOURCE_COLUMN])
    }

    pub(super) fn picks_any(&self, rows: &RecordBatch, values: &Values) -> Result<bool> {
        Ok((self.test)(rows, values)?.contains(&true))
    }

    pub(super) fn others(&self, rows: &RecordBatch, values: &Values) -> Result<RecordBatch> {
        let kept: BooleanArray = (self.test)(rows, values)?.into_iter().map(|is_picked| Some(!is_picked)).collect();
        filter_record_batch(rows, &kept).map_err(Error::other)
    }
}
