// SPDX-License-Identifier: MIT OR GPL-2.0

//! C++ names, beside those of `c++filt`.

use crate::lab::{sample, Lab};
use ibs_symbols::{AddressSpaces, SearchPaths, Symbolizer};
use ibs_trace::{KernelSymbol, KernelSymbols};

/// The names that a report shows for symbols called `mangled`.
fn shown(mangled: &[&str]) -> Vec<String> {
    let address = |index| 0xffff_ffff_8100_0000 + index as u64;
    let mut event = KernelSymbols::default();
    for (index, &name) in mangled.iter().enumerate() {
        let mut symbol = KernelSymbol::default();
        (symbol.start, symbol.end, symbol.name) = (address(index), address(index + 1), name.into());
        event.symbols.push(symbol);
    }
    let (spaces, paths) = (
        AddressSpaces::new(vec![event.into()]),
        SearchPaths::default(),
    );
    let mut symbolizer = Symbolizer::new(&spaces, &paths);
    let name = |index| {
        symbolizer
            .locate(symbolizer.site(&sample(address(index))))
            .label()
    };
    (0..mangled.len()).map(name).collect()
}

/// Checks each C++ symbol that `nm` lists, of which there must be `at_least` so many.
fn compare(nm: &str, at_least: usize) {
    let lab = Lab::new(&format!(
        "{nm} | grep -o ' _Z[^@]*' | cut -c 2- | sort -u >names"
    ));
    let [mangled, expected] = ["cat names", "c++filt <names"].map(|script| lab.run(script));
    let mangled = Vec::from_iter(mangled.lines());
    assert!(mangled.len() >= at_least, "{}", mangled.len());
    let mut same = 0;
    for ((ours, theirs), mangled) in shown(&mangled).iter().zip(expected.lines()).zip(&mangled) {
        // `c++filt` gives up on long names, and on newer manglings than it knows.
        assert!(
            ours == theirs || theirs == *mangled,
            "{mangled}\n{ours}\n{theirs}"
        );
        assert_ne!(ours, mangled);
        same += usize::from(ours == theirs);
    }
    println!("{same} of {} are the same", mangled.len());
}

#[test]
fn all_of_libstdcxx_reads_as_cxxfilt_prints_it() {
    let path = |suffix| format!("$(c++ -print-file-name=libstdc++.{suffix})");
    compare(&format!("(nm -D {}; nm {})", path("so"), path("a")), 7_000);
}

#[test]
fn all_of_llvm_reads_as_cxxfilt_prints_it() {
    compare("nm -D /usr/lib/x86_64-linux-gnu/libLLVM.so.19.1", 40_000);
}

#[test]
fn modern_code_reads_as_cxxfilt_prints_it() {
    for compiler in ["c++", "clang++-19"] {
        compare(
            &format!("{compiler} -std=c++20 -c modern.cc; nm modern.o"),
            100,
        );
    }
}

#[test]
fn folds_concepts_and_constraints_are_understood() {
    for (mangled, plain) in [
        (
            "_Z4foldIJilEEDTfrplfp_EDpT_",
            "decltype (({parm#1}+...)) fold<int, long>(int, long)",
        ),
        (
            "_Z11constrainedITkSt8integraliET_S0_",
            "int constrained<int>(int)",
        ),
        ("_Z8by_valueITnDaLi3EEvv", "void by_value<3>()"),
        (
            "_Z8requiredIlQgtstT_Li2EES0_S0_",
            "long required<long>(long)",
        ),
    ] {
        assert_eq!(shown(&[mangled]), [plain]);
    }
}

#[test]
fn a_name_that_doubles_is_cut_at_the_limit() {
    let doubled = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars();
    let doubled = String::from_iter(doubled.map(|id| format!("S_IS{id}_S{id}_E")));
    let name = &shown(&[&format!("_Z1f1PIiiE{doubled}")])[0];
    assert!(name.starts_with("f(P<int, int>, P<P<int, int>, P<int, int> >, "));
    assert_eq!(name.strip_suffix('…').map(str::len), Some(16 << 10));
}

#[test]
fn a_name_that_is_too_deep_or_too_slow_stays_mangled() {
    let deep =
        ["P", "1aI", "Z", "N1aIX", "Tp", "Th0_", "Xng", "J"].map(|part| part.repeat(100_000));
    let mut names = Vec::from_iter(
        deep.iter()
            .flat_map(|d| [format!("_Z{d}"), format!("_Z1fI{d}iE")]),
    );
    names.push(format!("_ZN{}Ev", "1a".repeat(100_000)));
    names.push("_Z1fIT_EvT_".into());
    // The search for a pack visits 2^34 nodes here, and prints nothing.
    let doubled = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY".chars();
    let doubled = String::from_iter(doubled.map(|id| format!("S0_IS{id}_S{id}_E")));
    names.push(format!("_Z1fDp1QI1PIiiE{doubled}E"));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let cut = |name: &str| match name.len() > 16 << 10 {
        true => format!("{}…", &name[..16 << 10]),
        false => name.into(),
    };
    assert!(shown(&names) == Vec::from_iter(names.iter().copied().map(cut)));
}

#[test]
fn a_damaged_name_is_read_without_a_panic() {
    let lab = Lab::new("c++ -std=c++20 -c modern.cc");
    let names = lab.run("nm modern.o | grep -o ' _Z.\\{1,100\\}$' | cut -c 2-");
    let damage = |name: &str, at| {
        [
            name[..at].into(),
            format!("{}{}", &name[..at], &name[at + 1..]),
        ]
    };
    let damaged = names
        .lines()
        .flat_map(|name| (1..name.len()).flat_map(move |at| damage(name, at)));
    let damaged = Vec::from_iter(damaged);
    let damaged = Vec::from_iter(damaged.iter().map(String::as_str));
    let shown = shown(&damaged);
    let kept = shown.iter().zip(&damaged).filter(|(a, b)| a == b).count();
    assert!(damaged.len() / 2 < kept && kept < damaged.len());
}
