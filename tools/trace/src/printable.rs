// SPDX-License-Identifier: MIT OR GPL-2.0

//! Makes text from a traced program safe to show.

use std::borrow::Cow;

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

fn steers_terminal(c: char) -> bool {
    // Line separators, and the marks, embeddings and isolates of bidirectional text.
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn controls_are_spelled_out_and_other_text_is_kept() {
        assert_eq!(printable("größe<'a>\\"), "größe<'a>\\");
        assert_eq!(printable("a\x1b[2J\r\n"), "a\\u{1b}[2J\\r\\n");
        assert_eq!(printable("\u{9b}\u{202e}"), "\\u{9b}\\u{202e}");
    }
}
