//! Tables as psql draws them.

/// Columns whose heading starts with this are aligned left; the others right.
const LEFT: char = '<';

pub struct Table {
    headings: Vec<String>,
    rows: Vec<Row>,
}

enum Row {
    Cells(Vec<String>),
    /// A line across the table that says what the rows below it have in common.
    Label(String),
}

/// Other characters become escapes, so that users' text can neither shift columns nor drive a terminal.
pub(super) fn ascii(text: &str) -> String {
    let escape = |c: char| match c {
        ' '..='~' | '\n' => c.to_string(),
        '\t' => "    ".into(),
        _ => c.escape_default().to_string(),
    };
    text.chars().map(escape).collect()
}

fn cell(text: impl AsRef<str>) -> String {
    ascii(text.as_ref()).replace('\n', " ")
}

impl Table {
    /// A heading that starts with `<` marks a column of text, which is aligned left.
    pub fn new(headings: impl IntoIterator<Item: AsRef<str>>) -> Self {
        Self {
            headings: headings.into_iter().map(|heading| ascii(heading.as_ref())).collect(),
            rows: Vec::new(),
        }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item: AsRef<str>>) {
        self.rows.push(Row::Cells(cells.into_iter().map(cell).collect()));
    }

    pub(super) fn label(&mut self, text: &str) {
        self.rows.push(Row::Label(cell(text)));
    }

    pub fn render(&self) -> String {
        self.draw(" ")
    }

    /// Without the margin on the left.
    pub(super) fn render_flush(&self) -> String {
        self.render().lines().flat_map(|line| [line.get(1..).unwrap_or_default(), "\n"]).collect()
    }

    /// Without padding, for a table that is otherwise too wide.
    pub(super) fn render_tight(&self) -> String {
        self.draw("")
    }

    fn draw(&self, pad: &str) -> String {
        let titles: Vec<_> =
            self.headings.iter().map(|heading| heading.trim_start_matches(LEFT)).collect();
        let mut widths: Vec<_> =
            titles.iter().map(|title| title.lines().map(str::len).max().unwrap_or(0)).collect();
        for row in &self.rows {
            let Row::Cells(cells) = row else { continue };
            widths.iter_mut().zip(cells).for_each(|(width, cell)| *width = cell.len().max(*width));
        }
        let line = |cells: Vec<String>| {
            format!("{pad}{}", cells.join(&format!("{pad}|{pad}"))).trim_end().to_owned()
        };
        let height = titles.iter().map(|title| title.lines().count()).max().unwrap_or(1);
        let title_line = |at| {
            let centred = |(title, width): (&&str, &usize)| {
                format!("{:^width$}", title.lines().nth(at).unwrap_or(""))
            };
            line(titles.iter().zip(&widths).map(centred).collect())
        };
        let mut lines: Vec<_> = (0..height).map(title_line).collect();
        let rule: Vec<_> = widths.iter().map(|width| "-".repeat(width + 2 * pad.len())).collect();
        let rule = rule.join("+");
        lines.push(rule[..rule.len() - pad.len()].to_owned());
        let align = |((cell, width), heading): ((&String, &usize), &String)| {
            if heading.starts_with(LEFT) {
                format!("{cell:<width$}")
            } else {
                format!("{cell:>width$}")
            }
        };
        lines.extend(self.rows.iter().map(|row| match row {
            Row::Cells(cells) => {
                line(cells.iter().zip(&widths).zip(&self.headings).map(align).collect())
            }
            Row::Label(text) => format!("{pad}{text}"),
        }));
        lines.join("\n") + "\n"
    }
}
