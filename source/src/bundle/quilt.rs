//! A quilt `series` file, which says which of the patches around it count, and in which order.

use super::{Piece, label::is_patch_name};
use crate::{input, patch::Outline};
use pgduel_model::limits;
use std::path::Path;

/// A mailbox or a patch may have that name too.
fn is_series(name: &str, text: &[u8]) -> bool {
    name.rsplit('/').next() == Some("series")
        && Outline::of(text).is_ok_and(|outline| outline.parts.is_empty())
}

pub(crate) fn is_series_file(path: &Path) -> bool {
    path.ends_with("series")
        && path.is_file()
        && input::read_limited(path, limits::PATCH_BYTES)
            .is_ok_and(|text| is_series("series", &text))
}

pub(super) struct Quilt {
    /// The places of the pieces that it lists.
    pub order: Vec<usize>,
    text: String,
}

impl Quilt {
    /// Even in a comment, which shows that it was left out on purpose.
    pub(super) fn mentions(&self, piece: &Piece) -> bool {
        self.text.contains(piece.name.rsplit('/').next().unwrap_or_default())
    }
}

/// `None` if there is no `series`, or only one that came along in an archive beside the patches.
pub(super) fn find(pieces: &[Piece]) -> Result<Option<Quilt>, String> {
    let opened = || pieces.iter().filter(|it| it.skip.is_none());
    let top = opened().filter(|it| is_patch_name(&it.name)).map(|it| it.depth).min();
    let lists: Vec<_> = opened()
        .filter(|it| top.is_none_or(|top| it.depth <= top) && is_series(&it.name, &it.text))
        .collect();
    let series = match lists[..] {
        [] => return Ok(None),
        [series] => series,
        [first, second, ..] => {
            return Err(format!(
                "{} and {} each list a series of patches. Name the folder of the one that you mean.",
                first.name, second.name
            ));
        }
    };
    let (folder, text) = (series.name.trim_end_matches("series"), input::decoded(&series.text));
    let text = String::from_utf8_lossy(&text).replace("\r\n", "\n").replace('\r', "\n");
    let mut order = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let refuse = |cause: String| Err(format!("{}:{number}: {cause}", series.name));
        let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        let Some(file) = words.next() else { continue };
        if let Some(option) = words.find(|word| !["-p0", "-p1"].contains(word)) {
            return refuse(format!("`{option}` is not supported after a patch's name"));
        }
        let name = format!("{folder}{}", file.trim_start_matches("./"));
        match pieces.iter().position(|piece| piece.name == name) {
            None => return refuse(format!("there is no patch {file}")),
            Some(place) if order.contains(&place) => {
                return refuse(format!("{file} is listed twice"));
            }
            Some(place) => match &pieces[place].skip {
                Some(reason) => return refuse(format!("{file} is listed, but {reason}")),
                None => order.push(place),
            },
        }
    }
    Ok(Some(Quilt { order, text }))
}
