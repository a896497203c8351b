// SPDX-License-Identifier: MIT OR GPL-2.0

//! The MD5 sums of source files, which clang and rustc put in the line tables of DWARF 5.

use std::path::Path;

use super::Dwarf;
use crate::elf::to_path;

impl Dwarf {
    /// That of the file `path` in the unit that has `address`.
    pub fn source_md5(&self, address: u64, path: &str) -> Option<[u8; 16]> {
        if self.nesting.is_too_deep_at(address) {
            return None;
        }
        let unit = self.context.find_dwarf_and_unit(address).skip_all_loads()?;
        let header = unit.line_program.as_ref()?.header();
        let text = |value| Some(to_path(&unit.attr_string(value).ok()?));
        let is_it = |file: &&gimli::FileEntry<_>| {
            let mut whole = to_path(unit.comp_dir.as_deref().unwrap_or_default());
            // Directory 0 is the compiler's own.
            let directory = file
                .directory(header)
                .filter(|_| file.directory_index() != 0);
            whole.extend(directory.and_then(text));
            whole.extend(text(file.path_name()));
            whole == Path::new(path)
        };
        let mut sums = header.file_names().iter().filter(is_it).map(|f| *f.md5());
        sums.find(|&sum| sum != [0; 16])
    }
}
