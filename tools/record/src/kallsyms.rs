// SPDX-License-Identifier: MIT OR GPL-2.0

//! The text of `/proc/kallsyms`, searched where it lies. Parsing its hundred thousand lines would
//! cost more than all the rest of a short recording, and need several times the memory.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use foldhash::HashMap;
use ibs_trace::{parse_kallsyms, KernelSymbol};

pub const KALLSYMS: &str = "/proc/kallsyms";

/// Lines in order of address.
#[derive(Default)]
pub struct SortedLines {
    text: String,
    /// The line of `_etext`, which tells functions from the marks of sections that are named like them.
    text_end: String,
}

/// Every address has 16 digits, so the order of the text is that of the numbers.
fn digits(line: &str) -> &[u8] {
    line.as_bytes().get(..16).unwrap_or_default()
}

impl SortedLines {
    /// Linux sorts the symbols of the kernel proper.
    fn of_kernel(text: String) -> Self {
        let mut lines = Self {
            text,
            text_end: String::new(),
        };
        if let Some(at) = lines.text.find(" _etext\n") {
            lines.text_end = lines.text[lines.line_start(at)..lines.line_end(at)].into();
        }
        lines
    }

    /// Those of modules come in any order.
    pub fn sort<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let mut lines = Vec::from_iter(lines);
        lines.sort_by_key(|&line| digits(line));
        Self {
            text: lines.concat(),
            text_end: String::new(),
        }
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.text.split_inclusive('\n')
    }

    pub fn size(&self) -> usize {
        self.text.len()
    }

    fn line_start(&self, at: usize) -> usize {
        let before = self.text.as_bytes()[..at].iter();
        before
            .clone()
            .rposition(|&c| c == b'\n')
            .map_or(0, |n| n + 1)
    }

    fn line_end(&self, at: usize) -> usize {
        let mut after = self.text.as_bytes()[at..].iter();
        (after.position(|&c| c == b'\n')).map_or(self.text.len(), |n| at + n + 1)
    }

    /// The symbol that has `address`, under each of its names.
    pub fn at(&self, address: u64) -> Vec<KernelSymbol> {
        let wanted = format!("{address:016x}");
        let (mut next, mut high) = (0, self.text.len());
        while next < high {
            let line = self.line_start((next + high) / 2);
            match digits(&self.text[line..]) <= wanted.as_bytes() {
                true => next = self.line_end(line),
                false => high = line,
            }
        }
        // An address that Linux hides is 0, and must not make every line an alias.
        let before = self.text[..next].split_inclusive('\n').rev();
        let start = before.clone().next().map(digits);
        let aliases =
            before.take_while(|&line| Some(digits(line)) == start && line.starts_with('f'));
        let first = next - aliases.map(str::len).sum::<usize>();
        let around = [&self.text[first..self.line_end(next)], &self.text_end].concat();
        let mut symbols = parse_kallsyms(&around);
        symbols.retain(|symbol| (symbol.start..symbol.end).contains(&address));
        symbols
    }

    /// The symbols that have any of `addresses`, which must be in order.
    pub fn at_any(&self, addresses: impl Iterator<Item = u64>) -> Vec<KernelSymbol> {
        let mut symbols = Vec::<KernelSymbol>::new();
        for address in addresses {
            if symbols.last().is_none_or(|last| last.end <= address) {
                symbols.extend(self.at(address));
            }
        }
        symbols
    }
}

/// The lines of the modules. BPF programs and the like count as modules here.
pub struct ModuleLines(String);

impl ModuleLines {
    /// Passes over the kernel proper, and so needs little memory.
    pub fn read() -> Self {
        let (mut text, mut line) = (String::new(), Vec::new());
        if let Ok(mut file) = File::open(KALLSYMS).map(BufReader::new) {
            while file.read_until(b'\n', &mut line).is_ok_and(|size| size > 0) {
                if line.ends_with(b"]\n") {
                    text += &String::from_utf8_lossy(&line);
                }
                line.clear();
            }
        }
        Self(text)
    }

    pub fn by_module(&self) -> HashMap<&str, String> {
        let mut modules = HashMap::<_, String>::default();
        for line in self.0.split_inclusive('\n') {
            let module = line.rsplit_once('[').unwrap_or_default().1;
            let module = module.trim_end_matches([']', '\n']);
            modules.entry(module).or_default().push_str(line);
        }
        modules
    }
}

/// The lines of the kernel proper, which come first in the file, and the others.
pub fn read() -> (SortedLines, ModuleLines) {
    let text = fs::read(KALLSYMS).unwrap_or_default();
    let mut text = String::from_utf8(text)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
    // Only the line of a module has a tab.
    let line_start = |tab| text[..tab].rfind('\n').map_or(0, |newline| newline + 1);
    let modules = text.split_off(text.find('\t').map_or(text.len(), line_start));
    text.shrink_to_fit();
    (SortedLines::of_kernel(text), ModuleLines(modules))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sampled_symbols_are_kept_with_their_ends() {
        let kallsyms = "ffffffffc0000010 t nmi\t[ibs]\nffffffff81000000 T first\n\
                        ffffffff81000100 t second\nffffffff81000200 T last\n";
        let sampled = [
            0xffff_ffff_8100_0100,
            0xffff_ffff_8100_01ff,
            0xffff_ffff_c000_0020,
        ];
        let found = SortedLines::sort(kallsyms.split_inclusive('\n')).at_any(sampled.into_iter());
        let found = (found.iter()).map(|s| format!("{:x} {} {}", s.end, s.name, s.module));
        assert_eq!(
            Vec::from_iter(found),
            ["ffffffff81000200 second ", "ffffffffc0001000 nmi ibs"]
        );
        for hidden in ["0000000000000000 T first\n", ""] {
            assert_eq!(SortedLines::of_kernel(hidden.into()).at(sampled[0]), []);
        }
    }

    #[test]
    fn leaving_lines_out_changes_no_symbol() {
        let kallsyms = "ffffffff81000000 T _text\nffffffff81000000 T first\nffffffff81000010 t a\n\
                        ffffffff81000020 t __start_tty\nffffffff81000030 T _etext\n\
                        ffffffff81000038 T __start_once\nffffffff81000040 d c\n";
        let (all, lines) = (
            parse_kallsyms(kallsyms),
            SortedLines::of_kernel(kallsyms.into()),
        );
        for first in (0xffff_ffff_80ff_fff8..0xffff_ffff_8100_0050).step_by(4) {
            let sampled = [first, first + 0x28];
            let mut expected = all.clone();
            expected.retain(|s| sampled.iter().any(|at| (s.start..s.end).contains(at)));
            assert_eq!(lines.at_any(sampled.into_iter()), expected, "{first:x}");
        }
    }
}
