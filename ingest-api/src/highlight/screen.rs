//! A terminal's screen: rows of cells, which a cursor overwrites. Each character takes one cell.

use std::collections::VecDeque;

use super::style::{AnsiStyle, MAX_RUNS, Style, StyleRun, set_style};

/// A longer line goes on in the next row, as on a terminal of this width.
pub const MAX_COLUMNS: usize = 1000;
/// The cursor reaches this many rows. Earlier ones are final.
pub const MAX_ROWS: usize = 100;
/// How many cells may be filled or shifted for each byte of output. A short sequence could otherwise cost a row.
pub const SPARE_CELLS_A_BYTE: usize = 4;

#[derive(Clone, Copy)]
struct Cell(char, AnsiStyle);

impl Cell {
    fn blank() -> Self {
        Self(' ', AnsiStyle::default())
    }
}

#[derive(Default)]
struct Row {
    cells: Vec<Cell>,
    /// The line goes on in the next row.
    is_wrapped: bool,
}

pub struct Screen {
    /// The style of what is written next.
    pub ansi: AnsiStyle,
    /// Never empty, and `row` is one of them.
    rows: VecDeque<Row>,
    row: usize,
    column: usize,
    spare_cells: usize,
    /// The rows that are final.
    text: String,
    runs: Vec<StyleRun>,
}

impl Screen {
    pub fn for_output_of(bytes: usize) -> Self {
        Self {
            ansi: AnsiStyle::default(),
            rows: [Row::default()].into(),
            row: 0,
            column: 0,
            spare_cells: MAX_COLUMNS + bytes * SPARE_CELLS_A_BYTE,
            text: String::new(),
            runs: Vec::new(),
        }
    }

    pub fn write(&mut self, character: char) {
        if self.column == MAX_COLUMNS {
            self.rows[self.row].is_wrapped = true;
            self.new_line();
        }
        let length = self.cells().len();
        if !self.spend(self.column.saturating_sub(length)) {
            self.column = length;
        }
        let (column, cell) = (self.column, Cell(character, self.ansi));
        if column >= length {
            self.cells().resize(column + 1, Cell::blank());
        }
        self.cells()[column] = cell;
        self.column += 1;
    }

    pub fn new_line(&mut self) {
        (self.row, self.column) = (self.row + 1, 0);
        if self.row == self.rows.len() {
            self.rows.push_back(Row::default());
        }
        if self.rows.len() > MAX_ROWS {
            self.finish_row();
            self.row -= 1;
        }
    }

    pub fn move_to_column(&mut self, column: usize) {
        self.column = column.min(MAX_COLUMNS - 1);
    }

    pub fn move_right(&mut self, columns: isize) {
        self.move_to_column(self.column.saturating_add_signed(columns));
    }

    pub fn move_down(&mut self, rows: isize) {
        self.row = self.row.saturating_add_signed(rows).min(self.rows.len() - 1);
    }

    pub fn erase_row(&mut self) {
        self.erase(0, MAX_COLUMNS);
    }

    pub fn erase_to_the_left(&mut self) {
        self.erase(0, self.column + 1);
    }

    pub fn erase_to_the_right(&mut self, cells: usize) {
        self.erase(self.column, self.column + cells);
    }

    pub fn erase_below(&mut self) {
        self.erase_to_the_right(MAX_COLUMNS);
        self.rows.truncate(self.row + 1);
    }

    /// The rest of the row moves left.
    pub fn delete(&mut self, cells: usize) {
        let (column, length) = (self.column, self.cells().len());
        if column < length && self.spend(length - column) {
            self.cells().drain(column..length.min(column + cells));
        }
    }

    /// The rest of the row moves right.
    pub fn insert(&mut self, cells: usize) {
        let (column, length) = (self.column, self.cells().len());
        let cells = cells.min(MAX_COLUMNS - length);
        if column < length && self.spend(length - column + cells) {
            self.cells().splice(column..column, std::iter::repeat_n(Cell::blank(), cells));
        }
    }

    pub fn finish(mut self) -> (String, Vec<StyleRun>) {
        while !self.rows.is_empty() {
            self.finish_row();
        }
        (self.text, self.runs)
    }

    fn cells(&mut self) -> &mut Vec<Cell> {
        &mut self.rows[self.row].cells
    }

    fn erase(&mut self, start: usize, end: usize) {
        if end >= self.cells().len() {
            self.cells().truncate(start);
            self.rows[self.row].is_wrapped = false;
        } else if self.spend(end - start) {
            self.cells()[start..end].fill(Cell::blank());
        }
    }

    /// Takes that many spare cells, if there are enough.
    fn spend(&mut self, cells: usize) -> bool {
        self.spare_cells.checked_sub(cells).map(|left| self.spare_cells = left).is_some()
    }

    fn finish_row(&mut self) {
        let Some(row) = self.rows.pop_front() else { return };
        for cells in row.cells.chunk_by(|one, next| one.1 == next.1) {
            let ansi = cells[0].1;
            let is_plain = ansi == AnsiStyle::default() || self.runs.len() >= MAX_RUNS;
            set_style(&mut self.runs, self.text.len(), if is_plain { Style::Plain } else { Style::Terminal(ansi) });
            self.text.extend(cells.iter().map(|cell| cell.0));
        }
        if !row.is_wrapped && !self.rows.is_empty() {
            self.text.push('\n');
        }
    }
}
