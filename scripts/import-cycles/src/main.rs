// SPDX-License-Identifier: MIT OR GPL-2.0

//! Usage: `import-cycles ROOT.rs...`. Fails if files of one of those crates import each other.
//!
//! A file imports another if it names an item that the other defines, in a private `use` or in a
//! path in its code. `mod x;` and `pub use` are not imports, and a name that is re-exported leads
//! to the file that defines it. Comments, strings and `#[cfg(test)]` items do not count.
//!
//! Sibling modules must not import each other either, even by way of different files inside them.
//!
//! Names are resolved without types. So a method call is not an import, and a local variable is
//! taken for an item of the same name if one is in scope.

mod parse;
mod resolve;

use anyhow::Result;
use resolve::Imports;
use std::collections::BTreeSet;
use std::path::Path;
use std::process::ExitCode;

/// The files that `start` imports, directly or through others.
fn reachable<'a>(imports: &Imports<'a>, start: &'a Path) -> BTreeSet<&'a Path> {
    let mut found = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(file) = pending.pop() {
        let imported = imports.get(file).into_iter().flat_map(|files| files.keys());
        pending.extend(imported.filter(|&&next| found.insert(next)));
    }
    found
}

/// The largest sets of files in which each reaches all the others.
fn cycles<'a>(imports: &Imports<'a>) -> BTreeSet<BTreeSet<&'a Path>> {
    let cycle_through = |&file| {
        let mut files = reachable(imports, file);
        files.retain(|other| reachable(imports, other).contains(file));
        files
    };
    let all = imports.keys().map(cycle_through);
    all.filter(|files| !files.is_empty()).collect()
}

fn print(what: &str, cycle: &BTreeSet<&Path>, imports: &Imports) {
    println!("{} {what} import each other:", cycle.len());
    for file in cycle {
        println!("  {}", file.display());
        for (other, names) in imports[file].iter().filter(|(f, _)| cycle.contains(*f)) {
            let names = Vec::from_iter(names.iter().copied()).join(", ");
            println!("      uses {}: {names}", other.display());
        }
    }
}

/// Prints the cycles of one crate, and returns how many it has.
fn check(root: &Path) -> Result<usize> {
    let modules = parse::read_crate(root)?;
    let (files, siblings) = resolve::imports(&modules);
    let file_cycles = cycles(&files);
    let mut sibling_cycles = cycles(&siblings);
    sibling_cycles.retain(|cycle| !file_cycles.iter().any(|known| cycle.is_subset(known)));
    for cycle in &file_cycles {
        print("files", cycle, &files);
    }
    for cycle in &sibling_cycles {
        print("modules, with the files inside them,", cycle, &siblings);
    }
    Ok(file_cycles.len() + sibling_cycles.len())
}

fn main() -> ExitCode {
    let counts = std::env::args_os().skip(1).map(|root| check(root.as_ref()));
    match counts.sum() {
        Ok(0) => return ExitCode::SUCCESS,
        Ok(count) => eprintln!("import cycles: {count}"),
        Err(error) => eprintln!("import-cycles: {error:#}"),
    }
    ExitCode::FAILURE
}
