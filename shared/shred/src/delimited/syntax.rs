//! Finds the delimiter and quoting under which a text is the most like a table.
use std::collections::HashMap;

use super::cells::CellKind;
use super::rows::{Quotes, Row, Syntax, sample};

/// In order of preference. A space is so common in cells that it must do much better to win.
const DELIMITERS: [(u8, f64); 6] = [(b',', 1.0), (b'\t', 1.0), (b';', 1.0), (b'|', 0.95), (1, 1.0), (b' ', 0.5)];
const ROWS: usize = 100;

pub struct Fit {
    pub syntax: Syntax,
    /// The commonest number of cells.
    pub width: usize,
    /// The share of rows that have it.
    pub evenness: f64,
    pub rows: usize,
    score: f64,
    /// Whether it has several rows, all of one width, and no quote but those around cells.
    is_flawless: bool,
}

/// A wrong delimiter leaves the right one in its cells.
fn plausibility(cell: &str, is_quoted_row: bool, follows_space: bool, rivals: &[char]) -> f64 {
    match CellKind::of(cell.trim().as_bytes()) {
        CellKind::Text if !is_quoted_row && cell.contains(rivals) => 0.2,
        CellKind::Text if !is_quoted_row && cell.contains([',', '"']) => 0.5,
        CellKind::Text if follows_space || cell.starts_with(' ') => 0.7,
        CellKind::Text => 0.9,
        _ => 1.0,
    }
}

fn fit(text: &[u8], is_whole: bool, syntax: Syntax, preference: f64) -> Option<Fit> {
    let rows: Vec<_> =
        sample(text, is_whole, syntax).filter(|row| row.cells.len() > 1 || row.filled() > 0).take(ROWS).collect();
    let is_sound = |row: &&Row| row.quotes != Quotes::Broken && row.cells.len() > 1;
    let mut widths = HashMap::<_, usize>::new();
    rows.iter().filter(is_sound).for_each(|row| *widths.entry(row.cells.len()).or_default() += 1);
    let (width, count) = widths.into_iter().max_by_key(|&(width, count)| (count, width))?;
    let even = || rows.iter().filter(is_sound).filter(|row| row.cells.len() == width);
    // Titles count for little against it, and rows that only lack their last cells for half.
    let titles = rows.iter().take_while(|row| row.cells.len() != width).count();
    let short = rows[titles..].iter().filter(is_sound).filter(|row| row.cells.len() < width).count();
    let evenness = (count as f64 + short as f64 * 0.5) / (rows.len() as f64 - titles as f64 * 0.75);
    // Where every row fits, a delimiter that the first one lacks is no rival.
    let is_rival = |mark: &char| count < rows.len() || rows[0].cells.iter().any(|cell| cell.contains(*mark));
    let rivals = &[';', '\t', '|', '\u{1}'].into_iter().filter(is_rival).collect::<Vec<_>>();
    let cells = even().flat_map(|row| {
        let cells = row.cells.iter().enumerate();
        cells.map(|(column, cell)| {
            plausibility(cell, row.quotes == Quotes::Enclose, syntax.is_spaced && column > 0, rivals)
        })
    });
    let plausible = cells.sum::<f64>() / (count * width) as f64;
    let enclosed = even().filter(|row| row.quotes == Quotes::Enclose).count() as f64 / count as f64;
    let support = count as f64 / (count as f64 + 0.5) * if width == 2 { 0.9 } else { 1.0 };
    let has_numbers = |column: usize| even().skip(1).all(|row| CellKind::of(row.cells[column].as_bytes()).is_typed());
    // A column of words may have a comma in its last row.
    if count == 1 && titles > 1 {
        return None;
    }
    if syntax.delimiter == b' ' && preference < 1.0 && !(count > 2 && width > 2 && (0..width).any(has_numbers)) {
        return None;
    }
    let score = evenness * (0.3 + 0.7 * plausible) * (1.0 + 0.05 * enclosed) * support * preference;
    let is_flawless = count > 1 && count == rows.len() && rows.iter().all(|row| row.quotes <= Quotes::Enclose);
    Some(Fit { syntax, width, evenness, rows: count, score, is_flawless })
}

fn is_spaced(text: &[u8], is_whole: bool, spaced: Syntax) -> bool {
    let rows = || sample(text, is_whole, spaced).take(ROWS);
    spaced.delimiter.is_ascii_punctuation() && !rows().any(|row| row.lacks_space) && rows().any(|row| row.filled() > 1)
}

/// `None` if no delimiter gives any row two cells.
pub fn best(text: &[u8], is_whole: bool, given: Option<u8>) -> Option<Fit> {
    let holds = |needle: &[u8]| memchr::memmem::find(text, needle).is_some();
    // Anything but RFC 4180 must do better than it.
    let quotings = [
        (true, Some(b'"'), false, 1.0),
        (holds(b"\\\""), Some(b'"'), true, 0.99),
        (holds(b"'"), Some(b'\''), false, 0.97),
        (holds(b"\""), None, false, 0.9),
    ];
    let delimiters = given.map_or(DELIMITERS.to_vec(), |given| vec![(given, 1.0)]);
    let mut best: Option<Fit> = None;
    for (delimiter, preference) in delimiters.into_iter().filter(|(delimiter, _)| holds(&[*delimiter])) {
        let mut is_quoted = false;
        for (_, quote, has_backslash, weight) in quotings.into_iter().filter(|(applies, ..)| *applies) {
            let spaced = Syntax { delimiter, quote, has_backslash, is_spaced: true };
            let syntax = Syntax { is_spaced: is_spaced(text, is_whole, spaced), ..spaced };
            let Some(mut fit) = fit(text, is_whole, syntax, preference) else { continue };
            fit.score *= weight;
            // Read without its quotes, a cell of many lines would pass for more rows, and so score better.
            is_quoted |= fit.is_flawless && quote == Some(b'"');
            if quote.is_some() || !is_quoted {
                best = best.filter(|best| best.score >= fit.score).or(Some(fit));
            }
        }
    }
    best
}
