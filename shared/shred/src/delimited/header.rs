//! Tells titles and the header from data.
use std::collections::HashSet;

use super::cells::CellKind;
use super::rows::Row;

const ROWS_COMPARED: usize = 50;
const MAX_TITLE_ROWS: usize = 50;

fn kind(cell: &str) -> CellKind {
    CellKind::of(cell.trim().as_bytes())
}

/// Each run of digits as one `9`, of capitals as one `A` and of other letters as one `a`.
fn pattern(cell: &str) -> Vec<char> {
    let class = |c: char| {
        if c.is_numeric() {
            '9'
        } else if c.is_uppercase() {
            'A'
        } else if c.is_alphabetic() {
            'a'
        } else {
            c
        }
    };
    let mut classes: Vec<_> = cell.trim().chars().map(class).collect();
    classes.dedup();
    classes
}

/// Above zero if the cell is unlike those under it as a name would be, and below if it is like them.
fn evidence(cell: &str, below: &[&str]) -> i32 {
    let cell = cell.trim();
    let is_like = |test: &dyn Fn(&str) -> bool| below.iter().filter(|other| test(other)).count() * 5 >= below.len() * 4;
    let has_digit = |text: &str| text.contains(|c: char| c.is_ascii_digit());
    match kind(cell) {
        CellKind::Empty => 0,
        // Years, dates and the like do head columns, over values of another size.
        typed if typed.is_typed() => {
            if below.is_empty() || below.iter().any(|other| other.trim().len() == cell.len() && kind(other) == typed) {
                -3
            } else {
                -1
            }
        }
        _ if below.is_empty() => 0,
        _ if is_like(&|other| kind(other).is_typed()) && cell.contains(char::is_alphabetic) => {
            if ["NA", "N/A", "NULL", "NAN"].contains(&cell.to_uppercase().as_str()) { 0 } else { 4 }
        }
        _ if below.iter().any(|other| other.trim() == cell) => -2,
        _ if cell.contains("://")
            || cell.find('@').is_some_and(|at| at > 0)
            || !cell.contains(char::is_alphabetic) && has_digit(cell) =>
        {
            -2
        }
        _ if has_digit(cell) && is_like(&|other| pattern(other) == pattern(cell)) => -1,
        _ if below.len() > 1 && !has_digit(cell) && is_like(&|other| has_digit(other) || other.contains('@')) => 2,
        _ => 0,
    }
}

fn is_run_of_years(cells: &[String]) -> bool {
    let numbers: Vec<_> = cells
        .iter()
        .skip_while(|cell| kind(cell) == CellKind::Text)
        .map(|cell| cell.trim().parse::<i32>().ok())
        .collect();
    let is_next = |pair: &[Option<i32>]| {
        pair[0].zip(pair[1]).is_some_and(|(a, b)| (1800..2200).contains(&a) && (1..=10).contains(&b.abs_diff(a)))
    };
    (2..cells.len()).contains(&numbers.len()) && numbers.windows(2).all(is_next)
}

/// With no evidence either way, as in a file of words alone, a row of distinct names is a header.
fn header_score(rows: &[Row]) -> i32 {
    let Some((first, rest)) = rows.split_first() else { return -1 };
    let rest: Vec<_> = rest.iter().filter(|row| row.cells != first.cells).take(ROWS_COMPARED).collect();
    if is_run_of_years(&first.cells)
        && !rest.first().is_some_and(|row| row.cells.last() == first.cells.last() || is_run_of_years(&row.cells))
    {
        return 4;
    }
    let of_column = |(column, cell): (usize, &String)| {
        let below = rest.iter().filter_map(|row| row.cells.get(column)).filter(|cell| kind(cell) != CellKind::Empty);
        evidence(cell, &below.map(String::as_str).collect::<Vec<_>>())
    };
    let distinct: HashSet<_> = first.cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty()).collect();
    first.cells.iter().enumerate().map(of_column).sum::<i32>()
        - i32::from(distinct.len() < first.filled() || distinct.is_empty())
}

/// The index of the table's first row, and whether that is a header. `width` is that of most rows.
pub fn find(rows: &[Row], width: usize, given: Option<bool>) -> (usize, bool) {
    // A spreadsheet pads its titles to the table's width.
    let is_sparse = |row: &Row| {
        row.filled() == 0
            || width > 1 && row.filled() == 1 && !row.cells[0].is_empty() && !kind(&row.cells[0]).is_typed()
    };
    let may_be_title = |row: &&Row| {
        is_sparse(row) || row.cells.len() != width || row.filled() * 2 <= width || row.cells[0].starts_with('#')
    };
    let is_surely_title =
        |row: &&Row| row.filled() == 0 || is_sparse(row) && (row.cells.len() == 1 || row.cells[0] == "sep=");
    let sure = rows.iter().take_while(is_surely_title).count();
    let sparse = rows.iter().take(MAX_TITLE_ROWS).take_while(|row| is_sparse(row)).count().max(sure);
    let most = rows.iter().take(MAX_TITLE_ROWS).take_while(may_be_title).count().max(sparse);
    // Rows are given up as titles only for a header under them, and full ones only for a clear header.
    let clear = (sparse..=most).find(|start| {
        rows.get(*start).is_some_and(|row| row.cells.len() == width && row.filled() * 2 >= width)
            && header_score(&rows[*start..]) > 0
    });
    match (given, clear) {
        (Some(false), _) => (sure, false),
        (_, Some(start)) => (start, true),
        _ if sparse < rows.len() && (given == Some(true) || header_score(&rows[sparse..]) >= 0) => (sparse, true),
        _ => (sure, given == Some(true)),
    }
}
