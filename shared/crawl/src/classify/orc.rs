//! ORC's footer. The library's own reader unpacks it without a limit, and never returns from a type that holds itself.
use std::io::Read;

use bytes::Bytes;
use lakereflex_core::damage::{MAX_SCHEMA_DEPTH, contained};
use lakereflex_schema::types::{Field, Type};
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, CompressionKind, PostScript};
use prost::Message;

use super::columnar::Footer;
use crate::shape::{Format, Reading, Shape};

const MAX_UNPACKED: usize = 16 << 20;

/// All that is needed of the footer. Each is decoded when its parent names it, and taken then.
#[derive(Message)]
struct Types {
    #[prost(bytes = "vec", repeated, tag = "4")]
    encoded: Vec<Vec<u8>>,
}

pub fn footer(tail: &Bytes, size: u64) -> Footer {
    let script = || {
        let (length, rest) = tail.split_last()?;
        let (rest, script) = rest.split_at(rest.len().checked_sub(usize::from(*length))?);
        let script = PostScript::decode(script).ok()?;
        let needed = script.footer_length?.checked_add((tail.len() - rest.len()) as u64)?;
        (needed <= size).then_some((script.compression(), needed, rest))
    };
    let Some((codec, needed, rest)) = script() else { return Footer::Damaged("it has no postscript".to_owned()) };
    let Some(start) = tail.len().checked_sub(needed as usize) else { return Footer::Longer(needed) };
    let kind = |footer: Vec<u8>| Types::decode(&footer[..]).ok()?.kind(0, 0);
    match unpacked(&rest[start..], codec).map(kind) {
        Some(Some(Type::Struct(fields))) => Footer::Read(Shape::new(Format::Orc, Reading::Orc, fields)),
        Some(_) => Footer::Damaged(format!("its types form no struct of up to {MAX_SCHEMA_DEPTH} levels")),
        None => Footer::Damaged(format!("it does not unpack, within the limit of {} MiB", MAX_UNPACKED >> 20)),
    }
}

fn unpacked(mut packed: &[u8], codec: CompressionKind) -> Option<Vec<u8>> {
    if codec == CompressionKind::None {
        return (packed.len() <= MAX_UNPACKED).then(|| packed.to_vec());
    }
    let (mut whole, mut scratch) = (Vec::new(), Vec::new());
    while !packed.is_empty() {
        let &[low, middle, high] = packed.split_off(..3)? else { return None };
        let block = packed.split_off(..u32::from_le_bytes([low, middle, high, 0]) as usize >> 1)?;
        let room = MAX_UNPACKED.checked_sub(whole.len())?;
        let mut read = |from: &mut dyn Read| from.take(room as u64 + 1).read_to_end(&mut whole).ok().map(drop);
        match codec {
            _ if low & 1 == 1 => read(&mut &*block)?,
            CompressionKind::Zlib => read(&mut flate2::bufread::DeflateDecoder::new(block))?,
            CompressionKind::Zstd => read(&mut zstd::Decoder::with_buffer(block).ok()?)?,
            CompressionKind::Lzo => {
                whole.extend(contained(|| lzokay_native::decompress_all_bounded(block, room)).ok()?.ok()?)
            }
            _ => {
                // Neither packs more than this much into a byte.
                scratch.resize(room.min(block.len() * 255), 0);
                let length = match codec {
                    CompressionKind::Snappy => snap::raw::Decoder::new().decompress(block, &mut scratch).ok()?,
                    _ => lz4_flex::block::decompress_into(block, &mut scratch).ok()?,
                };
                whole.extend(&scratch[..length]);
            }
        }
    }
    (whole.len() <= MAX_UNPACKED).then_some(whole)
}

impl Types {
    fn kind(&mut self, index: u32, depth: usize) -> Option<Type> {
        let encoded = std::mem::take(self.encoded.get_mut(index as usize)?);
        let held =
            proto::Type::decode(&encoded[..]).ok().filter(|_| !encoded.is_empty() && depth <= MAX_SCHEMA_DEPTH)?;
        let mut inner = |index: &u32| self.kind(*index, depth + 1);
        Some(Type::leaf(match (Kind::try_from(held.kind.unwrap_or(0)).ok()?, &held.subtypes[..]) {
            (Kind::Boolean, _) => "boolean",
            (Kind::Byte, _) => "tinyint",
            (Kind::Short, _) => "smallint",
            (Kind::Int, _) => "int",
            (Kind::Long, _) => "bigint",
            (Kind::Float, _) => "float",
            (Kind::Double, _) => "double",
            (Kind::String | Kind::Varchar | Kind::Char, _) => "string",
            (Kind::Binary, _) => "binary",
            (Kind::Date, _) => "date",
            (Kind::Timestamp, _) => "timestamp",
            // Hive 0.11 stored none, and meant these.
            (Kind::Decimal, _) if held.precision() == 0 => "decimal(38,18)",
            (Kind::Decimal, _) => return Some(Type::Leaf(format!("decimal({},{})", held.precision(), held.scale()))),
            (Kind::Struct, children) if children.len() == held.field_names.len() => {
                let field = |(name, child): (&String, _)| Some(Field::new(name, inner(child)?));
                return held.field_names.iter().zip(children).map(field).collect::<Option<_>>().map(Type::Struct);
            }
            (Kind::List, [element]) => return Some(Type::List(inner(element)?.into())),
            (Kind::Map, [key, value]) => return Some(Type::Map(inner(key)?.into(), inner(value)?.into())),
            (Kind::Struct | Kind::List | Kind::Map, _) => return None,
            (Kind::TimestampInstant, _) => {
                return Some(Type::Unreadable("a timestamp with local time zone".to_owned()));
            }
            (Kind::Union, _) => return Some(Type::Unreadable("a union".to_owned())),
        }))
    }
}
