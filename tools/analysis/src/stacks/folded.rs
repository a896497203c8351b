// SPDX-License-Identifier: MIT OR GPL-2.0

//! Folded stacks, the input of `flamegraph.pl`, speedscope and other viewers.

use std::io::{self, Write};

use ibs_trace::printable;

use super::tree::CallTree;
use super::weights::Weight;

impl CallTree {
    /// Writes a line such as `main;outer;inner 12` for each stack that has some `weight`.
    pub fn write_folded(&self, mut out: impl Write, weight: Weight) -> io::Result<()> {
        let names = Vec::from_iter(self.functions.iter().map(|f| folded_name(&f.label)));
        // The stack so far, and where each of its frames ends.
        let (mut line, mut ends) = (String::new(), Vec::new());
        for node in &self.nodes {
            ends.truncate(node.depth as usize);
            line.truncate(ends.last().copied().unwrap_or(0));
            if node.depth > 0 {
                line.push(';');
            }
            line += &names[node.function as usize];
            ends.push(line.len());
            if let count @ 1.. = node.own.get(weight) {
                writeln!(out, "{line} {count}")?;
            }
        }
        out.flush()
    }
}

/// The format has no escapes. A semicolon ends a frame, and the last space ends the stack. A number
/// before that space would be read as a second count, as in a differential flame graph.
fn folded_name(label: &str) -> String {
    let mut name = printable(label).trim().replace(';', ":");
    let before_number = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if before_number.ends_with(' ') {
        let space = before_number.len() - 1;
        name.replace_range(space..=space, "_");
    }
    if name.is_empty() {
        name.push('_');
    }
    name
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_name_ends_a_frame_a_stack_or_a_line() {
        for (label, folded) in [
            ("f(int, char)", "f(int, char)"),
            ("<[u8; 4] as Debug>::fmt", "<[u8: 4] as Debug>::fmt"),
            ("two\nlines\r", "two\\nlines\\r"),
            (" stub 12 ", "stub_12"),
            ("sha256", "sha256"),
            (" ", "_"),
        ] {
            assert_eq!(super::folded_name(label), folded);
        }
    }
}
