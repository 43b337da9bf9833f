//! Keeps a damaged file from taking the process down inside the library that reads it.
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

/// Libraries recurse for each level of a schema, and a stack that overflows cannot be caught.
pub const MAX_SCHEMA_DEPTH: usize = 128;
/// A page is unpacked whole.
const MAX_PAGE: i64 = 512 << 20;

thread_local!(static IS_CONTAINED: Cell<bool> = const { Cell::new(false) });

/// Runs a library's code on a file, and gives a cause in place of its panic, which is not printed.
/// Whatever `read` borrows mutably must not be used after that.
pub fn contained<T>(read: impl FnOnce() -> T) -> Result<T, &'static str> {
    static QUIETED: Once = Once::new();
    QUIETED.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_CONTAINED.get() {
                report(panic);
            }
        }));
    });
    let was_contained = IS_CONTAINED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(read));
    IS_CONTAINED.set(was_contained);
    result.map_err(|_| "it is damaged")
}

/// Checks the counts by which the `parquet` crate would allocate or recurse. A footer that the file's
/// `tail` does not hold whole passes, and must be checked again.
pub fn check_parquet_footer(tail: &[u8]) -> Result<(), String> {
    let footer = || {
        let (rest, length) = tail.strip_suffix(b"PAR1")?.split_last_chunk()?;
        rest.get(rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?..)
    };
    match footer().map_or(Some(0), |footer| Thrift(footer).schema_depth()) {
        Some(0..=MAX_SCHEMA_DEPTH) => Ok(()),
        Some(_) => Err(format!("its schema is nested deeper than the limit of {MAX_SCHEMA_DEPTH} levels")),
        None => Err("its footer is not Parquet's metadata".to_owned()),
    }
}

/// The same for the pages of a column chunk. Other faults are left to the crate, which names them better.
pub fn check_parquet_pages(chunk: &[u8]) -> Result<(), String> {
    let mut pages = Thrift(chunk);
    while let Some((size, entries)) = pages.page() {
        if size > MAX_PAGE {
            return Err(format!("it has a page over the limit of {} MiB", MAX_PAGE >> 20));
        }
        // Distinct values take a byte each, apart from one that is empty and two booleans.
        if entries > size.max(0) + 2 {
            return Err("it has a dictionary of more values than bytes".to_owned());
        }
    }
    Ok(())
}

const I32: u8 = 5;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

/// What is left to read, in Thrift's compact protocol.
struct Thrift<'a>(&'a [u8]);

impl Thrift<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn pass(&mut self, bytes: u64) -> Option<()> {
        self.0.split_off(..usize::try_from(bytes).ok()?).map(drop)
    }

    fn unsigned(&mut self) -> Option<u64> {
        let length = self.0.iter().take(10).position(|byte| *byte < 0x80)? + 1;
        Some(self.0.split_off(..length)?.iter().rfold(0, |high, byte| high << 7 | u64::from(byte & 0x7f)))
    }

    fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// The type of the next field, whose number it leaves in `id`. Zero ends the struct.
    fn field(&mut self, id: &mut i16) -> Option<u8> {
        let (step, kind) = self.byte().map(|byte| (byte >> 4, byte & 0xf))?;
        *id = if step == 0 && kind != 0 { self.signed()?.try_into().ok()? } else { id.checked_add(step.into())? };
        Some(kind)
    }

    /// The number of elements, and their type.
    fn list(&mut self) -> Option<(u64, u8)> {
        let (count, kind) = self.byte().map(|byte| (byte >> 4, byte & 0xf))?;
        let count = if count == 0xf { self.unsigned()? } else { count.into() };
        (count <= self.0.len() as u64).then_some((count, kind))
    }

    /// Gives `read` the id and type of each field of a struct.
    fn fields(&mut self, mut read: impl FnMut(&mut Self, i16, u8) -> Option<()>) -> Option<()> {
        let mut id = 0;
        loop {
            match self.field(&mut id)? {
                0 => return Some(()),
                kind => read(self, id, kind)?,
            }
        }
    }

    /// Parquet has no maps and no sets.
    fn skip(&mut self, kind: u8, depth: u8) -> Option<()> {
        match kind {
            1 | 2 => Some(()),
            3 => self.pass(1),
            4..=6 => self.unsigned().map(drop),
            7 => self.pass(8),
            8 => self.unsigned().and_then(|length| self.pass(length)),
            // In a list, a boolean takes a byte.
            LIST if depth < 16 => {
                self.list().and_then(|(count, kind)| (0..count).try_for_each(|_| self.skip(kind.max(3), depth + 1)))
            }
            STRUCT if depth < 16 => self.fields(|this, _, kind| this.skip(kind, depth + 1)),
            _ => None,
        }
    }

    /// Reads up to the number of row groups. The crate checks the counts after that.
    fn schema_depth(&mut self) -> Option<usize> {
        let (mut id, mut deepest) = (0, 0);
        loop {
            match (self.field(&mut id)?, id) {
                (0, _) => return Some(deepest),
                (LIST, 2) => deepest = deepest.max(self.schema()?),
                (LIST, 4) => return self.list().map(|_| deepest),
                (4..=6, 1 | 3) => drop(self.unsigned()?),
                (_, 1..=4) => return None,
                (kind, _) => self.skip(kind, 0)?,
            }
        }
    }

    fn schema(&mut self) -> Option<usize> {
        let (count, mut unread, mut deepest) = (self.list()?.0, Vec::new(), 0);
        for left in (0..count).rev() {
            let mut children = 0;
            self.fields(|this, id, kind| match (id, kind) {
                (5, I32) => this.unsigned().map(|zigzag| children = zigzag.div_ceil(2)),
                (5, _) => None,
                _ => this.skip(kind, 0),
            })?;
            unread.last_mut().into_iter().for_each(|siblings: &mut u64| *siblings -= 1);
            unread.push((children <= left).then_some(children)?);
            deepest = deepest.max(unread.len() - 1);
            while unread.pop_if(|siblings| *siblings == 0).is_some() {}
        }
        Some(deepest)
    }

    /// Its unpacked size, and its entries if it is a dictionary.
    fn page(&mut self) -> Option<(i64, i64)> {
        let (mut size, mut packed, mut entries) = (0, 0, 0);
        self.fields(|this, id, kind| match id {
            2 => this.signed().map(|value| size = value),
            3 => this.signed().map(|value| packed = value),
            7 => this.fields(|this, id, kind| match id {
                1 => this.signed().map(|value| entries = value),
                _ => this.skip(kind, 0),
            }),
            _ => this.skip(kind, 0),
        })?;
        self.pass(packed.try_into().ok()?).map(|()| (size, entries))
    }
}
