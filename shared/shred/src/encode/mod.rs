//! Batches to Parquet.
//!
//! A column chunk holds no names, and its levels follow from its path alone. So values are encoded
//! ("sealed") as soon as they are read, and named only when the file is assembled.
mod bounds;
mod chunk;
mod codec;
mod dictionary;
mod drift;
mod file;
mod layout;
mod levels;
mod render;
mod rescue;
mod rle;
mod row_group;
mod scalar;
mod seal;
mod typed;

pub use chunk::Encoder;
pub use file::{Assembly, FilePlan, Footer};
use lakereflex_core::Error;
pub use layout::{FileLayout, InFolder};
pub use render::SlotText;
pub(crate) use rescue::push_step;
pub use seal::Sealed;

fn parquet_error(error: parquet::errors::ParquetError) -> Error {
    Error::other(error)
}
