// SPDX-License-Identifier: MIT OR GPL-2.0

//! Reads the text of `/proc/kallsyms`.

use crate::KernelSymbol;

/// The linker script's marks of sections whose names follow no pattern.
const MARKERS: [&str; 11] = [
    "_etext",
    "_sinittext",
    "_einittext",
    "_sdata",
    "_edata",
    "_end",
    "__bss_stop",
    "__brk_base",
    "__brk_limit",
    "__per_cpu_load",
    "__top_init_kernel_stack",
];

/// kallsyms gives no sizes, so a symbol ends at the next. A longer gap than this is a hole.
const LONGEST_FUNCTION: u64 = 1 << 18;
const LONGEST_VARIABLE: u64 = 1 << 24;

struct Entry<'a> {
    address: u64,
    is_code: bool,
    name: &'a str,
    module: &'a str,
}

impl<'a> Entry<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut words = line.split_ascii_whitespace();
        Some(Self {
            address: u64::from_str_radix(words.next()?, 16).ok()?,
            is_code: matches!(words.next()?, "t" | "T" | "w" | "W"),
            name: words.next()?,
            module: words.next().unwrap_or_default(),
        })
    }

    /// Whether it only marks the start or end of a section. `text_end` is the address of `_etext`.
    fn is_marker(&self, text_end: u64) -> bool {
        let name = self.name;
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let ends = |suffixes: &[&str]| suffixes.iter().any(|suffix| name.ends_with(suffix));
        // Functions such as `__start_tty` have such names too, and some marks in data have type T.
        let may_be_function = self.is_code && (self.address < text_end || !self.module.is_empty());
        let is_like_marker = starts(&["__start_", "__stop_", "__end_"])
            || ends(&["_start", "_begin", "_end"]) && !starts(&["__tracepoint_", "__SCK__"]);
        MARKERS.contains(&name)
            || name.starts_with("__")
                && (ends(&["text_start", "text_end"]) || is_like_marker && !may_be_function)
    }

    fn end(&self, next: Option<&Self>) -> u64 {
        let longest = match self.is_code {
            true => LONGEST_FUNCTION,
            false => LONGEST_VARIABLE,
        };
        let end_of_page = (self.address | 0xfff).saturating_add(1);
        // Another module can come and go between a module's code and its data.
        let adjoins = |next: &Self| {
            next.module == self.module && (self.module.is_empty() || next.is_code == self.is_code)
        };
        match next {
            Some(next) if adjoins(next) && next.address - self.address <= longest => next.address,
            Some(next) => end_of_page.min(next.address),
            None => end_of_page,
        }
    }
}

/// The symbols in the text of `/proc/kallsyms`, in order of address.
///
/// The result is empty if the kernel has hidden the addresses from whoever read the file.
pub fn parse_kallsyms(kallsyms: &str) -> Vec<KernelSymbol> {
    let mut entries: Vec<_> = (kallsyms.lines().filter_map(Entry::parse))
        .filter(|entry| ibs_core::decode::is_kernel_address(entry.address))
        .collect();
    entries.sort_by_key(|entry| entry.address);

    let text_end = entries.iter().find(|entry| entry.name == "_etext");
    let text_end = text_end.map_or(u64::MAX, |entry| entry.address);
    let named = entries.iter().filter(|entry| !entry.is_marker(text_end));
    let symbols = named.map(|entry| {
        let next = entries.partition_point(|other| other.address <= entry.address);
        KernelSymbol {
            start: entry.address,
            end: entry.end(entries.get(next)),
            name: entry.name.into(),
            build_id: Vec::new(),
            module: entry.module.trim_matches(['[', ']']).into(),
        }
    });
    symbols.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_of_sections_name_nothing_but_end_what_is_before_them() {
        let symbols = parse_kallsyms(
            "ffffffff81000000 T __start_tty\n\
             ffffffff81000010 T __sched_text_start\n\
             ffffffff81000010 t __hrtick_start\n\
             ffffffff81000020 T _etext\n\
             ffffffff81200000 D __start_rodata\n\
             ffffffff81200100 D __tracepoint_timer_start\n\
             ffffffff81200140 T __start_once\n\
             ffffffff81200180 D __per_cpu_start\n\
             ffffffff81200200 R __stop___ex_table\n\
             ffffffffc0000000 t __stop_queue\t[net]\n\
             ffffffffc0008000 d __start_alloc_tags\t[net]\n",
        );
        let sizes = symbols.iter().map(|s| (&*s.name, s.end - s.start));
        let expected = [
            ("__start_tty", 0x10),
            ("__hrtick_start", 0x10),
            ("__tracepoint_timer_start", 0x40),
            ("__stop_queue", 0x1000),
        ];
        assert_eq!(Vec::from_iter(sizes), expected);
    }
}
