//! How results are printed.

use std::io::Write;

use jiff::Timestamp;
use spillway_domain::time;

/// Lines of cells, padded into columns.
pub fn print_columns<const N: usize>(header: [&str; N], rows: Vec<[String; N]>) -> std::io::Result<()> {
    let lines: Vec<[String; N]> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    for line in &lines {
        let cells: Vec<_> = line.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))).collect();
        writeln!(std::io::stdout(), "{}", cells.join("  ").trim_end())?;
    }
    Ok(())
}

/// How long ago `time` was, in the largest unit of which that age is at least two.
pub fn age(time: Timestamp) -> String {
    let seconds = time::now().duration_since(time).as_secs().max(0);
    let units = [(24 * 60 * 60, "d"), (60 * 60, "h"), (60, "m")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, "s"));
    format!("{}{unit} ago", seconds / length)
}

pub fn print(bytes: &[u8]) -> anyhow::Result<()> {
    let mut output = std::io::stdout().lock();
    Ok(output.write_all(bytes).and_then(|()| output.flush())?)
}
