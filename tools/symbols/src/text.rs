// SPDX-License-Identifier: MIT OR GPL-2.0

//! The limits on names. Any number of entries in a binary can refer to one long string.

/// The longest name or path that is shown.
pub(crate) const MAX_NAME_BYTES: usize = 16 << 10;

/// The longest symbol that is kept. It must be whole to be demangled.
pub(crate) const MAX_SYMBOL_BYTES: usize = 256 << 10;

/// Stands for what was cut off.
pub(crate) const CUT: &str = "…";

/// At most `limit` bytes of `text`, and then a mark if there were more.
pub(crate) fn cut_at(text: &[u8], limit: usize) -> String {
    if text.len() <= limit {
        return String::from_utf8_lossy(text).into();
    }
    let starts_character = |&at: &usize| text[at] & 0xc0 != 0x80;
    let end = (0..=limit).rev().find(starts_character).unwrap_or(limit);
    String::from_utf8_lossy(&text[..end]).into_owned() + CUT
}

pub(crate) fn cut(name: impl AsRef<[u8]>) -> String {
    cut_at(name.as_ref(), MAX_NAME_BYTES)
}

#[cfg(test)]
mod tests {
    use super::cut_at;

    #[test]
    fn a_cut_is_marked_and_splits_no_character() {
        let cuts = [1, 2, 3, 4].map(|limit| cut_at("aéb".as_bytes(), limit));
        assert_eq!(cuts, ["a…", "a…", "aé…", "aéb"]);
    }
}
