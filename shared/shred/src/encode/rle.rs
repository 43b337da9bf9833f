//! Parquet's hybrid of runs and bit packing, worked in groups of eight values.

/// So that a packed run's header is one byte.
const MAX_PACKED_GROUPS: usize = 63;

pub trait Packable: Copy + PartialEq + Default + Into<u32> {
    /// Eight values of `width` bits each, the first lowest.
    fn pack(group: &[Self; 8], width: u32) -> u128;
}

/// Joins neighbouring lanes of `lane` bits, of which `used` hold data.
#[inline(always)]
fn join_lanes(word: u64, lane: u32, used: u32) -> u64 {
    let even_lanes = u64::MAX / ((1 << lane) + 1);
    word & even_lanes | (word >> lane & even_lanes) << used
}

impl Packable for u8 {
    #[inline(always)]
    fn pack(group: &[u8; 8], width: u32) -> u128 {
        let pairs = join_lanes(u64::from_le_bytes(*group), 8, width);
        join_lanes(join_lanes(pairs, 16, width * 2), 32, width * 4).into()
    }
}

impl Packable for u16 {
    #[inline(always)]
    fn pack(group: &[u16; 8], width: u32) -> u128 {
        let four = |values: &[u16]| {
            let word = values.iter().rev().fold(0, |word, &value| word << 16 | u64::from(value));
            u128::from(join_lanes(join_lanes(word, 16, width), 32, width * 2))
        };
        four(&group[..4]) | four(&group[4..]) << (width * 4)
    }
}

pub fn write_varint(mut value: usize, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub fn write_run(value: u32, count: usize, width: u32, out: &mut Vec<u8>) {
    write_varint(count << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8) as usize]);
}

pub fn write<T: Packable>(values: &[T], width: u32, out: &mut Vec<u8>) {
    let (groups, tail) = values.as_chunks::<8>();
    // A shorter run saves less than the two headers that it costs, and its branches cost more.
    let shortest_run = (8 / width.max(1) as usize).max(1);
    let (mut packed_from, mut index) = (0, 0);
    while index + shortest_run <= groups.len() {
        let same = [groups[index][0]; 8];
        if groups[index..index + shortest_run].iter().fold(true, |all, group| all & (*group == same)) {
            let run = groups[index..].iter().take_while(|group| **group == same).count();
            write_packed(&groups[packed_from..index], width, out);
            write_run(same[0].into(), run * 8, width, out);
            index += run;
            packed_from = index;
        } else {
            index += shortest_run;
        }
    }
    write_packed(&groups[packed_from..], width, out);
    if !tail.is_empty() {
        let mut last = [T::default(); 8];
        last[..tail.len()].copy_from_slice(tail);
        write_packed(&[last], width, out);
    }
}

fn write_packed<T: Packable>(groups: &[[T; 8]], width: u32, out: &mut Vec<u8>) {
    for groups in groups.chunks(MAX_PACKED_GROUPS) {
        out.push((groups.len() << 1 | 1) as u8);
        let mut at = out.len();
        out.resize(at + groups.len() * width as usize + 16, 0);
        for group in groups {
            out[at..at + 16].copy_from_slice(&T::pack(group, width).to_le_bytes());
            at += width as usize;
        }
        out.truncate(at);
    }
}
