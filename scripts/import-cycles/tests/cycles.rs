// SPDX-License-Identifier: MIT OR GPL-2.0

//! Runs the checker on small crates.

use std::process::{Command, Output};

fn check(files: &[(&str, &str)]) -> Output {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = dir.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_import-cycles"));
    command.arg("lib.rs").current_dir(&dir).output().unwrap()
}

/// The files that the checker names as being in a cycle.
fn cycle(files: &[(&str, &str)]) -> Vec<String> {
    let output = check(files);
    let text = String::from_utf8(output.stdout).unwrap();
    let lines = text.lines().map(str::trim).filter(|l| l.ends_with(".rs"));
    let found: Vec<_> = lines.map(String::from).collect();
    assert_eq!(output.status.success(), found.is_empty(), "{files:?}");
    found
}

/// The cycle in a crate whose `a.rs` imports `b.rs`, if `b.rs` also has `code`.
fn cycle_with(code: &str) -> Vec<String> {
    let a = "use crate::b::B; pub struct A; pub const N: u8 = 1; pub enum E { X }
        macro_rules! m { () => {} } make! { Made }";
    let lib = "#[macro_use] mod a; mod b; pub use a::A as Exported; pub use a::*;";
    let b = format!("pub struct B; {code}");
    cycle(&[("lib.rs", lib), ("a.rs", a), ("b.rs", &b)])
}

#[test]
fn every_way_to_name_an_item_is_an_import() {
    for code in [
        "use crate::a::A;",
        "use super::{a::{A as Other}, b};",
        "use crate::a::{self as other}; fn f(_: other::A) {}",
        "use crate::a::*; fn f(_: Vec<A>) {}",
        "use crate::a::*; fn f() { match 1 { N => {} } }",
        "use crate::a::E::*;",
        "use crate::Exported;",
        "use crate::N;",
        "use crate::a::Made;",
        "pub use crate::a::A; fn f(_: A) {}",
        "fn f() { use crate::a::A; }",
        "fn f() { super::a::E::X; }",
        "fn f() { println!(\"{:?}\", [0..crate::a::N]); }",
        "fn f() { m!(); }",
        "macro_rules! n { () => { $crate::a::N } }",
        "#[arg(default = crate::a::N)] struct S;",
        "mod inner { use super::super::a::A; }",
        "#[cfg(not(test))] mod inner { use crate::a::A; }",
    ] {
        assert_eq!(cycle_with(code), ["a.rs", "b.rs"], "{code}");
    }
}

#[test]
fn these_are_not_imports() {
    for code in [
        "/// [`crate::a::A`]\nfn f() {} // crate::a::A",
        "const S: &str = \"crate::a::A\";",
        "#[cfg(test)] mod tests { use crate::a::A; }",
        "pub(crate) use crate::a::A;",
        "use crate::a::*; struct A; fn f(_: A) {}",
        "use other::a::A;",
    ] {
        assert!(cycle_with(code).is_empty(), "{code}");
    }
}

#[test]
fn a_child_may_use_its_parent_unless_the_parent_uses_it() {
    let with_parent = |code| {
        cycle(&[
            ("lib.rs", "mod p;"),
            ("p/mod.rs", code),
            ("p/c.rs", "use super::P; pub fn f() {}"),
        ])
    };
    assert!(with_parent("mod c; pub use c::f; struct P;").is_empty());
    let found = with_parent("mod c; struct P; fn g() { c::f() }");
    assert_eq!(found, ["p/c.rs", "p/mod.rs"]);
}

#[test]
fn a_long_cycle_is_named_without_its_neighbours() {
    let found = cycle(&[
        ("lib.rs", "mod a; mod b; mod c; mod d; use a::A;"),
        ("a.rs", "pub struct A(crate::b::B);"),
        ("b.rs", "pub struct B(crate::c::C, crate::d::D);"),
        ("c.rs", "pub struct C(crate::a::A);"),
        ("d.rs", "pub struct D;"),
    ]);
    assert_eq!(found, ["a.rs", "b.rs", "c.rs"]);
}

#[test]
fn sibling_modules_may_not_import_each_other_through_different_files() {
    let found = cycle(&[
        ("lib.rs", "mod a; mod b;"),
        ("a.rs", "pub struct A(crate::b::Low);"),
        ("b.rs", "mod high; mod low; pub use low::Low;"),
        ("b/high.rs", "use crate::a::A;"),
        ("b/low.rs", "pub struct Low;"),
    ]);
    assert_eq!(found, ["a.rs", "b.rs"]);
}

#[test]
fn a_file_that_cannot_be_read_fails() {
    for files in [
        &[("lib.rs", "mod a;")][..],
        &[("lib.rs", "mod a;"), ("a.rs", "fn (")],
    ] {
        let output = check(files);
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains("cannot read a.rs"));
    }
}
