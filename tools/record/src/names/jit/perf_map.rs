// SPDX-License-Identifier: MIT OR GPL-2.0

//! Parses `/tmp/perf-PID.map`, in which each line is `START SIZE NAME`.

use ibs_trace::CodeSymbol;

use super::growing::Part;

/// A longer name is cut to this many bytes.
const MAX_NAME: usize = 4096;

pub fn name(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_NAME)]).into()
}

/// The length of the whole lines, and their symbols. If `is_complete`, the last needs no newline.
pub fn parse(part: Part, is_complete: bool) -> (usize, Vec<CodeSymbol>) {
    let newline = part.bytes.iter().rposition(|&byte| byte == b'\n');
    let length = match is_complete {
        true => part.bytes.len(),
        false => newline.map_or(0, |index| index + 1),
    };
    let symbol = |mut line: &[u8]| {
        let (start, size) = (take_number(&mut line)?, take_number(&mut line)?);
        let mut symbol = CodeSymbol::new(start, size, name(line.trim_ascii()), part.written.1);
        symbol.earliest_tsc = part.written.0;
        Some(symbol)
    };
    let lines = part.bytes[..length].split(|&byte| byte == b'\n');
    (length, lines.filter_map(symbol).collect())
}

fn take_number(line: &mut &[u8]) -> Option<u64> {
    let text = line.trim_ascii_start();
    let word;
    (word, *line) = text.split_at(text.iter().position(u8::is_ascii_whitespace)?);
    let digits = word.strip_prefix(b"0x").unwrap_or(word);
    u64::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_taken_as_runtimes_write_them() {
        let part = Part {
            bytes: b"7f10 2a JS:*hot a.js:1\n0x0000a0 0x08\tint Main.f() \r\n\nno line\n10 1 cu",
            is_first: true,
            is_last: true,
            written: (5, 9),
        };
        let (length, symbols) = parse(part, false);
        let found = symbols.iter().map(|s| (s.start, s.end, &*s.name));
        let expected = [
            (0x7f10, 0x7f3a, "JS:*hot a.js:1"),
            (0xa0, 0xa8, "int Main.f()"),
        ];
        assert_eq!(Vec::from_iter(found), expected);
        assert_eq!((symbols[0].earliest_tsc, symbols[0].tsc), (5, 9));
        assert_eq!(&part.bytes[length..], b"10 1 cu");
        assert_eq!(parse(part, true).1[2].name, "cu");
    }
}
