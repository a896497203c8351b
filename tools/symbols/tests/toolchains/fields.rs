// SPDX-License-Identifier: MIT OR GPL-2.0

//! Fields behind casts and containers, as GCC and clang compile them, and the limits on types.

use crate::lab::{hex, Lab, APART};
use std::collections::BTreeSet;

/// The fields that the instructions of `function` in `prog` access: the library's, or the others.
fn fields(lab: &Lab, function: &str, of_library: bool) -> String {
    let listing = format!("objdump --disassemble={function} prog | grep -oP '^ *\\w+:(?=\\t)'");
    let addresses = Vec::from_iter(lab.run(&listing).lines().map(hex));
    let found = lab.fields(&lab.load("prog"), &addresses).into_iter();
    let own = found.filter(|info| info.type_name.starts_with("std::") == of_library);
    let names = own.filter_map(|info| Some(format!("{}.{}", info.type_name, info.field?)));
    Vec::from_iter(BTreeSet::from_iter(names)).join(" ")
}

#[test]
fn a_pointer_without_a_variable_has_a_type_if_only_one_fits() {
    let expected = [
        ("by_float", "Number.value"),
        ("by_neighbour", "Binary.left Binary.right"),
        ("in_array", "Call.arguments"),
        ("from_link", "Timer.level"),
        ("from_header", "Packet.length"),
        ("before", "Page.keys"),
        ("by_column", "Body.mass"),
        ("untyped_array", "Body.mass"),
        ("any_word", ""),
        ("next_point", ""),
        ("no_variable", "Array.data"),
        ("owned", "Body.mass"),
        ("order_list", "Order.id"),
        ("stock_list", "Stock.count"),
        ("order_table", "Order.id"),
        ("stock_table", "Stock.count"),
        ("order_map", "Order.id"),
        ("stock_map", "Stock.count"),
    ];
    for compiler in ["c++ -fno-ipa-icf", "clang++-19"] {
        let lab = Lab::new(&format!("{compiler} -O2 -g -fPIC -shared casts.cc -o prog"));
        let found = expected.map(|(function, _)| (function, fields(&lab, function, false)));
        assert_eq!(
            found,
            expected.map(|(f, all)| (f, all.into())),
            "{compiler}"
        );
    }
}

#[test]
fn libstdcxx_needs_no_dwarf_for_its_links() {
    let lab = Lab::new("c++ -O2 -g -fPIC -shared -static-libstdc++ casts.cc -o prog");
    let increment = "_ZSt18_Rb_tree_incrementPSt18_Rb_tree_node_base";
    let links = ["_M_left", "_M_parent", "_M_right"];
    let expected = links.map(|link| format!("std::_Rb_tree_node_base.{link}"));
    assert_eq!(fields(&lab, increment, true), expected.join(" "));
}

#[test]
fn a_libstdcxx_without_any_dwarf_gets_the_links_from_the_program() {
    let lab = Lab::new(
        "c++ -O2 -g -fPIC -shared -static-libstdc++ casts.cc -o prog
        objcopy --strip-debug --remove-section=.note.gnu.build-id prog library",
    );
    let start = lab.address("prog", "_ZSt18_Rb_tree_incrementPSt18_Rb_tree_node_base");
    // A sample in the program has its types read.
    let in_program = lab.address("prog", "order_map");
    let addresses = [in_program]
        .into_iter()
        .chain(start + APART..start + APART + 16);
    let programs = [&lab.load("prog"), &lab.load("library")];
    let found = lab.fields_in(&programs, &Vec::from_iter(addresses));
    let last = found.last().unwrap();
    assert_eq!(last.type_name, "std::_Rb_tree_node_base");
    assert_eq!(last.field.as_deref(), Some("_M_right"));
}

#[test]
fn a_long_name_of_a_function_type_or_field_is_cut() {
    let lab = Lab::new(
        r#"long() { head -c 300000 /dev/zero | tr '\0' "$1"; }
        echo "struct $(long s) { long $(long m); };
            long $(long f)(struct $(long s) *s) { return s->$(long m); }" >long.c
        cc -O2 -g -fcf-protection=none -fPIC -shared long.c -o prog"#,
    );
    let (program, address) = (
        lab.load("prog"),
        hex(&lab.run("nm prog | grep ' T fff' | cut -c1-16")),
    );
    let cut = |start: &str, rest: &str| start.to_owned() + &rest.repeat(16384 - start.len()) + "…";
    assert!(lab.name(&program, address) == Some(cut("", "f")));
    let field = lab.fields(&program, &[address]).remove(0);
    assert!(field.type_name == cut("struct ", "s") && field.field == Some(cut("", "m")));
}

#[test]
fn deep_inlining_keeps_the_innermost_and_the_outermost_functions() {
    let lab = Lab::new(
        r#"inline='static inline __attribute__((always_inline)) long'
        echo "$inline f0(long *p) { return *p; }" >deep.c
        for i in {1..300}; do echo "$inline f$i(long *p) { return f$((i - 1))(p); }"; done >>deep.c
        echo 'long outer(long *p) { return f300(p); }' >>deep.c
        clang-19 -O2 -g -fPIC -shared deep.c -o prog"#,
    );
    let frames = (lab.locate(&lab.load("prog"), lab.address("prog", "outer"))).frames;
    let names = [0, 253, 254, 255].map(|index| frames[index].function.as_deref().unwrap());
    assert_eq!((frames.len(), names), (256, ["f0", "f253", "…", "outer"]));
}

/// No compiler nests so deep, so the DWARF is written out. Each byte 3 opens an inlined function.
#[test]
fn a_unit_that_nests_too_deep_costs_only_its_own_lines() {
    let lab = Lab::new(
        r#"cat >deep.s <<'END'
        .text; .globl deep; .type deep, @function
        deep: ret
        .Lend: .size deep, 1
        .section .debug_abbrev
        .Ltable: .byte 1,0x11,1, 0x11,1, 0x12,1, 0,0,  2,0x2e,1, 0x11,1, 0x12,1, 0,0,  3,0x1d,1, 0,0,  0
        .section .debug_info
        .long 2f - 1f; 1: .short 4; .long .Ltable; .byte 8
        .byte 1; .quad deep, .Lend
        .byte 2; .quad deep, .Lend
        .fill 1000000, 1, 3; .fill 1000002, 1, 0
        2:
END
        echo 'long plain(long *p) { return *p; }' >plain.c
        gcc -c deep.s
        gcc -O2 -g -fPIC -shared -z noexecstack plain.c deep.o -o prog"#,
    );
    let program = lab.load("prog");
    let line = |name| {
        let frames = lab.locate(&program, lab.address("prog", name)).frames;
        frames.first().and_then(|frame| frame.line)
    };
    assert_eq!((line("deep"), line("plain")), (None, Some(1)));
    let name = lab.name(&program, lab.address("prog", "deep"));
    assert_eq!(name.as_deref(), Some("deep"));
}
