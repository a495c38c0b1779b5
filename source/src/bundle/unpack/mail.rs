//! Mails and mailboxes. A `git format-patch` file is one too.

use super::{Piece, Unpacker};
use crate::patch::Outline;
use anyhow::{Context, Result, ensure};
use mail_parser::decoders::{base64::base64_decode, quoted_printable::quoted_printable_decode};
use mail_parser::{Encoding, Message, MessageParser, MessagePart, MimeHeaders, PartType};
use pgduel_model::limits::{self, BUNDLE_FILES};
use regex::bytes::{Regex, regex};

/// The date by which git marks a commit that was never mailed.
const GIT_DATE: &[u8] = b"Mon Sep 17 00:00:00 2001";

/// Where each mail starts. An attached patch has such a line too, before its mail's last boundary.
fn mail_starts(text: &[u8]) -> Vec<usize> {
    // The line before each mail of an mbox, and the start of its first header.
    let separator = regex!(r"(?m-u)^From [^\n]*[0-9]:[0-9][0-9][^\n]*\n[!-9;-~]+:");
    let declaration =
        regex!(r#"(?i-u)\A(?:[^\r\n][^\n]*\n)*?[^\n]*\bboundary="?([!#-:<-~ ]{1,70})"#);
    let last_boundary = |start: usize| {
        let boundary = declaration.captures(&text[start..])?;
        let closing = format!("--{}--", str::from_utf8(&boundary[1]).ok()?.trim_end());
        Some(Regex::new(&regex::escape(&closing)).ok()?.find_at(text, start)?.end())
    };
    let (mut starts, mut from) = (Vec::new(), 0);
    while let Some(found) = separator.find_at(text, from).filter(|_| starts.len() <= BUNDLE_FILES) {
        starts.push(found.start());
        from = last_boundary(found.start()).unwrap_or(0).max(found.end());
    }
    starts
}

/// Takes any text; one that is no mail stays as it is.
pub(super) fn open(unpacker: &mut Unpacker, piece: Piece) -> Result<()> {
    let text = crate::input::decoded(&piece.text);
    let text = text.trim_ascii_start();
    // A mailbox escapes the first line of an attached patch.
    let text = text.strip_prefix(b">").filter(|rest| rest.starts_with(b"From ")).unwrap_or(text);
    let mut starts = mail_starts(text);
    if starts.first() != Some(&0) {
        // Header lines from the very start, up to one that every mail has.
        let headers = regex!(
            r"(?i-u)\A(([!-9;-~]+:|[ \t])[^\n]*\n)*(from|subject|mime-version|content-type):"
        );
        if !headers.is_match(text) {
            unpacker.pieces.push(piece);
            return Ok(());
        }
        // Within a lone mail, such a line starts a patch that was pasted in.
        starts = vec![0];
    }
    let first = unpacker.pieces.len();
    let mut bodies = Vec::new();
    for (index, start) in starts.iter().enumerate() {
        let raw = &text[*start..starts.get(index + 1).copied().unwrap_or(text.len())];
        let mut mail = Piece {
            text: raw.to_vec(),
            name: piece.name.clone(),
            subject: None,
            skip: None,
            ..piece
        };
        if starts.len() > 1 {
            unpacker.count_file()?;
            (mail.name, mail.is_direct) = (format!("{}/mail {}", piece.name, index + 1), false);
            let is_commit = raw
                .split(|byte| *byte == b'\n')
                .next()
                .is_some_and(|line| line.trim_ascii_end().ends_with(GIT_DATE));
            mail.mail = mail.mail.or((!is_commit).then_some(index));
        }
        bodies.extend(open_mail(unpacker, mail, raw)?);
    }
    mark_asides(&mut unpacker.pieces, first, &bodies);
    Ok(())
}

/// Returns the places of the pieces that are the mail's own text.
fn open_mail(unpacker: &mut Unpacker, mut mail: Piece, raw: &[u8]) -> Result<Vec<usize>> {
    let without_separator =
        if raw.starts_with(b"From ") { raw.splitn(2, |byte| *byte == b'\n').nth(1) } else { None };
    let parts = regex!(r"(?im-u)^content-type:\s*(message|multipart)/").find_iter(raw).count();
    ensure!(
        parts <= BUNDLE_FILES,
        "{} has over {BUNDLE_FILES} parts, which is the limit",
        mail.name
    );
    let message = MessageParser::default().parse(without_separator.unwrap_or(raw));
    let message = message.with_context(|| format!("{} is not a readable mail", mail.name))?;
    mail.subject = Some(limits::clip(message.subject().unwrap_or_default(), 1000));
    // Decoding would change the bytes of a patch that git wrote as they are.
    if is_plain(&message) {
        unpacker.pieces.push(mail);
        return Ok(vec![unpacker.pieces.len() - 1]);
    }
    let mut bodies = Vec::new();
    let parent =
        Piece { name: mail.name.clone(), mail: mail.mail, depth: mail.depth, ..Piece::default() };
    for (index, part) in message.parts.iter().enumerate() {
        let damaged = || format!("the mail {} is damaged or cut short. Save it again.", mail.name);
        ensure!(!part.is_encoding_problem, damaged());
        unpacker.count_file()?;
        match (&part.body, part.attachment_name()) {
            (PartType::Multipart(_), _) => {}
            (PartType::Html(_), None) => unpacker.pieces.push(Piece::skipped(
                &format!("{}/text in HTML", mail.name),
                "only plain text is read",
            )),
            (PartType::Text(text), None) if message.text_body.contains(&(index as u32)) => {
                bodies.push(unpacker.pieces.len());
                let text = if is_flowed(part) {
                    unflowed(text, has_attribute(part, "delsp", "yes"))
                } else {
                    text.to_string()
                };
                let name = format!("{}/text", mail.name);
                unpacker.pieces.push(Piece {
                    name,
                    text: text.into_bytes(),
                    subject: mail.subject.clone(),
                    ..parent.clone()
                });
            }
            (_, name) => {
                let bytes = attached_bytes(&message, part).with_context(damaged)?;
                unpacker.member(&parent, name.unwrap_or(&format!("part {index}")), Some(bytes))?;
            }
        }
    }
    Ok(bodies)
}

fn is_plain(message: &Message) -> bool {
    matches!(&message.parts[..], [part] if part.encoding == Encoding::None
        && !is_flowed(part)
        && part.content_type().is_none_or(|kind| kind.ctype().eq_ignore_ascii_case("text"))
        && !part.is_text_html())
}

/// The parser has no way to give a text's bytes. It converts them by a charset that senders only guess.
fn attached_bytes(message: &Message, part: &MessagePart) -> Option<Vec<u8>> {
    let raw = || message.raw_message.get(part.offset_body as usize..part.offset_end as usize);
    match part.encoding {
        _ if !part.is_text() => Some(part.contents().to_vec()),
        Encoding::None => raw().map(<[u8]>::to_vec),
        Encoding::QuotedPrintable => quoted_printable_decode(raw()?),
        Encoding::Base64 => base64_decode(raw()?),
    }
}

fn has_attribute(part: &MessagePart, name: &str, value: &str) -> bool {
    part.content_type()
        .and_then(|kind| kind.attribute(name))
        .is_some_and(|found| found.eq_ignore_ascii_case(value))
}

fn is_flowed(part: &MessagePart) -> bool {
    has_attribute(part, "format", "flowed")
}

/// RFC 3676: a leading space is padding, and a trailing one joins the next line on.
fn unflowed(text: &str, deletes_space: bool) -> String {
    let line = |line: &str| {
        let line = line.strip_prefix(' ').unwrap_or(line);
        let goes_on = line.ends_with(' ') && line != "-- " && !line.trim().is_empty();
        if goes_on {
            line[..line.len() - usize::from(deletes_space)].to_owned()
        } else {
            format!("{line}\n")
        }
    };
    text.lines().map(line).collect()
}

/// A diff in a mail's text gives way to attached patches, and one in a reply to those that were posted.
fn mark_asides(pieces: &mut [Piece], first: usize, bodies: &[usize]) {
    let rank = |at: usize| match &pieces[at].subject {
        _ if !bodies.contains(&at) => 0,
        Some(subject) if subject.to_lowercase().starts_with("re:") => 2,
        _ => 1,
    };
    let has_diff = |at: &usize| {
        Outline::of(&pieces[*at].text).map_or(true, |outline| !outline.parts.is_empty())
    };
    let with_diffs: Vec<_> =
        (first..pieces.len()).filter(has_diff).map(|at| (rank(at), at)).collect();
    let best = with_diffs.iter().map(|(rank, _)| *rank).min();
    for (rank, at) in with_diffs {
        pieces[at].is_aside |= Some(rank) > best;
    }
}
