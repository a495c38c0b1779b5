//! GitHub's Markdown, for a pull request or a wiki.

use crate::page::{Block, Grid, Page};

const CODE_WIDTH: usize = 120;

pub(super) fn render(page: &Page) -> String {
    let blocks = page.blocks.iter().map(|block| match block {
        Block::Title(title) => format!("# {}\n", escape(title)),
        Block::Heading(heading) => format!("## {}\n", escape(heading)),
        Block::Paragraph(paragraph) => format!("{}\n", sentence(paragraph)),
        Block::Bullet(item) => format!("- {}\n", sentence(item)),
        Block::Verbatim(message) => verbatim(message),
        Block::Beside(both) => verbatim(&super::text::beside(both, CODE_WIDTH)),
        Block::Fields(fields) => fields.iter().map(field).collect(),
        Block::Table(grid) => table(grid),
    });
    blocks.collect::<Vec<_>>().join("\n")
}

fn verbatim(text: &str) -> String {
    text.lines().map(|line| format!("    {}\n", line.replace(char::is_control, " "))).collect()
}

fn field((name, value): &(&str, String)) -> String {
    let indent = if name.starts_with(' ') { "  " } else { "" };
    if value.contains('\n') {
        let lines =
            verbatim(value).lines().map(|line| format!("{indent}  {line}\n")).collect::<String>();
        return format!("{indent}- **{}**\n\n{lines}\n", name.trim());
    }
    format!("{indent}- **{}** {}\n", name.trim(), escape(value))
}

fn sentence(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    let span = |(part, is_code): (&str, bool)| match (part.trim(), is_code) {
        ("", _) => part.to_owned(),
        (_, true) => format!("`{part}`"),
        (words, false) => part.replacen(words, &escape(words), 1),
    };
    super::spans(text.trim()).map(span).collect()
}

fn table(grid: &Grid) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let headings = grid.columns().map(|(heading, _)| escape(&heading)).collect();
    let rule = grid.columns().map(|(_, is_text)| if is_text { "---" } else { "--:" }.into());
    let rows = grid.cells().map(|cells| cells.iter().map(|cell| escape(cell)).collect());
    [headings, rule.collect()].into_iter().chain(rows).map(line).collect()
}

/// Keeps text on one line, and from being read as markup.
fn escape(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    let text = text.trim();
    // The end of a list's marker, such as `-` or `1.`.
    let marker = text.find(|c: char| !c.is_ascii_digit()).filter(|at| {
        text[*at..].starts_with(['-', '+', '.', ')', '='])
            && !text[at + 1..].starts_with(|c: char| c.is_ascii_digit())
    });
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        if r"\`*_[]<>|&#~$@".contains(c) || marker == Some(at) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_paired_backticks_make_code() {
        assert_eq!(super::sentence("Set `a_b` to a_b"), r"Set `a_b` to a\_b");
        assert_eq!(super::sentence("a ` <b>"), r"a \` \<b\>");
    }

    #[test]
    fn numbers_stay_bare_and_markup_does_not() {
        for (text, escaped) in [
            ("-1.9%", "-1.9%"),
            ("1.12 s", "1.12 s"),
            ("1. SELECT *", r"1\. SELECT \*"),
            ("- a|b\n<i>[x](y)", r"\- a\|b \<i\>\[x\](y)"),
        ] {
            assert_eq!(super::escape(text), escaped);
        }
    }
}
