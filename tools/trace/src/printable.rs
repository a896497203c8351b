// SPDX-License-Identifier: MIT OR GPL-2.0

//! Makes text from a traced program safe to show.

use std::borrow::Cow;
use std::io::{self, Write};

/// Escapes the characters that would move a terminal's cursor, start an escape sequence or reorder
/// the line. Use it on every name and path from a trace, since the traced program chose them.
#[inline]
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_terminal) {
        return Cow::Borrowed(text);
    }
    let mut spelled = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if steers_terminal(c) {
            spelled.extend(c.escape_default());
        } else {
            spelled.push(c);
        }
    }
    Cow::Owned(spelled)
}

/// Wraps the writer that `serde_json` is given, and spells as `\uXXXX` what [`printable`] would
/// escape and JSON itself does not. A reader of the JSON gets the same strings.
///
/// Each write must be whole characters, as those of `serde_json` are. So put a buffer inside it.
pub struct PrintableJson<W>(pub W);

impl<W: Write> Write for PrintableJson<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.iter().all(|&byte| byte < 0x7f) {
            return self.0.write(bytes);
        }
        for c in std::str::from_utf8(bytes)
            .map_err(io::Error::other)?
            .chars()
        {
            match c >= '\x7f' && steers_terminal(c) {
                true => write!(self.0, "\\u{:04x}", u32::from(c))?,
                false => write!(self.0, "{c}")?,
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn steers_terminal(c: char) -> bool {
    // Line separators, and the marks, embeddings and isolates of bidirectional text.
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_has_no_raw_controls_and_means_the_same() {
        let (text, mut out) = ("ö\x1b\x7f\u{9b}\u{202e}", PrintableJson(Vec::new()));
        serde_json::to_writer(&mut out, text).unwrap();
        assert_eq!(out.0, r#""ö\u001b\u007f\u009b\u202e""#.as_bytes());
        assert_eq!(serde_json::from_slice::<String>(&out.0).unwrap(), text);
    }

    #[test]
    fn controls_are_spelled_out_and_other_text_is_kept() {
        assert_eq!(printable("größe<'a>\\"), "größe<'a>\\");
        assert_eq!(printable("a\x1b[2J\r\n"), "a\\u{1b}[2J\\r\\n");
        assert_eq!(printable("\u{9b}\u{202e}"), "\\u{9b}\\u{202e}");
    }
}
