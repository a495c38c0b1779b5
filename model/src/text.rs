//! Text as people save it.

use std::io::Read;

/// Without a byte order mark, and converted if that says UTF-16. Other bytes pass as they are.
pub fn decoded(bytes: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}
