//! From whatever a user names as a patch to the texts that are applied, in order, and a list of
//! everything else. Archives are opened in memory, so no name in them reaches the disk.

mod label;
mod quilt;
mod series;
mod unpack;

pub(super) use quilt::is_series_file;
pub(super) use series::{Named, select};
pub(super) use unpack::Unpacker;

/// One text found in what the user named.
#[derive(Clone, Default)]
pub(super) struct Piece {
    /// With the path to it, as in `thread.mbox/mail 2/v1-0001-x.patch`.
    name: String,
    text: Vec<u8>,
    /// The user named this very text.
    is_direct: bool,
    /// It is a mail's own text, or a `git format-patch` file, with this subject.
    subject: Option<String>,
    /// The place in a mailbox of the mail that brought it.
    mail: Option<usize>,
    /// How many folders and archives lie around it.
    depth: usize,
    /// An inline diff that is not what its mailbox is about.
    is_aside: bool,
    skip: Option<String>,
}

impl Piece {
    /// As opposed to a file.
    fn is_mail_text(&self) -> bool {
        let file = self.name.rsplit('/').next().unwrap_or_default();
        self.subject.is_some() && (file == "text" || file.starts_with("mail "))
    }

    fn skipped(name: &str, reason: &str) -> Self {
        Self { name: name.to_owned(), skip: Some(reason.to_owned()), ..Self::default() }
    }
}
