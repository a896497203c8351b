// SPDX-License-Identifier: MIT OR GPL-2.0

//! Foreign text on a terminal.

use std::borrow::Cow;

/// Spells out the characters that would move the cursor, start an escape sequence or reorder the
/// line, so that a name from a traced program stays text.
pub fn safe(text: &str) -> Cow<'_, str> {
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
    use super::safe;

    #[test]
    fn controls_are_spelled_out_and_other_text_is_kept() {
        assert_eq!(safe("größe<'a>\\"), "größe<'a>\\");
        assert_eq!(safe("a\x1b[2J\r\n"), "a\\u{1b}[2J\\r\\n");
        assert_eq!(safe("\u{9b}\u{202e}"), "\\u{9b}\\u{202e}");
    }
}
