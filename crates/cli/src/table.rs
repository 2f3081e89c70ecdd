//! Text in aligned columns.

use std::io::{self, Write};

use crate::terminal::safe;

/// A longer cell pushes its own row aside, not the whole column.
const WIDEST_COLUMN: usize = 48;

#[derive(Clone, Copy)]
pub enum Column {
    Left(&'static str),
    Right(&'static str),
}

pub struct Table<const N: usize> {
    columns: [Column; N],
    rows: Vec<[String; N]>,
    hidden: Vec<&'static str>,
}

impl<const N: usize> Table<N> {
    /// If every title is empty, there is no heading.
    pub fn new(columns: [Column; N]) -> Self {
        let titles = columns.map(|(Column::Left(title) | Column::Right(title))| title.to_owned());
        let rows = if titles.iter().all(String::is_empty) { Vec::new() } else { vec![titles] };
        Self { columns, rows, hidden: Vec::new() }
    }

    /// Leaves out the column with this title, unless it `is_wanted`.
    pub fn showing(mut self, title: &'static str, is_wanted: bool) -> Self {
        self.hidden.extend((!is_wanted).then_some(title));
        self
    }

    /// The cells may hold names from a file.
    pub fn row(&mut self, cells: [&dyn ToString; N]) {
        self.rows.push(cells.map(|cell| safe(&cell.to_string()).into_owned()));
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let widths: [usize; N] = std::array::from_fn(|column| {
            let widths = self.rows.iter().map(|row| row[column].chars().count());
            widths.filter(|&width| width <= WIDEST_COLUMN).max().unwrap_or(0)
        });
        for row in &self.rows {
            let mut line = String::new();
            for ((cell, column), width) in row.iter().zip(self.columns).zip(widths) {
                line += &match column {
                    Column::Left(title) | Column::Right(title) if self.hidden.contains(&title) => continue,
                    Column::Left(_) => format!("{cell:<width$}  "),
                    Column::Right(_) => format!("{cell:>width$}  "),
                };
            }
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}
